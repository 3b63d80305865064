#include <algorithm>
#include <cstring>

#include "graph/error.h"
#include "ir/interpreter/families.h"

namespace graphrun::ir {
namespace {

/// Copies `piece` into `whole`, with its first element at `corner`.
void paste(Tensor& whole, const Tensor& piece, const Integers& corner) {
  const Integers strides = row_major_strides(whole.shape());
  const int64_t width = size_of(whole.dtype());
  const int64_t run = piece.rank() == 0 ? 1 : piece.shape().back();
  for (int64_t first = 0; first < piece.size(); first += run) {
    int64_t offset = 0;
    for (int64_t axis = piece.rank() - 1, rest = first; axis >= 0; rest /= piece.shape()[axis--]) {
      offset += (corner[axis] + rest % piece.shape()[axis]) * strides[axis];
    }
    std::memcpy(whole.mutable_data() + offset * width, piece.data() + first * width, run * width);
  }
}

Tensor evaluate_concat(const Operation& operation, Tensors pieces) {
  Tensor result = Tensor::uninitialized(operation.type);
  const int64_t axis = operation.settings.axes[0];
  Integers corner(result.rank(), 0);
  for (const Tensor& piece : pieces) {
    paste(result, piece, corner);
    corner[axis] += piece.shape()[axis];
  }
  return result;
}

Tensor evaluate_update(const Operation& operation, const Tensor& memory, const Tensor& piece) {
  Tensor result = Tensor::uninitialized(operation.type);
  Integers corner(result.rank(), 0);
  paste(result, memory, corner);
  corner[operation.settings.axes[0]] = operation.settings.starts[0];
  paste(result, piece, corner);
  return result;
}

Tensor evaluate_gather(const Operation& operation, const Tensor& x, const Tensor& indices) {
  const int64_t axis = operation.settings.axes[0];
  const int64_t extent = x.shape()[axis];
  const int64_t row_bytes = extent_of(x.shape(), axis + 1, x.rank()) * size_of(x.dtype());
  Tensor result = Tensor::uninitialized(operation.type);
  std::byte* out = result.mutable_data();
  for (int64_t outer = 0, count = extent_of(x.shape(), 0, axis); outer < count; ++outer) {
    for (const int64_t index : indices.values<int64_t>()) {
      std::memcpy(out, x.data() + (outer * extent + std::clamp<int64_t>(index, 0, extent - 1)) * row_bytes,
                  row_bytes);
      out += row_bytes;
    }
  }
  return result;
}

/// Broadcast, slice and window only change strides.
Tensor evaluate_view(const Operation& operation, const Tensor& x) {
  const Settings& settings = operation.settings;
  Integers strides = row_major_strides(x.shape());
  int64_t offset = 0;
  if (operation.primitive == Primitive::Window) {
    for (size_t i = 0; i < settings.axes.size(); ++i) {
      strides.push_back(strides[settings.axes[i]] * std::min(settings.dilations[i], x.size()));
      strides[settings.axes[i]] *= std::min(settings.strides[i], x.size());
    }
  }
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (operation.primitive == Primitive::Slice) {
      offset += settings.starts[axis] * strides[axis];
      strides[axis] *= settings.strides[axis];
    }
    if (x.shape()[axis] == 1) strides[axis] = 0;
  }
  return x.strided(operation.type.shape, strides, offset);
}

}  // namespace

Tensor evaluate_movement(const Operation& operation, Tensors operands) {
  switch (as_movement(operation.primitive)) {
    case Movement::Iota: return Tensor::integers(axis_range(0, operation.type.size()));
    case Movement::Size: return Tensor::scalar(DType::I64, operation.settings.starts[0]);
    case Movement::Update: return evaluate_update(operation, operands[0], operands[1]);
    case Movement::Reshape: return operands[0].reshaped(operation.type.shape);
    case Movement::Transpose: return operands[0].transposed(operation.settings.axes);
    case Movement::Broadcast:
    case Movement::Slice:
    case Movement::Window: return evaluate_view(operation, operands[0]);
    case Movement::Concat: return evaluate_concat(operation, operands);
    case Movement::Gather: return evaluate_gather(operation, operands[0], operands[1]);
    case Movement::Pad: {
      Tensor result = Tensor::full(operation.type, operands[1].at(0));
      paste(result, operands[0], operation.settings.before);
      return result;
    }
  }
  fail_internal("{} is no movement", operation.primitive);
}

}  // namespace graphrun::ir
