#include "ir/ramp.h"

#include <algorithm>
#include <cstdlib>

#include "ir/axes.h"
#include "ir/symbolic/size_values.h"

namespace graphrun::ir {
namespace {

constexpr int kMostVisitedValues = 64;

/// Products of two such numbers cannot overflow.
bool is_near(int64_t number) { return number >= -INT32_MAX && number <= INT32_MAX; }

std::optional<Ramp> ramp_in(const Tensor& tensor) {
  const Integers numbers = tensor.to_integers();
  if (numbers.empty() || !std::ranges::all_of(numbers, is_near)) return std::nullopt;
  const int64_t start = numbers[0];
  const int64_t stride =
      std::ranges::find_if(numbers, [&](int64_t n) { return n != start; }) - numbers.begin();
  if (stride == std::ssize(numbers)) return Ramp{start};
  const Integers strides = row_major_strides(tensor.shape());
  const int64_t axis = std::ranges::find(strides, stride) - strides.begin();
  if (axis == std::ssize(strides)) return std::nullopt;
  const int64_t step = numbers[stride] - start;
  for (int64_t i = 0; i < std::ssize(numbers); ++i) {
    if (numbers[i] != start + i / stride % tensor.shape()[axis] * step) return std::nullopt;
  }
  return Ramp{start, step, axis};
}

std::optional<Ramp> sum_of(const Ramp& a, const Ramp& b) {
  if (a.step != 0 && b.step != 0 && a.axis != b.axis) return std::nullopt;
  return Ramp{a.start + b.start, a.step + b.step, a.step != 0 ? a.axis : b.axis};
}

std::optional<Ramp> product_of(const Ramp& a, const Ramp& factor) {
  if (factor.step != 0 || !factor.start.is_static()) return std::nullopt;
  return Ramp{a.start * factor.start, a.step * factor.start.fixed(), a.axis};
}

std::optional<Ramp> reshaped(Ramp ramp, const Dims& from, const Dims& to) {
  for (const AxisGroup& group : reshape_groups(from, to)) {
    if (group.from == Integers{ramp.axis} && group.to.size() == 1)
      return Ramp{ramp.start, ramp.step, group.to[0]};
  }
  return std::nullopt;
}

/// The piece that a slice takes whole, as one coordinate is taken from index tuples.
Value whole_piece(Value slice) {
  const Value joined = slice.operand(0);
  if (!joined.is(Primitive::Concat) || slice.settings().strides != Integers(slice.rank(), 1)) return {};
  const int64_t axis = joined.settings().axes[0];
  Dims starts(slice.rank(), 0);
  for (size_t i = 0; i < joined.definition().operands.size(); ++i) {
    const Value piece = joined.operand(i);
    if (starts == slice.definition().offsets() && piece.dims() == slice.dims()) return piece;
    starts[axis] = starts[axis] + piece.extent(axis);
  }
  return {};
}

class RampFinder {
 public:
  std::optional<Ramp> find(Value value) {
    if (value.builder->depends_on_inputs(value) || ++visited_ > kMostVisitedValues) return std::nullopt;
    std::optional<Ramp> ramp = value.dtype() == DType::I64 ? by_definition(value) : std::nullopt;
    if (!ramp) ramp = by_elements(value);
    if (!ramp || !is_near(ramp->start.typical()) || !is_near(ramp->step)) return std::nullopt;
    if (ramp->step != 0 && value.extent(ramp->axis) == 1) ramp->step = 0;
    return ramp;
  }

 private:
  std::optional<Ramp> by_elements(Value value) {
    if (value.builder->is_cheap_to_fold(value)) return ramp_in(value.builder->fold(value).value());
    if (value.count() != 1) return std::nullopt;
    const std::optional<Dims>& size = sizes_.elements_of(value);
    return size ? std::optional(Ramp{size->front()}) : std::nullopt;
  }

  std::optional<Ramp> by_definition(Value value) {
    switch (value.definition().primitive) {
      case Primitive::Iota: return Ramp{0, 1, 0};
      case Primitive::Broadcast: return find(value.operand(0));
      case Primitive::Slice:
        if (const Value piece = whole_piece(value)) return find(piece);
        [[fallthrough]];
      case Primitive::Reshape:
      case Primitive::Transpose: return of_view(value);
      case Primitive::Add:
      case Primitive::Mul: return of_arithmetic(value);
      default: return std::nullopt;
    }
  }

  std::optional<Ramp> of_view(Value view) {
    std::optional<Ramp> ramp = find(view.operand(0));
    if (!ramp || ramp->step == 0) return ramp;
    if (view.is(Primitive::Reshape)) return reshaped(*ramp, view.operand(0).dims(), view.dims());
    if (view.is(Primitive::Transpose)) {
      const Integers& order = view.settings().axes;
      return Ramp{ramp->start, ramp->step, std::ranges::find(order, ramp->axis) - order.begin()};
    }
    return Ramp{ramp->start + view.definition().offsets()[ramp->axis] * ramp->step,
                ramp->step * view.settings().strides[ramp->axis], ramp->axis};
  }

  std::optional<Ramp> of_arithmetic(Value value) {
    const std::optional<Ramp> a = find(value.operand(0));
    const std::optional<Ramp> b = a ? find(value.operand(1)) : std::nullopt;
    if (!a || !b) return std::nullopt;
    if (value.is(Primitive::Add)) return sum_of(*a, *b);
    const std::optional<Ramp> product = product_of(*a, *b);
    return product ? product : product_of(*b, *a);
  }

  SizeValues sizes_;
  int visited_ = 0;
};

}  // namespace

std::optional<Ramp> ramp_of(Value integers) {
  return is_integer(integers.dtype()) ? RampFinder().find(integers) : std::nullopt;
}

}  // namespace graphrun::ir
