#include "codegen/head_rewrites.h"

#include <utility>

#include "codegen/kernel_editor.h"

namespace graphrun::codegen {
namespace {

using ir::Coordinates;
using ir::Primitive;

struct Factors {
  Coordinates left;
  Coordinates right;
};

Index add_reduced_axis(Kernel& kernel, const ir::Dim& extent) {
  kernel.set_extents(kernel.dims().followed_by({extent}));
  return Index::axis(kernel.rank() - 1, extent);
}

Factors matmul_factors(Kernel& kernel) {
  Factors at{ir::loop_coordinates(kernel.dims()), ir::loop_coordinates(kernel.dims())};
  at.left.back() = at.right.end()[-2] = add_reduced_axis(kernel, kernel.head->operands[0].dims().back());
  return at;
}

Factors conv_factors(Kernel& kernel) {
  const auto& settings = kernel.head->operation.as<ir::ConvSettings>();
  const Shape& weights = kernel.head->operands[1].shape;
  Factors at{ir::loop_coordinates(kernel.dims())};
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
  const Head::Operand left = kernel.head->operands[0];
  const Head::Operand right = kernel.head->operands[1];
  const DType dtype = compute_dtype(kernel.head->operation.type.dtype);
  const Factors at =
      kernel.head->operation.primitive == Primitive::Conv ? conv_factors(kernel) : matmul_factors(kernel);
  SumOfProducts result{std::move(kernel)};
  KernelEditor editor(result.kernel);
  editor.replace_head([&] {
    int inside = kNoGuard;
    for (size_t axis = 0; axis < at.left.size(); ++axis)
      inside = editor.also_in_range(inside, at.left[axis], left.dims()[axis]);
    result.left = editor.load(left.buffer, strided_index(at.left, left.stride_dims()), inside);
    result.right = editor.load(right.buffer, strided_index(at.right, right.stride_dims()));
    const int product = editor.apply(
        Primitive::Mul, dtype, {editor.convert(result.left, dtype), editor.convert(result.right, dtype)});
    result.sum = editor.add({.kind = Expr::Kind::Reduce, .dtype = dtype, .operands = {product}});
    return result.sum;
  });
  return result;
}

Kernel as_reduction(Kernel kernel) {
  Kernel reduction = as_sum_of_products(std::move(kernel)).kernel;
  canonicalize_loops(reduction);
  return reduction;
}

Kernel as_map(Kernel matmul) {
  const std::vector<Head::Operand> factors = matmul.head->operands;
  const DType dtype = compute_dtype(matmul.head->operation.type.dtype);
  KernelEditor editor(matmul);
  const auto term = [&](int64_t k) {
    Factors at{ir::loop_coordinates(matmul.dims()), ir::loop_coordinates(matmul.dims())};
    at.left.back() = at.right.end()[-2] = k;
    const auto factor = [&](const Head::Operand& operand, const Coordinates& place) {
      return editor.convert(editor.load(operand.buffer, strided_index(place, operand.stride_dims())), dtype);
    };
    return editor.apply(Primitive::Mul, dtype, {factor(factors[0], at.left), factor(factors[1], at.right)});
  };
  editor.replace_head([&] {
    int sum = editor.literal(dtype, 0);
    for (int64_t k = 0; k < factors[0].shape.back(); ++k)
      sum = editor.apply(Primitive::Add, dtype, {sum, term(k)});
    return sum;
  });
  canonicalize_loops(matmul);
  return matmul;
}

Kernel epilogue_of(Kernel kernel) {
  const TensorType type = kernel.head->operation.type;
  const int result = static_cast<int>(kernel.buffers.size());
  kernel.buffers.push_back({.dtype = type.dtype, .size = type.size()});
  KernelEditor editor(kernel);
  editor.replace_head(
      [&] { return editor.load(result, ir::linearize(ir::loop_coordinates(type.shape), type.shape)); });
  canonicalize_loops(kernel);
  return kernel;
}

}  // namespace graphrun::codegen
