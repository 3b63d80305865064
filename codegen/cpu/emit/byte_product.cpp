#include <vector>

#include "codegen/cpu/emit/dot_products.h"
#include "codegen/cpu/emit/elementwise.h"
#include "codegen/cpu/emit/quantized.h"

namespace graphrun::codegen::cpu {
namespace {

/// As add_dot_quads, by the instructions that there are.
Value add_byte_products(Value sums, Value left, Value right) {
  if (has_byte_dot_product(sums.builder->isa())) return add_dot_quads(sums, left, right);
  const Value pairs = dot_pairs_of_bytes(reinterpret(left, DType::U8), reinterpret(right, DType::I8));
  return sums + dot_pairs_of_words(pairs, splat(pairs.like(1), pairs.lanes));
}

/// Without VNNI every vector unit is busy, and a Zen 3 broadcasts a float from memory more cheaply.
Value repeat_word(Value codes, int lanes) {
  if (has_byte_dot_product(codes.builder->isa())) return splat(reinterpret(codes, DType::I32), lanes);
  return reinterpret(pinned(splat(reinterpret(codes, DType::F32), lanes)), DType::I32);
}

/// Adds one step of k: 32 bits of each row, by a line of the panel.
void accumulate_bytes(const ByteTile& tile, const std::vector<Variable>& sums,
                      const std::vector<Pointer>& rows, Value k, Pointer line) {
  const bool takes_quads = tile.depth_per_step == 4;
  const int count = tile.lanes * tile.depth_per_step;
  std::vector<Value> right(tile.vectors);
  for (int vector = 0; vector < tile.vectors; ++vector) {
    const Value codes = load(line + vector * count, count);
    right[vector] = takes_quads ? reinterpret(codes, DType::I32) : convert(codes, DType::I16);
  }
  for (int row = 0; row < tile.rows; ++row) {
    const Value left = repeat_word(load(rows[row] + k, tile.depth_per_step), tile.lanes);
    for (int vector = 0; vector < tile.vectors; ++vector) {
      const Variable& sum = sums[row * tile.vectors + vector];
      sum.set(takes_quads ? add_byte_products(sum.get(), left, right[vector])
                          : sum.get() + dot_pairs_of_words(reinterpret(left, DType::I16), right[vector]));
    }
  }
}

}  // namespace

void emit_byte_tile(Builder& builder, const ByteTile& tile) {
  const auto integer = [&](size_t offset) { return builder.integer_argument(offset); };
  const auto integers = [&](size_t offset) { return builder.pointer_argument(offset, DType::I64); };
  const Cursor upcoming(builder.pointer_argument(offsetof(ByteTileCall, prefetch), DType::U8));

  builder.loop(0, integer(offsetof(ByteTileCall, tiles)), 1, [&](Value number) {
    std::vector<Variable> sums;
    for (int i = 0; i < tile.rows * tile.vectors; ++i)
      sums.emplace_back(splat(builder.constant(DType::I32, 0), tile.lanes));
    const Pointer left = builder.pointer_argument(offsetof(ByteTileCall, left), tile.left_dtype());
    const Pointer offsets = integers(offsetof(ByteTileCall, row_offsets)) + number * tile.rows;
    std::vector<Pointer> rows(tile.rows);
    for (int row = 0; row < tile.rows; ++row) rows[row] = left + load(offsets + row);

    const Cursor line(builder.pointer_argument(offsetof(ByteTileCall, panel), tile.right_dtype));
    builder.loop(0, integer(offsetof(ByteTileCall, runs)), 1, [&](Value run) {
      const Variable k(load(integers(offsetof(ByteTileCall, run_offsets)) + run));
      const Value end = k.get() + integer(offsetof(ByteTileCall, steps)) * tile.depth_per_step;
      const Value prefetch_step = integer(offsetof(ByteTileCall, prefetch_step));
      // One step in each turn: given more, LLVM reorders the integer additions and runs out of registers.
      builder.loop_while([&] { return k.get() < end; },
                         [&] {
                           prefetch(upcoming.get());
                           upcoming.advance(prefetch_step);
                           accumulate_bytes(tile, sums, rows, k.get(), line.get());
                           line.advance(tile.width() * tile.depth_per_step);
                           k.set(opaque(k.get() + tile.depth_per_step));
                         });
    });

    const Value stride = integer(offsetof(ByteTileCall, sums_stride));
    Pointer out =
        builder.pointer_argument(offsetof(ByteTileCall, sums), DType::I32) + number * tile.rows * stride;
    for (int row = 0; row < tile.rows; ++row, out = out + stride) {
      for (int vector = 0; vector < tile.vectors; ++vector)
        store(out + vector * tile.lanes, sums[row * tile.vectors + vector].get());
    }
  });
}

void emit_widening(Builder& builder, DType from, DType to) {
  const auto lanes = static_cast<int>(builder.isa().vector_bytes / size_of(to));
  const Pointer source = builder.pointer_argument(offsetof(WideningCall, from), from);
  const Pointer target = builder.pointer_argument(offsetof(WideningCall, to), to);
  const Value count = builder.integer_argument(offsetof(WideningCall, count));
  const Value in_vectors = count - count % lanes;
  builder.loop(0, in_vectors, lanes,
               [&](Value i) { store(target + i, convert(load(source + i, lanes), to)); });
  builder.loop(in_vectors, count, 1, [&](Value i) { store(target + i, convert(load(source + i), to)); });
}

void add_fields(Key& key, const ByteTile& tile) {
  const auto& [rows, vectors, lanes, depth_per_step, right_dtype] = tile;
  key.add(rows, vectors, lanes, depth_per_step, right_dtype);
}

}  // namespace graphrun::codegen::cpu
