#include "graph/shape.h"

#include <algorithm>

#include "graph/error.h"
#include "graph/limits.h"

namespace graphrun {

int64_t element_count(const Shape& shape) {
  if (shape.size() > limits::kRank)
    fail_argument("rank {} is over the limit of {}", shape.size(), limits::kRank);
  // Zeros are skipped, so that the strides of an empty tensor cannot overflow either.
  int64_t count = 1;
  bool empty = false;
  for (const int64_t dim : shape) {
    if (dim < 0) fail_argument("shape {} has a negative dimension", shape);
    empty |= dim == 0;
    if (dim > 0 && (__builtin_mul_overflow(count, dim, &count) || count > limits::kElements)) {
      fail_argument("shape {} is over the limit of {} elements", shape, limits::kElements);
    }
  }
  return empty ? 0 : count;
}

Integers row_major_strides(const Shape& shape) {
  Integers strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis > 1; --axis) strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  return strides;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (size_t i = 0; i < shorter.size(); ++i) {
    int64_t& dim = result[result.size() - shorter.size() + i];
    if (dim == 1) dim = shorter[i];
    if (dim != shorter[i] && shorter[i] != 1) fail_argument("shapes {} and {} do not broadcast", a, b);
  }
  return result;
}

int64_t normalize_axis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) fail_argument("axis {} is out of range for rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Integers normalize_axes(const Integers& axes, int64_t rank) {
  Integers result;
  for (const int64_t axis : axes) result.push_back(normalize_axis(axis, rank));
  std::sort(result.begin(), result.end());
  result.erase(std::unique(result.begin(), result.end()), result.end());
  return result;
}

Integers axis_range(int64_t begin, int64_t end) {
  Integers axes;
  for (int64_t axis = begin; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

Integers permuted(const Integers& values, const Integers& order) {
  Integers result;
  for (const int64_t from : order) result.push_back(values.at(from));
  return result;
}

Integers inverse_permutation(const Integers& order) {
  Integers inverse(order.size());
  for (size_t i = 0; i < order.size(); ++i) inverse.at(order[i]) = static_cast<int64_t>(i);
  return inverse;
}

bool contains(const Integers& values, int64_t value) {
  return std::find(values.begin(), values.end(), value) != values.end();
}

std::string to_string(const TensorType& type) {
  std::vector<std::string> dims;
  for (const int64_t dim : type.shape) dims.push_back(dim == kUnknownDim ? "?" : std::to_string(dim));
  return format("{}[{}]", type.dtype, join(dims, ","));
}

}  // namespace graphrun
