#include <cstddef>
#include <functional>
#include <limits>

#include "codegen/cpu/calls.h"
#include "codegen/cpu/emit/elementwise.h"
#include "codegen/cpu/emit/emit.h"
#include "codegen/cpu/emit/math.h"
#include "codegen/cpu/emit/shuffles.h"

namespace graphrun::codegen::cpu {
namespace {

/// An exponential is a long chain of instructions, and a core looks too little ahead to overlap many of them.
constexpr int kInterleavedVectors = 4;

Value load_along(Pointer row, int64_t stride, Value first, int lanes, Value mask) {
  if (stride == 0) return load(row);
  const Pointer start = row + first * stride;
  return load(stride == 1 ? start : start + row.builder->steps(DType::I64, lanes, stride), lanes, mask);
}

}  // namespace

void emit_score_squashing(Builder& builder, double scale) {
  const int lanes = builder.isa().float_lanes();
  const Pointer scores = builder.pointer_argument(offsetof(SoftmaxCall, scores), DType::F32);
  const Value stride = builder.integer_argument(offsetof(SoftmaxCall, stride));
  builder.loop(0, builder.integer_argument(offsetof(SoftmaxCall, rows)), 1, [&](Value row) {
    builder.loop(0, builder.integer_argument(offsetof(SoftmaxCall, length)), lanes, [&](Value first) {
      const Pointer place = scores + (row * stride + first);
      store(place, emit_tanh(load(place, lanes) * scale));
    });
  });
}

// Each sweep goes over all the rows, so that the latency at the end of one row hides behind the next.
void emit_softmax(Builder& builder, double scale, std::optional<BiasRow> bias, std::optional<BiasRow> seen,
                  bool guarded) {
  const int lanes = builder.isa().float_lanes();
  const int wide_lanes = kInterleavedVectors * lanes;
  const Pointer scores = builder.pointer_argument(offsetof(SoftmaxCall, scores), DType::F32);
  const Pointer factors = builder.pointer_argument(offsetof(SoftmaxCall, factors), DType::F32);
  const Value stride = builder.integer_argument(offsetof(SoftmaxCall, stride));
  const Value rows = builder.integer_argument(offsetof(SoftmaxCall, rows));
  const Value length = builder.integer_argument(offsetof(SoftmaxCall, length));
  const Value zero = builder.constant(DType::F32, 0);
  const Value lowest = zero.like(-std::numeric_limits<float>::infinity());
  const auto larger = [](Value a, Value b) { return at_least(a, b); };  // a NaN in b still reaches the total
  const auto sum = [](Value a, Value b) { return a + b; };

  // Joins what `step` gives for the vectors that start before `end`.
  const auto sweep = [&](Value end, Value identity, const auto& join,
                         const std::function<Value(Value, int)>& step) {
    const Variable joined(splat(identity, lanes));
    const Value wide_end = end & -wide_lanes;
    builder.loop(0, wide_end, wide_lanes, [&](Value first) {
      Value x = step(first, wide_lanes);
      while (x.lanes > lanes)
        x = join(slice_lanes(x, 0, x.lanes / 2), slice_lanes(x, x.lanes / 2, x.lanes / 2));
      joined.set(join(joined.get(), x));
    });
    builder.loop(wide_end, end, lanes,
                 [&](Value first) { joined.set(join(joined.get(), step(first, lanes))); });
    return joined;
  };

  // The lanes of a vector's worth of rows are joined together. `finish` gets their totals, where those go,
  // and which lanes have a row.
  const Pointer parts = builder.stack_array(DType::F32, lanes * lanes);
  const auto for_each_row = [&](ir::Combiner combiner, const std::function<Value(Value)>& sweep_row,
                                const std::function<void(Value, Value, Value)>& finish) {
    builder.loop(0, rows, lanes, [&](Value first) {
      const Value count = at_most(rows - first, lanes);
      builder.loop(0, count, 1, [&](Value row) { store(parts + row * lanes, sweep_row(first + row)); });
      std::vector<Value> totals(lanes);
      for (int row = 0; row < lanes; ++row)
        totals[row] = load(parts + at_most(count - 1, row) * lanes, lanes);
      finish(fold_each(combiner, totals), first, builder.steps(DType::I32, lanes) < cast(count, DType::I32));
    });
  };

  // Then the first sweep only reads.
  const bool scales_exponent = !bias && !seen && scale > 1e-9 && scale < 1e9;
  const auto find_largest = [&](Value row) {
    const Pointer line = scores + row * stride;
    const Pointer bias_row =
        builder.pointer_argument(offsetof(SoftmaxCall, bias), bias.value_or(BiasRow()).dtype) +
        row * builder.integer_argument(offsetof(SoftmaxCall, bias_stride));
    const Pointer seen_row = builder.pointer_argument(offsetof(SoftmaxCall, seen), DType::Bool) +
                             row * builder.integer_argument(offsetof(SoftmaxCall, seen_stride));
    const auto adjust = [&](Value first, int count, Value mask = {}) {
      Value score = load(line + first, count);
      if (!scales_exponent) score = fusible_product(score, scale);
      if (seen) score = select(load_along(seen_row, seen->stride, first, count, mask), score, zero);
      if (bias) score = score + convert(load_along(bias_row, bias->stride, first, count, mask), DType::F32);
      if (mask) score = select(mask, score, lowest);
      if (mask || !scales_exponent) store(line + first, score);
      return score;
    };
    const Value tail = length & -lanes;
    const Variable largest = sweep(tail, lowest, larger, adjust);
    builder.when(tail < length, [&] {
      const Value mask = builder.steps(DType::I32, lanes) < cast(length - tail, DType::I32);
      largest.set(larger(largest.get(), adjust(tail, lanes, mask)));
    });
    return largest.get();
  };
  for_each_row(ir::Combiner::Max, find_largest,
               [&](Value largest, Value first, Value has_row) { store(factors + first, largest, has_row); });

  const auto weigh = [&](Value row) {
    const Pointer line = scores + row * stride;
    const Value largest = load(factors + row);
    const Variable total = sweep(length, zero, sum, [&](Value first, int count) {
      const Value weight = emit_decay(load(line + first, count) - largest, scales_exponent ? scale : 1);
      store(line + first, weight);
      return weight;
    });
    return total.get();
  };
  const auto clear_if_hidden = [&](Value row) {
    builder.when(is_nan(load(factors + row)), [&] {
      builder.loop(0, length, lanes,
                   [&](Value first) { store(scores + (row * stride + first), splat(zero, lanes)); });
      store(factors + row, zero);
    });
  };
  for_each_row(ir::Combiner::Sum, weigh, [&](Value totals, Value first, Value has_row) {
    store(factors + first, totals.like(1) / totals, has_row);
    if (!guarded) return;
    builder.when(any_lane(is_nan(totals)),
                 [&] { builder.loop(first, at_most(first + lanes, rows), 1, clear_if_hidden); });
  });
}

}  // namespace graphrun::codegen::cpu
