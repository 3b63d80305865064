#include "codegen/cpu/emit/shuffles.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "codegen/cpu/emit/elementwise.h"

namespace graphrun::codegen::cpu {

namespace {

/// Those lanes of a whose number has `bit` as wanted, and beside each that of b.
Value paired_lanes(Value a, Value b, int bit, int wanted) {
  std::vector<int> picks(a.lanes);
  for (int lane = 0; lane < a.lanes; ++lane)
    picks[lane] = ((lane & bit) != 0 ? a.lanes : 0) + (lane & ~bit) + wanted;
  return pick_lanes(a, b, picks);
}

}  // namespace

std::vector<Value> transpose_registers(std::vector<Value> rows) {
  // Each round swaps one bit of the row with that of the lane. Only the last ones cross a register's halves.
  const auto size = static_cast<int>(rows.size());
  for (int bit = 1; bit < size; bit *= 2) {
    std::vector<Value> next(size);
    for (int row = 0; row < size; ++row)
      next[row] = paired_lanes(rows[row & ~bit], rows[row | bit], bit, row & bit);
    rows = std::move(next);
  }
  return rows;
}

Value fold_each(ir::Combiner combiner, std::vector<Value> rows) {
  const auto size = static_cast<int>(rows.size());
  for (int bit = 1; bit < size; bit *= 2) {
    for (int row = 0; row < size; row += 2 * bit) {
      const Value lower = paired_lanes(rows[row], rows[row + bit], bit, 0);
      rows[row] = emit_combiner(combiner, lower, paired_lanes(rows[row], rows[row + bit], bit, bit));
    }
  }
  return rows[0];
}

Value interleave(std::vector<Value> pieces) {
  const auto count = static_cast<int>(pieces.size());
  const int lanes = pieces[0].lanes;
  std::vector<int> picks(count * lanes);
  for (int i = 0; i < count * lanes; ++i) picks[i] = i % count * lanes + i / count;
  pieces.resize(std::bit_ceil(pieces.size()), pieces.back());
  const Value all = concatenate(pieces);
  return pick_lanes(all, all, picks);
}

std::vector<Value> deinterleave(std::vector<Value> pieces) {
  const auto count = static_cast<int>(pieces.size());
  std::vector<int> picks(pieces[0].lanes);
  pieces.resize(std::bit_ceil(pieces.size()), pieces.back());
  const Value all = concatenate(pieces);
  std::vector<Value> lines;
  for (int line = 0; line < count; ++line) {
    for (int lane = 0; lane < std::ssize(picks); ++lane) picks[lane] = lane * count + line;
    lines.push_back(pick_lanes(all, all, picks));
  }
  return lines;
}

Value reversed(Value x) {
  std::vector<int> picks(x.lanes);
  std::iota(picks.rbegin(), picks.rend(), 0);
  return pick_lanes(x, x, picks);
}

Value every_nth_of_mask(Value mask, int n, int first) {
  std::vector<int> picks(mask.lanes / n);
  for (int i = 0; i < std::ssize(picks); ++i) picks[i] = first + i * n;
  // As bools, LLVM would move the lanes one by one.
  const Value words = select(mask, splat(mask.builder->constant(DType::I32, -1), mask.lanes), 0);
  return pick_lanes(words, words, picks) < 0;
}

Value load_every(int stride, Pointer from, int lanes, Value mask) {
  const Value none = splat(from.builder->constant(DType::Bool, false), lanes);
  const int overhang = mask ? 0 : stride - 1;  // by which the last piece is moved back
  std::vector<Value> pieces;
  std::vector<int> picks(lanes);
  for (int first = 0; first < stride * lanes; first += lanes) {
    for (int i = 0; i < lanes; ++i) picks[i] = (first + i) % stride == 0 ? (first + i) / stride : lanes;
    pieces.push_back(mask ? load(from + first, lanes, pick_lanes(splat(mask, lanes), none, picks))
                          : load(from + std::min(first, (stride - 1) * lanes - overhang), lanes));
  }
  for (int i = 0; i < lanes; ++i) picks[i] = i * stride + (i * stride < (stride - 1) * lanes ? 0 : overhang);
  const Value span = concatenate(pieces);
  return pick_lanes(span, span, picks);
}

Value load_first_of_every(int stride, Pointer from, int lanes, Value count) {
  const Value last = cast((count - 1) * stride, DType::I32);
  std::vector<Value> pieces;
  for (int first = 0; first < stride * lanes; first += lanes)
    pieces.push_back(load(from + first, lanes, from.builder->steps(DType::I32, lanes) + first <= last));
  return deinterleave(pieces)[0];
}

Value gather_or_permute(Pointer buffer, Value positions, Value mask, bool are_reused) {
  Builder& builder = *buffer.builder;
  const int lanes = positions.lanes;
  if (mask) positions = select(mask, positions, slice_lanes(positions, 0, 1));
  const bool searches = are_reused || mask;
  const Value first = searches ? fold_lanes(ir::Combiner::Min, positions) : slice_lanes(positions, 0, 1);
  const Value offsets = bitcast(positions - first, DType::U32);
  const Value span = searches ? fold_lanes(ir::Combiner::Max, offsets) : slice_lanes(offsets, lanes - 1, 1);
  const Value are_apart = searches ? span >= lanes : any_lane(offsets > span) | (span >= lanes);
  const Variable result(splat(builder.constant(buffer.dtype, 0), lanes));
  builder.when(are_apart, [&] { result.set(load(buffer + positions, lanes)); });
  builder.when(~are_apart, [&] {
    const Value stretch = load(buffer + first, lanes, builder.steps(DType::U32, lanes) <= span);
    result.set(bitcast(permute_lanes(bitcast(stretch, DType::F32), offsets), buffer.dtype));
  });
  return result.get();
}

}  // namespace graphrun::codegen::cpu
