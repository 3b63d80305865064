#include "ir/window_indices.h"

#include <algorithm>
#include <array>

#include "ir/axes.h"
#include "ir/movement.h"
#include "ir/ramp.h"

namespace graphrun::ir {
namespace {

/// The gradient of a window has a term for each stride that it spans.
constexpr int64_t kMostStridesOfWindow = 32;

/// Element [i, j] is start + i * steps[0] + j * steps[1].
struct Slope {
  Dim start;
  std::array<int64_t, 2> steps{};
};

std::optional<Slope> slope_in(const Tensor& matrix) {
  const Integers numbers = matrix.to_integers();
  const int64_t columns = matrix.shape()[1];
  if (!std::ranges::all_of(numbers, [](int64_t number) { return number >= 0 && number <= INT32_MAX; }))
    return std::nullopt;
  const Slope slope{numbers[0], {numbers[columns] - numbers[0], numbers[1] - numbers[0]}};
  for (int64_t i = 0; i < std::ssize(numbers); ++i) {
    if (numbers[i] != numbers[0] + i / columns * slope.steps[0] + i % columns * slope.steps[1])
      return std::nullopt;
  }
  return slope;
}

std::optional<Slope> slope_of(Value matrix) {
  if (matrix.is(Primitive::Constant) || matrix.builder->is_cheap_to_fold(matrix))
    return slope_in(matrix.builder->fold(matrix).value());
  if (!matrix.is(Primitive::Add) || matrix.dtype() != DType::I64) return std::nullopt;
  Slope slope;
  for (const size_t side : {0, 1}) {
    const std::optional<Ramp> ramp = ramp_of(matrix.operand(side));
    if (!ramp) return std::nullopt;
    slope.start = slope.start + ramp->start;
    slope.steps[ramp->axis] += ramp->step;
  }
  return slope;
}

}  // namespace

Value gathered_windows(Value x, Value indices, int64_t axis) {
  if (indices.rank() != 2 || !is_integer(indices.dtype()) || indices.builder->depends_on_inputs(indices))
    return {};
  const Dims counts = indices.dims();
  const auto is_single = [](const Dim& count) { return count.is_static() && count.fixed() < 2; };
  const std::optional<Slope> slope =
      std::ranges::any_of(counts, is_single) ? std::nullopt : slope_of(indices);
  if (!slope || std::ranges::min(slope->steps) <= 0) return {};
  const auto step_and_count = [&](size_t side) {
    return std::pair(slope->steps[side], counts[side].typical());
  };
  const bool taps_come_last =
      counts.is_static() ? step_and_count(1) <= step_and_count(0) : counts[1].is_static();
  const Dim& taps = counts[taps_come_last ? 1 : 0];
  if (!taps.is_static()) return {};
  const int64_t stride = slope->steps[taps_come_last ? 0 : 1];
  const int64_t dilation = slope->steps[taps_come_last ? 1 : 0];
  if (taps.fixed() - 1 >= kMostStridesOfWindow * stride / dilation) return {};
  const Dim span = (counts[0] - 1) * slope->steps[0] + (counts[1] - 1) * slope->steps[1] + 1;
  if (guard_equal(counts.count(), 0) || guard_less(slope->start, 0) ||
      guard_less(x.extent(axis), slope->start + span))
    return {};
  axis = normalize_axis(axis, x.rank());
  const Value windows =
      window(slice_axis(x, axis, slope->start, span), {axis}, {taps.fixed()}, {stride}, {dilation});
  return move_axis(windows, -1, taps_come_last ? axis + 1 : axis);
}

}  // namespace graphrun::ir
