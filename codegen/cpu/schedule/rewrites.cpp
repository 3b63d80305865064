#include "codegen/cpu/schedule/rewrites.h"

#include <algorithm>

namespace graphrun::codegen::cpu {
namespace {

using ir::Coordinates;
using ir::Primitive;

/// Appends expressions to a kernel.
class ExprWriter {
 public:
  explicit ExprWriter(Kernel& kernel) : kernel_(kernel) {}

  int add(Expr expr) {
    kernel_.exprs.push_back(std::move(expr));
    return static_cast<int>(kernel_.exprs.size()) - 1;
  }

  int apply(Primitive primitive, DType dtype, std::vector<int> operands) {
    return add(
        {.kind = Expr::Kind::Apply, .dtype = dtype, .primitive = primitive, .operands = std::move(operands)});
  }

  /// `guard`, and also 0 <= index < extent.
  int within(int guard, const Index& index, int64_t extent) {
    if (index.min() >= 0 && index.max() < extent) return guard;
    const int test =
        add({.kind = Expr::Kind::InRange, .dtype = DType::Bool, .index = index, .extent = extent});
    return guard == kNoGuard ? test : apply(Primitive::And, DType::Bool, {guard, test});
  }

  int load_widened(int buffer, const Index& index, int guard = kNoGuard) {
    const DType dtype = kernel_.buffers[buffer].dtype;
    const int loaded =
        add({.kind = Expr::Kind::Load, .dtype = dtype, .buffer = buffer, .index = index, .guard = guard});
    return is_half(dtype) ? apply(Primitive::Convert, DType::F32, {loaded}) : loaded;
  }

