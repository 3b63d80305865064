// A padding that repeats or reflects its edges gathers each line through a table, most of which only counts
// up. A CPU copies that run faster as a slice.
//
//   %2 = gather %0, [2,1,0,1,...,99,98,97] axis=3   =>   %2 = concat (gather %0, [2,1]), %0, (gather %0,
//   [98,97])
#include "ir/movement.h"
#include "ir/passes/constants.h"
#include "ir/passes/passes.h"
#include "ir/passes/rewriter.h"

namespace graphrun::ir {
namespace {

/// In a shorter line, most vectors hold some of its ends.
constexpr int64_t kShortestSlicedRun = 60;

Value with_sliced_run(Value gathered) {
  const Value x = gathered.operand(0);
  const Value indices = gathered.operand(1);
  const int64_t axis = x.rank() - 1;
  if (gathered.settings().axes[0] != axis || indices.rank() != 1 || !x.extent(axis).is_static() ||
      !is_at_hand(indices))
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
  Values pieces{slice_axis(x, axis, table[begin], end - begin)};
  if (begin > 0) pieces.insert(pieces.begin(), gather(x, slice_axis(indices, 0, 0, begin), axis));
  if (end < count) pieces.push_back(gather(x, slice_axis(indices, 0, end, count - end), axis));
  return concat(pieces, axis);
}

}  // namespace

Function slice_gathered_runs(const Function& function) {
  return rewrite(function, [](Value value, Id) {
    return value.is(Primitive::Gather) ? with_sliced_run(value) : Value{};
  });
}

}  // namespace graphrun::ir
