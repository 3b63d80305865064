#include "codegen/cuda/library_product.h"

#include <algorithm>

#include "codegen/gelu_pattern.h"

namespace graphrun::codegen::cuda {
namespace {

using ir::Primitive;

struct StridedMatrix {
  MatrixLayout layout;
  bool transposed = false;
};

/// One axis of each matrix must be contiguous, and all batch axes must collapse into one.
std::optional<StridedMatrix> as_matrix(const Shape& shape, const Integers& strides) {
  const int64_t rows = shape.end()[-2];
  const int64_t columns = shape.back();
  StridedMatrix matrix;
  if ((columns == 1 || strides.back() == 1) && (rows == 1 || strides.end()[-2] >= columns)) {
    matrix.layout.leading = rows == 1 ? columns : strides.end()[-2];
  } else if ((rows == 1 || strides.end()[-2] == 1) && strides.back() >= rows) {
    matrix = {{strides.back()}, true};
  } else {
    return std::nullopt;
  }
  int64_t inner = 1;
  for (int64_t axis = std::ssize(shape) - 3; axis >= 0; inner *= shape[axis--]) {
    if (shape[axis] == 1) continue;
    if (inner == 1) matrix.layout.batch_stride = strides[axis];
    if (strides[axis] < 0 || strides[axis] != matrix.layout.batch_stride * inner) return std::nullopt;
  }
  return matrix;
}

/// Matches store(activation?(head + bias? + residual?)), with the terms in any order and all of the head's
/// dtype.
class EpilogueMatcher {
 public:
  EpilogueMatcher(const Kernel& kernel, LibraryProduct& product)
      : kernel_(kernel), product_(product), dtype_(kernel.head->operation.type.dtype) {}

  std::optional<LibraryEpilogue> match() {
    const Store& store = kernel_.stores[0];
    if (kernel_.stores.size() != 1 || store.guard != kNoGuard ||
        kernel_.buffers[store.buffer].dtype != dtype_)
      return std::nullopt;
    product_.output = store.buffer;
    const Expr* sum = &without_rounding(store.value);
    Activation activation = Activation::None;
    if (is(*sum, Primitive::Max) && is_zero(kernel_.exprs[sum->operands[1]])) {
      activation = Activation::Relu;
      sum = &without_rounding(sum->operands[0]);
    } else if (const std::optional<int> argument = match_half_precision_gelu(kernel_, store.value);
               argument && is_half(dtype_)) {
      activation = Activation::Gelu;
      sum = &without_rounding(*argument);
    }
    if (!add_terms(*sum) || heads_ != 1) return std::nullopt;
    return LibraryEpilogue{product_.bias != LibraryProduct::kNoBuffer,
                           product_.residual != LibraryProduct::kNoBuffer, activation};
  }

 private:
  static bool is(const Expr& expr, Primitive primitive) {
    return expr.kind == Expr::Kind::Apply && expr.primitive == primitive;
  }
  static bool is_zero(const Expr& expr) {
    return expr.kind == Expr::Kind::Constant && expr.value.as<double>() == 0;
  }

  const Expr& without_rounding(int id) const {
    const Expr& expr = kernel_.exprs[id];
    const bool rounds =
        is(expr, Primitive::Convert) && (expr.dtype == dtype_ || expr.dtype == compute_dtype(dtype_));
    return rounds && is_half(dtype_) ? without_rounding(expr.operands[0]) : expr;
  }

  bool add_terms(const Expr& expr) {
    if (is(expr, Primitive::Add))
      return add_terms(without_rounding(expr.operands[0])) && add_terms(without_rounding(expr.operands[1]));
    if (expr.kind == Expr::Kind::Head) return ++heads_ == 1;
    if (expr.kind != Expr::Kind::Load || expr.guard != kNoGuard || expr.dtype != dtype_) return false;
    const bool is_bias = product_.bias == LibraryProduct::kNoBuffer &&
                         expr.index == ir::Index::axis(kernel_.rank() - 1, kernel_.extents.back());
    if (!is_bias && (product_.residual != LibraryProduct::kNoBuffer || expr.index != kernel_.stores[0].index))
      return false;
    (is_bias ? product_.bias : product_.residual) = expr.buffer;
    return true;
  }

