#include <cstddef>
#include <limits>

#include "codegen/cpu/calls.h"
#include "codegen/cpu/emit/elementwise.h"
#include "codegen/cpu/emit/emit.h"
#include "codegen/cpu/emit/math.h"

namespace graphrun::codegen::cpu {
namespace {

Value load_along(Pointer row, int64_t stride, Value first, int lanes, Value mask) {
  if (stride == 0) return load(row);
  const Pointer start = row + first * stride;
  return load(stride == 1 ? start : start + row.builder->steps(DType::I64, lanes, stride), lanes, mask);
}

}  // namespace

// Each sweep goes over all the rows, so that the latency at the end of one row hides behind the next.
void emit_softmax(Builder& builder, double scale, std::optional<BiasRow> bias, std::optional<BiasRow> seen,
                  bool guarded) {
  const int lanes = builder.isa().float_lanes();
  const Pointer scores = builder.pointer_argument(offsetof(SoftmaxCall, scores), DType::F32);
  const Pointer statistics = builder.pointer_argument(offsetof(SoftmaxCall, statistics), DType::F32);
  const Value stride = builder.integer_argument(offsetof(SoftmaxCall, stride));
  const Value rows = builder.integer_argument(offsetof(SoftmaxCall, rows));
  const Value length = builder.integer_argument(offsetof(SoftmaxCall, length));
  const Value lowest = splat(builder.constant(DType::F32, -std::numeric_limits<float>::infinity()), lanes);
  const auto for_each_vector = [&](Value row, const std::function<Value(Value)>& update) {
    const Pointer line = scores + row * stride;
    builder.loop(0, length, lanes,
                 [&](Value first) { store(line + first, update(load(line + first, lanes))); });
  };

  builder.loop(0, rows, 1, [&](Value row) {
    const Pointer line = scores + row * stride;
    const Pointer bias_row =
        builder.pointer_argument(offsetof(SoftmaxCall, bias), bias.value_or(BiasRow()).dtype) +
        row * builder.integer_argument(offsetof(SoftmaxCall, bias_stride));
    const Pointer seen_row = builder.pointer_argument(offsetof(SoftmaxCall, seen), DType::Bool) +
                             row * builder.integer_argument(offsetof(SoftmaxCall, seen_stride));
    const Variable largest(lowest);
    const auto step = [&](Value first, Value mask) {
      Value score = fusible_product(load(line + first, lanes), scale);
      if (seen) score = select(load_along(seen_row, seen->stride, first, lanes, mask), score, score.like(0));
      if (bias) score = score + convert(load_along(bias_row, bias->stride, first, lanes, mask), DType::F32);
      if (mask) score = select(mask, score, lowest);
      store(line + first, score);
      largest.set(at_least(largest.get(), score));  // a NaN is passed over here, but reaches the total
    };
    const Value tail = length & -lanes;
    builder.loop(0, tail, lanes, [&](Value first) { step(first, {}); });
    builder.when(tail < length,
                 [&] { step(tail, builder.steps(DType::I32, lanes) < cast(length - tail, DType::I32)); });
    store(statistics + row, fold_lanes(ir::Combiner::Max, largest.get()));
  });
  builder.loop(0, rows, 1, [&](Value row) {
    const Value largest = load(statistics + row);
    const Variable total(splat(largest.like(0), lanes));
    for_each_vector(row, [&](Value score) {
      const Value weight = emit_exp(score - largest);
      total.set(total.get() + weight);
      return weight;
    });
    store(statistics + row, largest.like(1) / fold_lanes(ir::Combiner::Sum, total.get()));
  });
  builder.loop(0, rows, 1, [&](Value row) {
    const Value factor = load(statistics + row);
    for_each_vector(row, [&](Value weight) {
      return guarded ? select(equal(factor, factor), weight * factor, weight.like(0)) : weight * factor;
    });
  });
}

}  // namespace graphrun::codegen::cpu
