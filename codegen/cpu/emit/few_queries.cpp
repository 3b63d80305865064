// The two products of attention for a few queries, which read the keys and the values where they lie.
#include <algorithm>
#include <cstddef>
#include <vector>

#include "codegen/cpu/calls.h"
#include "codegen/cpu/emit/elementwise.h"
#include "codegen/cpu/emit/emit.h"

namespace graphrun::codegen::cpu {
namespace {

/// The registers that are left for a weight and a value of the line.
constexpr int kSpareRegisters = 4;

struct FewQueriesArguments {
  explicit FewQueriesArguments(Builder& builder)
      : lanes(builder.isa().float_lanes()),
        queries(builder.pointer_argument(offsetof(FewQueriesCall, queries), DType::U8)),
        lines(builder.pointer_argument(offsetof(FewQueriesCall, lines), DType::F32)),
        line_stride(builder.integer_argument(offsetof(FewQueriesCall, line_stride))),
        count(builder.integer_argument(offsetof(FewQueriesCall, count))),
        scores(builder.pointer_argument(offsetof(FewQueriesCall, scores), DType::F32)),
        scores_stride(builder.integer_argument(offsetof(FewQueriesCall, scores_stride))) {}

  /// The vector at `first` of a line of `width`.
  Value vector_of(Pointer line, int64_t first, int64_t width) const {
    const Value mask =
        first + lanes > width ? line.builder->steps(DType::I32, lanes) < width - first : Value();
    return load(line + first, lanes, mask);
  }

  Value zeros() const { return splat(count.builder->constant(DType::F32, 0), lanes); }

  int lanes;
  Pointer queries;
  Pointer lines;
  Value line_stride;
  Value count;
  Pointer scores;
  Value scores_stride;
};

}  // namespace

void emit_key_scores(Builder& builder, int rows, int64_t width) {
  const FewQueriesArguments call(builder);
  std::vector<Pointer> queries(rows);
  for (int row = 0; row < rows; ++row) queries[row] = load_pointer(call.queries, row, DType::F32);
  builder.loop(0, call.count, 1, [&](Value key) {
    std::vector<Value> sums(rows, call.zeros());
    for (int64_t first = 0; first < width; first += call.lanes) {
      const Value part = call.vector_of(call.lines + key * call.line_stride, first, width);
      for (int row = 0; row < rows; ++row)
        sums[row] = multiply_add(call.vector_of(queries[row], first, width), part, sums[row]);
    }
    for (int row = 0; row < rows; ++row)
      store(call.scores + (call.scores_stride * row + key), fold_lanes(ir::Combiner::Sum, sums[row]));
  });
}

void emit_value_mixing(Builder& builder, int rows, int64_t width) {
  const FewQueriesArguments call(builder);
  const Pointer results = builder.pointer_argument(offsetof(FewQueriesCall, sums), DType::F32);
  const int64_t padded = round_up(width, call.lanes);
  const int64_t held = int64_t{(builder.isa().vector_registers - kSpareRegisters) / rows} * call.lanes;
  for (int64_t begin = 0; begin < width; begin += held) {
    const int64_t vectors = std::min(held, padded - begin) / call.lanes;
    std::vector<Variable> sums;
    for (int64_t i = 0; i < rows * vectors; ++i) sums.emplace_back(call.zeros());
    builder.loop(0, call.count, 1, [&](Value key) {
      for (int row = 0; row < rows; ++row) {
        const Value weight = splat(load(call.scores + (call.scores_stride * row + key)), call.lanes);
        for (int64_t vector = 0; vector < vectors; ++vector) {
          const Variable& sum = sums[row * vectors + vector];
          const Value part =
              call.vector_of(call.lines + key * call.line_stride, begin + vector * call.lanes, width);
          sum.set(multiply_add(weight, part, sum.get()));
        }
      }
    });
    for (int64_t i = 0; i < rows * vectors; ++i)
      store(results + (i / vectors * padded + begin + i % vectors * call.lanes), sums[i].get());
  }
}

}  // namespace graphrun::codegen::cpu
