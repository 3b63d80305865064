#include "tests/random_graphs/stock.h"

#include <cmath>

#include "ir/math.h"
#include "ir/movement.h"

namespace graphrun::test {
namespace {

constexpr int64_t kUsualElements = 6'000;
constexpr int64_t kMostElements = 150'000;

}  // namespace

using ir::Value;

Stock::Stock(Dice& dice) : dice_(dice), has_special_values_(dice.one_in(5)) {}

DType Stock::any_dtype() {
  if (dice_.one_in(3)) return dice_.pick(kAllDTypes);
  return dice_.pick({DType::F32, DType::F32, DType::F32, DType::F32, DType::F16, DType::I32});
}

Shape Stock::any_shape() {
  if (dice_.one_in(150)) return {dice_.between(1, 2), dice_.pick({65'536, 70'001})};  // reductions get split
  while (true) {
    Shape shape(dice_.pick({0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 4, 5}));
    for (int64_t& extent : shape) {
      extent =
          dice_.one_in(4)
              ? dice_.pick({12, 13, 16, 17, 24, 31, 32, 33, 48, 64, 67, 128, 131, 256, 521, 1024, 1031, 4100})
              : dice_.pick({1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8});
      if (dice_.one_in(100)) extent = 0;
    }
    double size = 1;
    for (const int64_t extent : shape) size *= static_cast<double>(std::max<int64_t>(extent, 1));
    if (size <= kUsualElements) return shape;
  }
}

Shape Stock::regrouped(const Shape& shape) {
  if (element_count(shape) == 0) return dice_.shuffled(shape);
  Integers factors;
  for (int64_t extent : shape) {
    for (const int64_t prime : dice_.shuffled({2, 2, 2, 3, 5})) {
      if (extent > prime && extent % prime == 0 && dice_.one_in(2)) extent /= factors.emplace_back(prime);
    }
    factors.push_back(extent);
  }
  if (dice_.one_in(4)) factors = dice_.shuffled(factors);
  Shape result;
  for (const int64_t factor : factors) {
    if (result.empty() || (result.size() < 5 && dice_.one_in(2))) result.push_back(1);
    result.back() *= factor;
  }
  if (dice_.one_in(6)) result.insert(result.begin() + dice_.between(0, std::ssize(result)), 1);
  return result;
}

Scalar Stock::special_value(DType dtype) {
  if (!is_float(dtype))
    return dice_.pick(
        {Scalar::lowest(dtype), Scalar::highest(dtype), Scalar(-1), Scalar(0), Scalar(0x20000000000001)});
  return dice_.pick<double>({NAN, INFINITY, -INFINITY, -0.0, 0.0, 60'000, -1e30, 1e-40});
}

Tensor Stock::contents(const TensorType& type) {
  Tensor tensor = Tensor::uninitialized(type);
  const bool is_coarse = dice_.one_in(2);  // sums and products stay exact for a while, and ties occur
  const int64_t specials = has_special_values_ ? dice_.pick({3, 20, 200}) : 0;
  for (int64_t i = 0; i < tensor.size(); ++i) {
    Scalar element =
        type.dtype == DType::Bool ? dice_.below(2) : dice_.between(is_unsigned(type.dtype) ? 0 : -9, 12);
    if (is_float(type.dtype)) {
      const double fine = 0.125 + static_cast<double>(dice_.below(1'000'003)) / 600'000;
      element = is_coarse ? element.as<double>() / 4 : std::copysign(fine, element.as<double>());
    }
    tensor.set(i, specials > 0 && dice_.one_in(specials) ? special_value(type.dtype) : element);
  }
  return tensor;
}

Value Stock::leaf(const TensorType& type) { return leaf(contents(type)); }

Value Stock::leaf(Tensor contents) {
  if (dice_.one_in(values.empty() ? 20 : 3)) return builder.constant(contents);
  return builder.parameter(arguments.emplace_back(std::move(contents)).type());
}

Value Stock::of_type(const TensorType& type) {
  const auto& [dtype, shape] = type;
  for (int tries = 0; tries < 3 && !values.empty(); ++tries) {
    const Value known = dice_.pick(values);
    if (known.size() == type.size() && (known.dtype() == dtype || dice_.one_in(3)))
      return reshape(convert(known, dtype), shape);
  }
  if (type.rank() == 0 || type.size() == 0) return leaf(type);
  if (dice_.one_in(5)) {
    const Integers order = dice_.shuffled(axis_range(0, type.rank()));
    return transpose(leaf({dtype, permuted(shape, order)}), inverse_permutation(order));
  }
  if (!dice_.one_in(5)) return leaf(type);
  const int64_t axis = dice_.below(type.rank());
  const int64_t start = dice_.pick({0, 1, 3, 4, 8});
  const int64_t stride = dice_.pick({1, 1, 2});
  Shape larger = shape;
  larger[axis] = start + shape[axis] * stride;
  return slice_axis(leaf({dtype, larger}), axis, start, shape[axis], stride);
}

Value Stock::beside(Value x) {
  if (dice_.one_in(5))
    return builder.scalar(x.dtype(), dice_.pick({0.0, -0.0, 1.0, -1.0, 2.0, 3.0, 4.0, 0.5, 0.3}));
  Shape shape = x.shape();
  if (dice_.one_in(2)) {
    for (int64_t& extent : shape) extent = dice_.one_in(2) ? 1 : extent;
  }
  return of_type({x.dtype(), shape});
}

Value Stock::recent() { return dice_.one_in(4) ? dice_.pick(values) : values.back(); }

void Stock::keep(Value value) {
  if (value.size() <= kMostElements && value.rank() <= 7) values.push_back(value);
}

}  // namespace graphrun::test
