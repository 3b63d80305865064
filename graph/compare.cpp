#include "graph/compare.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "graph/format.h"

namespace graphrun {
namespace {

struct Mismatches {
  int64_t count = 0;
  int64_t worst = 0;
};

Mismatches compare_exactly(const Tensor& actual, const Tensor& expected) {
  Mismatches found;
  const int64_t width = size_of(actual.dtype());
  for (int64_t i = 0; i < actual.size(); ++i) {
    if (std::memcmp(actual.data() + i * width, expected.data() + i * width, width) == 0) continue;
    if (found.count++ == 0) found.worst = i;
  }
  return found;
}

Mismatches compare_floats(std::span<const double> actual, std::span<const double> expected,
                          Tolerance tolerance) {
  double largest = 0;
  for (const double value : expected)
    largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  Mismatches found;
  double worst_excess = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    const double got = actual[i];
    const double want = expected[i];
    if (got == want || (std::isnan(got) && std::isnan(want))) continue;
    const double allowed =
        tolerance.absolute + tolerance.relative * std::abs(want) + tolerance.of_largest * largest;
    const double excess =
        std::isfinite(got) && std::isfinite(want) ? std::abs(got - want) - allowed : INFINITY;
    if (excess <= 0) continue;
    ++found.count;
    if (excess > worst_excess) found.worst = static_cast<int64_t>(i);
    worst_excess = std::max(worst_excess, excess);
  }
  return found;
}

double usual_share(FloatType type) {
  switch (type) {
    case FloatType::BF16: return 4e-2;
    case FloatType::F16: return 1e-2;
    case FloatType::F32: return 1e-4;
    case FloatType::F64: break;
  }
  return 1e-9;
}

}  // namespace

Tolerance Tolerance::usual_for(DType dtype) {
  const double share = usual_share(is_float(dtype) ? as_float(dtype) : FloatType::F64);
  return {.absolute = share / 100, .of_largest = share};
}

std::optional<std::string> find_difference(const Tensor& actual, const Tensor& expected,
                                           Tolerance tolerance) {
  if (actual.type() != expected.type())
    return format("expected {}, found {}", expected.type(), actual.type());
  if (actual == expected) return std::nullopt;
  const Mismatches found = is_float(actual.dtype())
                               ? compare_floats(actual.cast(DType::F64).values<double>(),
                                                expected.cast(DType::F64).values<double>(), tolerance)
                               : compare_exactly(actual, expected);
  if (found.count == 0) return std::nullopt;
  Integers position = row_major_strides(actual.shape());
  for (size_t axis = 0; axis < position.size(); ++axis) {
    position[axis] = found.worst / position[axis] % actual.shape()[axis];
  }
  return format("{} of {} elements differ; the worst is at {}: expected {}, found {}", found.count,
                actual.size(), position, expected.at(found.worst), actual.at(found.worst));
}

}  // namespace graphrun
