#include "codegen/head_rewrites.h"

#include "codegen/kernel_editing.h"

namespace graphrun::codegen {
namespace {

using ir::Coordinates;
using ir::Primitive;

/// Builds expressions that go before a kernel's own and take the place of its head.
class HeadReplacement {
 public:
  int add(Expr expr) {
    exprs_.push_back(std::move(expr));
    return static_cast<int>(exprs_.size()) - 1;
  }

  int apply(Primitive primitive, DType dtype, std::vector<int> operands) {
    return add(
        {.kind = Expr::Kind::Apply, .dtype = dtype, .primitive = primitive, .operands = std::move(operands)});
  }

  int load(DType dtype, int buffer, Index index, int guard = kNoGuard) {
    const int value = add({.kind = Expr::Kind::Load,
                           .dtype = dtype,
                           .buffer = buffer,
                           .index = std::move(index),
                           .guard = guard});
    return is_half(dtype) ? apply(Primitive::Convert, DType::F32, {value}) : value;
  }

  /// The last expression added stands for the head.
  void install(Kernel& kernel) {
    const int result = static_cast<int>(exprs_.size()) - 1;
    std::vector<int> renamed;
    for (Expr& expr : kernel.exprs) {
      rename_inputs(expr, renamed);
      renamed.push_back(expr.kind == Expr::Kind::Head ? result : add(expr));
    }
    for (Store& store : kernel.stores) rename_inputs(store, renamed);
    kernel.exprs = std::move(exprs_);
    kernel.head.reset();
  }

 private:
  std::vector<Expr> exprs_;
};

Index address_of(const Head::Operand& operand, const Coordinates& at) {
  Index address;
  for (size_t axis = 0; axis < at.size(); ++axis) address = address + at[axis] * operand.strides[axis];
  return address;
}

struct Factors {
  Coordinates left;
  Coordinates right;
};

Index add_reduced_axis(Kernel& kernel, int64_t extent) {
  kernel.extents.push_back(extent);
  return Index::axis(kernel.rank() - 1, extent);
}

Factors matmul_factors(Kernel& kernel) {
  Factors at{ir::loop_coordinates(kernel.extents), ir::loop_coordinates(kernel.extents)};
  at.left.back() = at.right.end()[-2] = add_reduced_axis(kernel, kernel.head->operands[0].shape.back());
  return at;
}

Factors conv_factors(Kernel& kernel) {
  const auto& settings = kernel.head->operation.as<ir::ConvSettings>();
  const Shape& weights = kernel.head->operands[1].shape;
  Factors at{ir::loop_coordinates(kernel.extents)};
  at.right.push_back(at.left.back());
  for (size_t axis = 1; axis + 1 < weights.size(); ++axis) {
    const Index tap = at.right.emplace_back(add_reduced_axis(kernel, weights[axis]));
    at.left[axis] = at.left[axis] * settings.strides[axis - 1] + tap * settings.dilations[axis - 1] +
                    -settings.before[axis - 1];
  }
  const Index channel = at.right.emplace_back(add_reduced_axis(kernel, weights.back()));
  at.left.back() = at.left.back() / (weights[0] / settings.groups) * weights.back() + channel;
  return at;
}

}  // namespace

SumOfProducts as_sum_of_products(Kernel kernel) {
  const Head head = *kernel.head;
  const DType dtype = head.operation.type.dtype;
  const Factors at =
      head.operation.primitive == Primitive::Conv ? conv_factors(kernel) : matmul_factors(kernel);
  HeadReplacement body;
  int inside = kNoGuard;
  for (size_t axis = 0; axis < at.left.size(); ++axis) {
    const int64_t extent = head.operands[0].shape[axis];
    if (at.left[axis].min() >= 0 && at.left[axis].max() < extent) continue;
    const int test = body.add(
        {.kind = Expr::Kind::InRange, .dtype = DType::Bool, .index = at.left[axis], .extent = extent});
    inside = inside == kNoGuard ? test : body.apply(Primitive::And, DType::Bool, {inside, test});
  }
  const int left = body.load(dtype, head.operands[0].buffer, address_of(head.operands[0], at.left), inside);
  const int right = body.load(dtype, head.operands[1].buffer, address_of(head.operands[1], at.right));
  const int product = body.apply(Primitive::Mul, compute_dtype(dtype), {left, right});
  const int sum =
      body.add({.kind = Expr::Kind::Reduce, .dtype = compute_dtype(dtype), .operands = {product}});
  body.install(kernel);
  find_axes_and_passes(kernel);
  return {std::move(kernel), left, right, sum};
}

Kernel epilogue_of(Kernel kernel) {
  const TensorType type = kernel.head->operation.type;
  kernel.buffers.push_back({.dtype = type.dtype, .size = type.size()});
  HeadReplacement body;
  body.load(type.dtype, static_cast<int>(kernel.buffers.size()) - 1,
            ir::linearize(ir::loop_coordinates(type.shape), type.shape));
  body.install(kernel);
  canonicalize_loops(kernel);
  return kernel;
}

}  // namespace graphrun::codegen