 private:
  Kernel& kernel_;
};

Index strided_index(const Coordinates& coordinates, const Integers& strides) {
  Index index;
  for (size_t axis = 0; axis < strides.size(); ++axis) index = index + coordinates[axis] * strides[axis];
  return index;
}

/// Canonicalizes, but leaves each pointer where the plan put it.
void canonicalize_in_place(Kernel& kernel) {
  const std::vector<Buffer> buffers = kernel.buffers;
  for (Buffer& buffer : kernel.buffers) buffer.size = 1;  // too small to move an offset into
  canonicalize(kernel);
  kernel.buffers = buffers;
}

Kernel copy_kernel(const Shape& extents, DType dtype) {
  const int64_t size = element_count(extents);
  return {.extents = extents,
          .parallel_rank = static_cast<int>(extents.size()),
          .buffers = {{.dtype = dtype, .size = size},
                      {.dtype = compute_dtype(dtype), .is_written = true, .size = size}}};
}

Kernel storing(Kernel copy, int value) {
  copy.stores = {{.buffer = 1,
                  .index = ir::linearize(ir::loop_coordinates(copy.extents), copy.extents),
                  .value = value}};
  canonicalize_in_place(copy);
  return copy;
}

/// Each adds its reduced axes, and returns the two factors.
std::vector<int> matmul_factors(const Head& head, Kernel& kernel) {
  kernel.extents.push_back(head.operands[0].shape.back());
  Coordinates left = ir::loop_coordinates(kernel.extents);
  Coordinates right = left;
  left.erase(left.end() - 2);
  right.end()[-3] = right.back();
  ExprWriter writer(kernel);
  return {writer.load_widened(head.operands[0].buffer, strided_index(left, head.operands[0].strides)),
          writer.load_widened(head.operands[1].buffer, strided_index(right, head.operands[1].strides))};
}

std::vector<int> depthwise_factors(const Head& head, Kernel& kernel) {
  const auto& settings = head.operation.as<ir::ConvSettings>();
  const Shape& input = head.operands[0].shape;
  const Shape& weights = head.operands[1].shape;
  const Shape window(weights.begin() + 1, weights.end() - 1);
  Coordinates source = ir::loop_coordinates(kernel.extents);
  const Coordinates taps = ir::loop_coordinates(window, kernel.rank());
  kernel.extents.insert(kernel.extents.end(), window.begin(), window.end());

  ExprWriter writer(kernel);
  const Index filter = source.back();
  source.back() = filter / (weights[0] / settings.groups);
  int guard = kNoGuard;
  for (size_t i = 0; i < window.size(); ++i) {
    source[i + 1] =
        source[i + 1] * settings.strides[i] + taps[i] * settings.dilations[i] + -settings.before[i];
    guard = writer.within(guard, source[i + 1], input[i + 1]);
  }
  return {
      writer.load_widened(head.operands[0].buffer, strided_index(source, row_major_strides(input)), guard),
      writer.load_widened(head.operands[1].buffer, ir::linearize(taps, window) * weights[0] + filter)};
}

}  // namespace

bool is_better_as_reduction(const Kernel& kernel) {
  const Head& head = *kernel.head;
  const Head::Operand& right = head.operands[1];
  if (head.operation.primitive == Primitive::Conv)
    return head.operation.as<ir::ConvSettings>().groups > 1 && right.shape.back() == 1;
  if (right.shape.back() == 1) return true;
  const bool shares_right =
      right.shape.size() > 2 && right.shape.end()[-3] > 1 && right.strides.end()[-3] == 0;
  return kernel.extents.end()[-2] == 1 && !shares_right && !kernel.buffers[right.buffer].is_constant;
}

Kernel as_reduction(const Kernel& kernel) {
  const Head& head = *kernel.head;
  const DType dtype = compute_dtype(head.operation.type.dtype);
  Kernel reduction{.extents = kernel.extents, .parallel_rank = kernel.rank(), .buffers = kernel.buffers};
  const auto factors = head.operation.primitive == Primitive::Conv ? depthwise_factors : matmul_factors;
  ExprWriter writer(reduction);
  const int product = writer.apply(Primitive::Mul, dtype, factors(head, reduction));

  const auto renamed = [&](int id) { return id == kNoGuard ? id : id + product + 1; };
  const auto rename_access = [&](auto& access) {
    access.guard = renamed(access.guard);
    access.index = access.index.substitute([&](const Index::Atom& atom) {
      return atom.kind == Index::Atom::Kind::Axis ? Index::axis(atom.id, atom.max + 1)
                                                  : Index::value(renamed(atom.id), atom.max + 1);
    });
  };
  for (Expr expr : kernel.exprs) {
    rename_access(expr);
    std::ranges::transform(expr.operands, expr.operands.begin(), renamed);
    if (expr.kind == Expr::Kind::Head)
      expr = {.kind = Expr::Kind::Reduce, .dtype = dtype, .operands = {product}};
    writer.add(std::move(expr));
  }
  for (Store store : kernel.stores) {
    rename_access(store);
    store.value = renamed(store.value);
    reduction.stores.push_back(std::move(store));
  }
  canonicalize_in_place(reduction);
  return reduction;
}

Kernel widening_copy(const Head::Operand& operand, DType dtype) {
  Kernel copy = copy_kernel(operand.shape, dtype);
  const int value =
      ExprWriter(copy).load_widened(0, strided_index(ir::loop_coordinates(operand.shape), operand.strides));
  return storing(std::move(copy), value);
}

Kernel padding_copy(const Shape& input, const Integers& before, const Shape& padded, DType dtype) {
  // The channels join the last spatial axis, so that few of them still fill a vector.
  const auto with_channels_joined = [&](Integers values) {
    values.resize(input.size() - 1);
    values.back() *= input.back();
    return values;
  };
  Integers shift = before;
  shift.insert(shift.begin(), 0);
  shift = with_channels_joined(shift);
  const Shape source_shape = with_channels_joined(input);
  Kernel copy = copy_kernel(with_channels_joined(padded), dtype);
  ExprWriter writer(copy);
  Coordinates source = ir::loop_coordinates(copy.extents);
  int guard = kNoGuard;
  for (size_t axis = 1; axis < source.size(); ++axis) {
    source[axis] = source[axis] + -shift[axis];
    guard = writer.within(guard, source[axis], source_shape[axis]);
  }
  const int value = writer.load_widened(0, strided_index(source, row_major_strides(source_shape)), guard);
  return storing(std::move(copy), value);
}

}  // namespace graphrun::codegen::cpu
