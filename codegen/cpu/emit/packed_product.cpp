// Products over packed weights. Each lane is a column, so no sum is ever taken across lanes.
#include <cmath>
#include <functional>
#include <limits>
#include <vector>

#include "codegen/cpu/emit/dot_products.h"
#include "codegen/cpu/emit/elementwise.h"
#include "codegen/cpu/emit/quantized.h"

namespace graphrun::codegen::cpu {
namespace {

/// How far ahead of their use codes and scales are fetched. In a GEMV they come from memory, across page
/// boundaries at which the processor's own prefetcher stops.
constexpr int64_t kCodePrefetchBytes = 4096;
constexpr int64_t kScalePrefetchBytes = 1024;

/// The weights of one group of a panel.
class PackedGroup {
 public:
  PackedGroup(const PackedTile& tile, Pointer words, Value parameters)
      : tile_(tile), builder_(*words.builder), words_(words), parameters_(parameters) {}

  Value word(int number, int vector) const {
    return load(words_ + (number * tile_.width() + int64_t{vector} * tile_.lanes), tile_.lanes);
  }

  Value scale(int vector) const { return parameter(offsetof(PackedCall, scales), tile_.scales, vector); }

  Value zero(int vector) const {
    if (tile_.zeros) return parameter(offsetof(PackedCall, zeros), *tile_.zeros, vector);
    return splat(builder_.constant(DType::F32, 1 << (tile_.bits - 1)), tile_.lanes);
  }

  /// Weight k of the group, before its scale.
  Value level(int k, int vector) const {
    const Value whole = word(k / tile_.codes_per_word(), vector);
    const int shift = k % tile_.codes_per_word() * tile_.bits;
    if (tile_.has_table) return looked_up(whole, shift);
    // The code is masked where it lies in its half of the word, and the multiply-add moves it down.
    const int place = shift % 16;
    const Value masked = (whole >> (shift - place)) & (((1 << tile_.bits) - 1) << place);
    return fusible_product(cast(bitcast(masked, DType::I32), DType::F32), std::ldexp(1.0F, -place)) -
           zero(vector);
  }

 private:
  Value parameter(size_t array, DType dtype, int vector) const {
    const Pointer start = builder_.pointer_argument(array, dtype) + parameters_;
    return convert(load(start + vector * tile_.lanes, tile_.lanes), DType::F32);
  }

  Value looked_up(Value whole, int shift) const {
    const Pointer table = builder_.pointer_argument(offsetof(PackedCall, zeros), DType::F32);
    const Value code = bitcast(whole >> shift, DType::I32);  // permutations ignore the higher bits
    const int lanes = tile_.lanes;
    if (builder_.isa().has(Feature::Avx512)) return permute_lanes(load(table, lanes), code);
    if (!builder_.isa().has(Feature::Avx2)) return load(table + (code & 15), lanes);
    const auto from = [&](int first) { return permute_lanes(load(table + first, lanes), code); };
    return select(bitcast(whole << (28 - shift), DType::I32) < 0, from(8), from(0));
  }