  const Kernel& kernel_;
  LibraryProduct& product_;
  const DType dtype_;
  int heads_ = 0;
};

std::optional<MatmulProblem> matmul_problem(const Kernel& kernel) {
  const ir::Index& stored = kernel.stores[0].index;
  Integers output_strides;
  for (int axis = 0; axis < kernel.rank(); ++axis) output_strides.push_back(stored.stride(axis));
  const auto& operands = kernel.head->operands;
  const std::optional<StridedMatrix> a = as_matrix(operands[0].shape, operands[0].strides);
  const std::optional<StridedMatrix> b = as_matrix(operands[1].shape, operands[1].strides);
  const std::optional<StridedMatrix> output = as_matrix(kernel.extents, output_strides);
  if (!a || !b || !output || output->transposed || !stored.is_affine() || stored.constant() != 0)
    return std::nullopt;
  const int64_t m = kernel.extents.end()[-2];
  const int64_t n = kernel.extents.back();
  return MatmulProblem{.batch = kernel.rows() / (m * n),
                       .m = m,
                       .n = n,
                       .k = operands[0].shape.back(),
                       .transpose_a = a->transposed,
                       .transpose_b = b->transposed,
                       .a = a->layout,
                       .b = b->layout,
                       .output = output->layout};
}

std::optional<ConvolutionProblem> convolution_problem(const Kernel& kernel, const LibraryEpilogue& epilogue) {
  const bool is_packed =
      kernel.stores[0].index == ir::linearize(ir::loop_coordinates(kernel.extents), kernel.extents);
  if (!is_packed || !suits_convolution(epilogue)) return std::nullopt;
  const auto& settings = kernel.head->operation.as<ir::ConvSettings>();
  return ConvolutionProblem{.input = kernel.head->operands[0].shape,
                            .weights = kernel.head->operands[1].shape,
                            .strides = settings.strides,
                            .dilations = settings.dilations,
                            .pad_before = settings.before,
                            .pad_after = settings.after,
                            .groups = settings.groups};
}

}  // namespace

LibraryProduct LibraryProduct::without_epilogue(int buffer) const {
  LibraryProduct bare{problem, kNoBuffer, kNoBuffer, buffer};
  std::visit([](auto& plain) { plain.epilogue = {}; }, bare.problem);
  if (auto* matmul = std::get_if<MatmulProblem>(&bare.problem)) matmul->output = {};
  return bare;
}

std::optional<LibraryProduct> match_library_product(const Kernel& kernel, bool allow_tf32) {
  if (!is_float(kernel.head->operation.type.dtype) || kernel.prologue) return std::nullopt;
  LibraryProduct product;
  const std::optional<LibraryEpilogue> epilogue = EpilogueMatcher(kernel, product).match();
  if (!epilogue) return std::nullopt;
  const auto complete = [&](auto problem) -> std::optional<LibraryProduct> {
    if (!problem) return std::nullopt;
    problem->dtype = kernel.head->operation.type.dtype;
    problem->epilogue = *epilogue;
    problem->allow_tf32 = allow_tf32;
    for (const Buffer& buffer : kernel.buffers)
      problem->alignment = std::min(problem->alignment, static_cast<int>(buffer.alignment));
    product.problem = std::move(*problem);
    return product;
  };
  return kernel.head->operation.primitive == Primitive::MatMul
             ? complete(matmul_problem(kernel))
             : complete(convolution_problem(kernel, *epilogue));
}

bool is_library_matrix(const Shape& shape, const Integers& strides) {
  return as_matrix(shape, strides).has_value();
}

}  // namespace graphrun::codegen::cuda
