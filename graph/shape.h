#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graph/dtype.h"

namespace graphrun {

using Shape = std::vector<int64_t>;
using Integers = std::vector<int64_t>;

/// A dimension of a declared shape that each run may choose.
inline constexpr int64_t kUnknownDim = -1;

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

/// Fails on a negative dimension, and past the limits on rank and size.
int64_t element_count(const Shape& shape);

/// In elements.
Integers row_major_strides(const Shape& shape);

/// NumPy's rule. Fails if the shapes do not fit.
Shape broadcast_shapes(const Shape& a, const Shape& b);

/// Counts a negative axis from the end. Fails if it is out of range.
int64_t normalize_axis(int64_t axis, int64_t rank);

/// Normalised, sorted and without repeats.
Integers normalize_axes(const Integers& axes, int64_t rank);

/// begin, begin + 1, ..., end - 1
Integers axis_range(int64_t begin, int64_t end);

/// result[k] = values[order[k]]
Integers permuted(const Integers& values, const Integers& order);
Integers inverse_permutation(const Integers& order);

bool contains(const Integers& values, int64_t value);

struct TensorType {
  DType dtype = DType::F32;
  Shape shape;

  int64_t rank() const { return static_cast<int64_t>(shape.size()); }
  int64_t size() const { return element_count(shape); }
  int64_t byte_size() const { return size() * size_of(dtype); }
  bool operator==(const TensorType&) const = default;
};

/// "f32[8,512]"; an unknown dimension shows as "?".
std::string to_string(const TensorType& type);

}  // namespace graphrun
