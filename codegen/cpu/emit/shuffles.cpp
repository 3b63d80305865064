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

/// As bools, LLVM would move the lanes of a mask one by one.
Value as_words(Value mask, int lanes) {
  return select(mask, splat(mask.builder->constant(DType::I32, -1), lanes), 0);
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
  const Value words = as_words(mask, mask.lanes);
  return pick_lanes(words, words, picks) < 0;
}

Value load_every(int stride, Pointer from, int lanes, Value mask) {
  if (stride < 0)
    return reversed(load_every(-stride, from + stride * (lanes - 1), lanes,
                               mask ? reversed(as_words(mask, lanes)) < 0 : mask));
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

Value permute_table(Pointer table, int64_t length, Value positions) {
  const int lanes = positions.lanes;
  std::vector<Value> picks;
  for (int64_t first = 0; first < length; first += lanes) {
    const Value mask =
        first + lanes > length ? table.builder->steps(DType::I32, lanes) < length - first : Value();
    picks.push_back(permute_lanes(load(table.as(DType::F32) + first, lanes, mask), positions));
  }
  for (size_t gap = 1; gap < picks.size(); gap *= 2) {
    const Value is_in_first = equal(positions & (gap * lanes), 0);
    for (size_t i = 0; i + gap < picks.size(); i += 2 * gap)
      picks[i] = select(is_in_first, picks[i], picks[i + gap]);
  }
  return bitcast(picks[0], table.dtype);
}

std::array<Value, 2> gather_neighbours(Pointer buffer, Value left, Value right, Value mask, bool are_reused) {
  Builder& builder = *buffer.builder;
  const int lanes = left.lanes;
  const auto in_range = [&](Value x) { return mask ? select(mask, x, slice_lanes(x, 0, 1)) : x; };
  const Value first = in_range(left);
  const Value come_in_pairs = ~any_lane(~equal(in_range(right) - first, 1)) &
                              any_lane(bitcast(first - slice_lanes(first, 0, 1), DType::U32) >= lanes);
  const Variable lefts(splat(builder.constant(buffer.dtype, 0), lanes));
  const Variable rights(lefts.get());
  builder.when(come_in_pairs, [&] {
    std::vector<Value> pairs;
    for (int lane = 0; lane < lanes; lane += lanes / 2) {
      const Pointer from = (buffer + slice_lanes(first, lane, lanes / 2)).as(DType::F64);
      pairs.push_back(reinterpret(load(from, lanes / 2), buffer.dtype));
    }
    const std::vector<Value> sides = deinterleave(pairs);
    lefts.set(sides[0]);
    rights.set(sides[1]);
  });
  builder.when(~come_in_pairs, [&] {
    lefts.set(gather_or_permute(buffer, left, mask, are_reused));
    rights.set(gather_or_permute(buffer, right, mask, are_reused));
  });
  return {lefts.get(), rights.get()};
}

}  // namespace graphrun::codegen::cpu
