// A padding that repeats or reflects its edges gathers each line through a table, most of which only counts
// up. A CPU copies that run faster as a slice.
//
//   %2 = gather %0, [2,1,0,1,...,99,98,97] axis=3   =>   %2 = concat (gather %0, [2,1]), %0, (gather %0,
//   [98,97])
#include <algorithm>

#include "ir/movement.h"
#include "ir/passes/constants.h"
#include "ir/passes/passes.h"
#include "ir/passes/rewriter.h"

namespace graphrun::ir {
namespace {

/// In a shorter line, most vectors hold some of its ends.
constexpr int64_t kShortestSlicedRun = 60;

/// With more channels last, each fills enough of a vector by itself.
constexpr int64_t kLargestSlicedPixel = 7;

Value with_sliced_run(Value gathered) {
  const Value x = gathered.operand(0);
  const Value indices = gathered.operand(1);
  const int64_t axis = gathered.settings().axes[0];
  const Dim pixel = x.dims().from(axis + 1).count();
  if (!pixel.is_static() || pixel.fixed() > kLargestSlicedPixel || indices.rank() != 1 ||
      !x.extent(axis).is_static() || !is_at_hand(indices))
    return {};
  const Integers table = contents_of(indices).to_integers();
  const auto count = std::ssize(table);
  const auto continues = [&](int64_t place) {
    return table[place] < x.dim(axis) && table[place] > 0 && table[place] - 1 == table[place - 1];
  };
  int64_t begin = count / 2;
  int64_t end = begin + 1;
  while (begin > 0 && continues(begin)) --begin;
  while (end < count && continues(end)) ++end;
  if (end - begin < kShortestSlicedRun || 2 * (end - begin) < count) return {};
  const int64_t channels = pixel.fixed();
  const Value lines = reshape(x, x.dims().first(axis).followed_by({x.extent(axis) * pixel}));
  const auto gather_pixels = [&](int64_t first, int64_t length) {
    Integers places;
    for (int64_t i = 0; i < length * channels; ++i)
      places.push_back(std::clamp<int64_t>(table[first + i / channels], 0, x.dim(axis) - 1) * channels +
                       i % channels);
    return gather(lines, x.builder->constant(Tensor::integers(places)), axis);
  };
  Values pieces{slice_axis(lines, axis, table[begin] * pixel, (end - begin) * pixel)};
  if (begin > 0) pieces.insert(pieces.begin(), gather_pixels(0, begin));
  if (end < count) pieces.push_back(gather_pixels(end, count - end));
  return reshape(concat(pieces, axis), gathered.dims());
}

}  // namespace

Function slice_gathered_runs(const Function& function) {
  return rewrite(function, [](Value value, Id) {
    return value.is(Primitive::Gather) ? with_sliced_run(value) : Value{};
  });
}

}  // namespace graphrun::ir
