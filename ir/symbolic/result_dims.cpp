#include "ir/symbolic/result_dims.h"

#include "graph/error.h"

namespace graphrun::ir {
namespace {

using Operands = std::span<const Dims>;

/// The example passed, so this only adds the guard.
void require(bool condition) {
  if (!condition) fail_argument("the sizes do not fit");
}

Dim windows_along(const Dim& extent, const Dim& size, int64_t stride, int64_t dilation) {
  return (extent - 1 - (size - 1) * dilation) / stride + 1;
}

Dims slice_dims(const Operation& slice, const Dims& x) {
  const Dims dims = slice.dims();
  const Dims starts = slice.offsets();
  if (guard_equal(dims.count(), 0)) return dims;
  for (size_t axis = 0; axis < x.size(); ++axis) {
    for (const Dim& end : {starts[axis], starts[axis] + (dims[axis] - 1) * slice.settings.strides[axis]})
      require(guard_at_most(0, end) && guard_less(end, x[axis]));
  }
  return dims;
}

Dims window_dims(const Settings& settings, Dims dims) {
  for (size_t i = 0; i < settings.axes.size(); ++i) {
    Dim& extent = dims[settings.axes[i]];
    extent = windows_along(extent, settings.sizes[i], settings.strides[i], settings.dilations[i]);
  }
  return dims.followed_by(settings.sizes);
}

Dims pad_dims(const Dims& amounts, Dims dims) {
  for (size_t i = 0; i < amounts.size(); ++i) {
    require(guard_at_most(0, amounts[i]));
    dims[i % dims.size()] = dims[i % dims.size()] + amounts[i];
  }
  return dims;
}

void unify_beside(size_t axis, const Dims& a, const Dims& b) {
  require(unify(a.first(axis), b.first(axis)) && unify(a.from(axis + 1), b.from(axis + 1)));
}

Dims concat_dims(size_t axis, Operands pieces) {
  Dims dims = pieces[0];
  for (const Dims& piece : pieces.subspan(1)) {
    unify_beside(axis, dims, piece);
    dims[axis] = dims[axis] + piece[axis];
  }
  return dims;
}

Dims movement_dims(const Operation& operation, Operands operands) {
  const Settings& settings = operation.settings;
  switch (as_movement(operation.primitive)) {
    case Movement::Iota:
    case Movement::Size: break;
    case Movement::Reshape: require(unify(operands[0].count(), operation.dims().count())); break;
    case Movement::Broadcast: return broadcast_dims(operation.dims(), operands[0]);
    case Movement::Transpose: return operands[0].permuted(settings.axes);
    case Movement::Slice: return slice_dims(operation, operands[0]);
    case Movement::Window: return window_dims(settings, operands[0]);
    case Movement::Pad: return pad_dims(operation.offsets(), operands[0]);
    case Movement::Concat: return concat_dims(settings.axes[0], operands);
    case Movement::Gather:
      return operands[0]
          .first(settings.axes[0])
          .followed_by(operands[1])
          .followed_by(operands[0].from(settings.axes[0] + 1));
    case Movement::Update:
      // That the piece fits is left to the runtime, which makes room for it.
      unify_beside(settings.axes[0], operands[0], operands[1]);
      return operands[0];
  }
  return operation.dims();
}

Dims matmul_dims(const Dims& a, const Dims& b) {
  const size_t batch = a.size() - 2;
  require(unify(a.first(batch), b.first(batch)) && unify(a.back(), b[batch]));
  return a.first(batch + 1).followed_by({b.back()});
}

Dims conv_dims(const ConvSettings& settings, Dims x, const Shape& weights) {
  require(unify(x.back(), weights.back() * settings.groups));
  x.back() = weights[0];
  for (size_t i = 0; i + 2 < x.size(); ++i) {
    x[i + 1] = windows_along(x[i + 1] + settings.before[i] + settings.after[i], weights[i + 1],
                             settings.strides[i], settings.dilations[i]);
  }
  return x;
}

/// The kernels are made for one width of head.
Dims attention_dims(Operands operands) {
  Dims keys = operands[1];
  std::swap(keys.back(), keys.end()[-2]);
  const Dims scores = matmul_dims(operands[0], keys);
  for (const Dims& mask : operands.subspan(3)) require(unify(scores, mask));
  operands[0].back().fixed();
  operands[2].back().fixed();
  return matmul_dims(scores, operands[2]);
}

Dims head_dims(const Operation& operation, Operands operands) {
  switch (as_head(operation.primitive)) {
    case HeadKind::MatMul: return matmul_dims(operands[0], operands[1]);
    case HeadKind::Conv: return conv_dims(operation.as<ConvSettings>(), operands[0], operands[1].fixed());
    case HeadKind::PackedMatMul:
      for (const Dims& weights : operands.subspan(1)) weights.fixed();
      operands[0][1].fixed();
      return {operands[0][0], operands[1][0]};
    case HeadKind::Attention: return attention_dims(operands);
    case HeadKind::Scatter:
      require(unify(operands.size() > 3 ? operands[3].followed_by(operands[2].from(1)) : operands[2],
                    operands[1].followed_by(operands[0].from(1))));
      break;
    case HeadKind::ArgSort:
      if (const int64_t kept = operation.as<SortSettings>().kept; kept > 0)
        return operands[0].first(operands[0].size() - 1).followed_by({kept});
      break;
    case HeadKind::Fourier:
      operands[0][1].fixed();
      if (operation.as<FourierSettings>().turns)
        return {operands[0][0], operands[0][2].fixed(), operands[0][1].fixed(), 2};
      return {operands[0][0], operation.as<FourierSettings>().bins, operands[0][2], 2};
    case HeadKind::Scan: break;
  }
  return operands[0];
}

}  // namespace

Dims result_dims(const Operation& operation, Operands operands) {
  switch (category(operation.primitive)) {
    case Category::Leaf: return operation.dims();
    case Category::Movement: return movement_dims(operation, operands);
    case Category::Head: return head_dims(operation, operands);
    case Category::Elementwise:
    case Category::Effect:
    case Category::Reduction: break;
  }
  Dims dims = operands[0];
  for (const Dims& operand : operands) require(unify(dims, operand));
  for (const int64_t axis : operation.settings.axes) dims[axis] = 1;
  return dims;
}

}  // namespace graphrun::ir