  const PackedTile& tile_;
  Builder& builder_;
  Pointer words_;
  Value parameters_;  // where the block's start, among the scales and the zero points
};

/// The body also gets the group's number within the call.
void for_each_group(Builder& builder, const PackedTile& tile,
                    const std::function<void(const PackedGroup&, Value)>& body) {
  const Value first = builder.integer_argument(offsetof(PackedCall, first_group));
  const Value per_block = builder.integer_argument(offsetof(PackedCall, groups_per_block));
  const Cursor words(builder.pointer_argument(offsetof(PackedCall, codes), DType::U32));
  const Variable parameters(first / per_block * tile.width());
  const Variable left_in_block(per_block - first % per_block);
  const int64_t group_words = tile.words_per_group() * tile.width();
  builder.loop(0, builder.integer_argument(offsetof(PackedCall, groups)), 1, [&](Value number) {
    for (int64_t byte = 0; byte < group_words * size_of(DType::U32); byte += kCacheLine)
      prefetch(words.get().as(DType::U8) + (kCodePrefetchBytes + byte));
    const Pointer scales =
        builder.pointer_argument(offsetof(PackedCall, scales), tile.scales) + parameters.get();
    for (int64_t byte = 0; byte < tile.width() * size_of(tile.scales); byte += kCacheLine)
      prefetch(scales.as(DType::U8) + (kScalePrefetchBytes + byte));
    body(PackedGroup(tile, words.get(), parameters.get()), number);
    words.advance(group_words);
    const Value ends_block = equal(left_in_block.get(), 1);
    parameters.set(select(ends_block, parameters.get() + tile.width(), parameters.get()));
    left_in_block.set(select(ends_block, per_block, left_in_block.get() - 1));
  });
}

/// Gives the sums over one group, [row][vector], and what each is then multiplied by.
struct GroupSum {
  Value sum;
  Value scale;
};
using GroupProduct =
    std::function<std::vector<GroupSum>(const PackedGroup&, const std::vector<Pointer>& rows)>;

/// `group_bytes` is the length of a group in a row of the left operand.
void emit_group_tiles(Builder& builder, const PackedTile& tile, int64_t group_bytes,
                      const GroupProduct& product) {
  builder.loop(0, builder.integer_argument(offsetof(PackedCall, tiles)), 1, [&](Value number) {
    std::vector<Variable> totals;
    for (int i = 0; i < tile.rows * tile.vectors; ++i)
      totals.emplace_back(splat(builder.constant(DType::F32, 0), tile.lanes));
    const Value left_stride = builder.integer_argument(offsetof(PackedCall, left_stride));
    const Pointer left =
        builder.pointer_argument(offsetof(PackedCall, left), DType::U8) + number * tile.rows * left_stride;
    for_each_group(builder, tile, [&](const PackedGroup& weights, Value group) {
      std::vector<Pointer> rows(tile.rows);
      for (int row = 0; row < tile.rows; ++row)
        rows[row] = left + left_stride * row + opaque(group * group_bytes);
      const std::vector<GroupSum> sums = product(weights, rows);
      for (size_t i = 0; i < totals.size(); ++i)
        totals[i].set(multiply_add(sums[i].sum, sums[i].scale, totals[i].get()));
    });
    const Value stride = builder.integer_argument(offsetof(PackedCall, out_stride));
    Pointer out =
        builder.pointer_argument(offsetof(PackedCall, out), DType::F32) + number * tile.rows * stride;
    for (int row = 0; row < tile.rows; ++row, out = out + stride) {
      for (int vector = 0; vector < tile.vectors; ++vector)
        store(out + vector * tile.lanes, totals[row * tile.vectors + vector].get());
    }
  });
}

std::vector<GroupSum> multiply_floats(const PackedTile& tile, const PackedGroup& weights,
                                      const std::vector<Pointer>& rows) {
  // One row alone has too few sums to hide the latency of a multiply-add, so even and odd k go apart.
  const int chains = tile.rows == 1 ? 2 : 1;
  const int count = tile.rows * tile.vectors;
  std::vector<Value> sums(static_cast<size_t>(chains) * count);
  for (int k = 0; k < tile.group; ++k) {
    std::vector<Value> levels(tile.vectors);
    for (int vector = 0; vector < tile.vectors; ++vector) levels[vector] = weights.level(k, vector);
    for (int i = 0; i < count; ++i) {
      const Value x = load(rows[i / tile.vectors].as(DType::F32) + k);
      Value& sum = sums[k % chains * count + i];
      sum = sum ? multiply_add(levels[i % tile.vectors], x, sum) : levels[i % tile.vectors] * x;
    }
  }
  std::vector<GroupSum> result(count);
  for (int i = 0; i < count; ++i)
    result[i] = {chains == 2 ? sums[i] + sums[count + i] : sums[i], weights.scale(i % tile.vectors)};
  return result;
}

/// Σ (code − zero) x is Σ code x − zero Σ x, which leaves the codes unsigned, as the instructions want.
std::vector<GroupSum> multiply_rounded(const PackedTile& tile, const PackedGroup& weights,
                                       const std::vector<Pointer>& rows) {
  Builder& builder = *rows[0].builder;
  const bool takes_quads = has_byte_dot_product(builder.isa());
  const int count = tile.rows * tile.vectors;
  const Value nothing = splat(builder.constant(DType::I32, 0), tile.lanes);
  std::vector<Value> sums(count, takes_quads ? nothing : reinterpret(nothing, DType::I16));
  for (int quad = 0; quad < tile.group / 4; ++quad) {
    std::vector<Value> codes(tile.vectors);
    for (int vector = 0; vector < tile.vectors; ++vector) {
      codes[vector] = tile.bits == 8 ? weights.word(quad, vector)
                                     : (weights.word(quad / 2, vector) >> (quad % 2 * 4)) & 0x0f0f0f0f;
    }
    for (int i = 0; i < count; ++i) {
      const Value x = splat(load(rows[i / tile.vectors].as(DType::I32) + quad), tile.lanes);
      const Value four = codes[i % tile.vectors];
      sums[i] =
          takes_quads
              ? add_dot_quads(sums[i], bitcast(four, DType::I32), x)
              : pinned(sums[i] + dot_pairs_of_bytes(reinterpret(four, DType::U8), reinterpret(x, DType::I8)));
    }
  }
  std::vector<GroupSum> result(count);
  for (int i = 0; i < count; ++i) {
    const Pointer scale_and_sum = (rows[i / tile.vectors] + tile.group).as(DType::F32);
    const Value whole =
        takes_quads ? sums[i] : dot_pairs_of_words(sums[i], splat(sums[i].like(1), sums[i].lanes));
    result[i] = {
        cast(whole, DType::F32) - fusible_product(weights.zero(i % tile.vectors), load(scale_and_sum + 1)),
        weights.scale(i % tile.vectors) * load(scale_and_sum)};
  }
  return result;
}

}  // namespace

void emit_packed_tile(Builder& builder, const PackedTile& tile) {
  emit_group_tiles(builder, tile, tile.group * size_of(DType::F32), std::bind_front(multiply_floats, tile));
}

void emit_rounded_tile(Builder& builder, const PackedTile& tile) {
  emit_group_tiles(builder, tile, tile.rounded_group_bytes(), std::bind_front(multiply_rounded, tile));
}

void emit_panel_decoder(Builder& builder, const PackedTile& tile) {
  const Cursor out(builder.pointer_argument(offsetof(PackedCall, out), DType::F32));
  for_each_group(builder, tile, [&](const PackedGroup& weights, Value /*number*/) {
    for (int vector = 0; vector < tile.vectors; ++vector) {
      const Value scale = weights.scale(vector);
      for (int first = 0; first < tile.group; first += tile.codes_per_word()) {
        // All of a word before any store, after which it would be loaded again.
        std::vector<Value> decoded(tile.codes_per_word());
        for (int i = 0; i < tile.codes_per_word(); ++i) decoded[i] = weights.level(first + i, vector) * scale;
        for (int i = 0; i < tile.codes_per_word(); ++i)
          store(out.get() + ((first + i) * tile.width() + int64_t{vector} * tile.lanes), decoded[i]);
      }
    }
    out.advance(tile.group * tile.width());
  });
}

void emit_rounding(Builder& builder, const PackedTile& tile, DType dtype) {
  constexpr int kLargestCode = 127;
  // The low halves of a word's bytes hold the even k, and the high halves the odd k.
  std::vector<int> order(tile.group);
  for (int i = 0; i < tile.group; ++i) order[i] = tile.bits == 8 ? i : i / 8 * 8 + i % 4 * 2 + i % 8 / 4;

  const Pointer x = builder.pointer_argument(offsetof(RoundingCall, x), dtype);
  const Pointer rounded = builder.pointer_argument(offsetof(RoundingCall, rounded), DType::I8);
  builder.loop(0, builder.integer_argument(offsetof(RoundingCall, groups)), 1, [&](Value group) {
    const Value values = convert(load(x + group * tile.group, tile.group), DType::F32);
    // Magnitudes are ordered like their bits, with NaN last. It, or an infinity, spreads through the scale.
    const Value largest = fold_lanes(ir::Combiner::Max, bitcast(values, DType::I32) & 0x7fffffff);
    const Value scale = bitcast(largest, DType::F32) / kLargestCode;
    const Value is_usable =
        (scale >= std::numeric_limits<float>::min()) & (scale <= std::numeric_limits<float>::max());
    const Value steps = select(is_usable, values * (scale.like(1) / scale), 0);
    const Value codes = cast(intrinsic("llvm.nearbyint", steps), DType::I32);
    const Value bytes = cast(codes, DType::I8);
    const Pointer out = rounded + group * tile.rounded_group_bytes();
    store(out, pick_lanes(bytes, bytes, order));
    store((out + tile.group).as(DType::F32), scale);
    store((out + tile.group).as(DType::F32) + 1, cast(fold_lanes(ir::Combiner::Sum, codes), DType::F32));
  });
}

void add_fields(Key& key, const PackedTile& tile) {
  const auto& [rows, vectors, lanes, bits, group, has_table, scales, zeros] = tile;
  key.add(rows, vectors, lanes, bits, group, has_table, scales, zeros);
}

}  // namespace graphrun::codegen::cpu
