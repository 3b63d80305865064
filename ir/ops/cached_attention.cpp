// Causal attention whose cache is told where each sequence ends, so that sequences may differ in length and
// the cache may have room to spare. Where neither is so, the new keys are simply joined to the past, and a
// cache that is state grows in place.
#include "ir/ops/op.h"
#include "ir/ops/registry.h"

namespace graphrun::ir {
namespace {

struct CacheSizes {
  Value last;  // the position of each sequence's last step
  Dim batch;
  Dim steps;
  Dim total;  // the length of the longest sequence

  /// A first call starts all sequences at 0, and the short ones are padded at their ends.
  bool is_first_call() const { return guard_equal(steps, total); }

  /// i64 [batch, 1]
  Value starts() const {
    if (is_first_call()) return last.builder->full(DType::I64, {batch, 1}, 0);
    return reshape(convert(last, DType::I64), {batch, 1}) + (1 - steps);
  }
};

CacheSizes cache_sizes(const OpContext& c, size_t last) {
  const Value q = c.input(0);
  if (q.rank() != 4) fail_argument("{} is not [batch, heads, time, width]", q.type());
  return {c.input(last), q.extent(0), q.extent(2), c.known_size(c.input(last + 1))};
}

/// Only a batch of one is asked where it ends: for more, each pattern of answers would need a plan.
bool only_appends(const OpContext& c, const CacheSizes& sizes, const Dim& past) {
  if (!guard_equal(past + sizes.steps, sizes.total)) return false;
  return sizes.is_first_call() ||
         (sizes.batch == 1 && guard_equal(c.known_size(sizes.last) + 1, sizes.total));
}

/// The past of each sequence up to its start, then its new steps, and then zeros.
Value written_at_starts(Value past, Value fresh, const CacheSizes& sizes, const Dim& length) {
  Builder& builder = *fresh.builder;
  const Value step = builder.iota(length) - sizes.starts();
  const Value row =
      expand_dims(builder.iota(sizes.batch), {1}) * sizes.steps + clamp(step, 0, sizes.steps - 1);
  const Value rows =
      reshape(swap_axes(fresh, 1, 2), {sizes.batch * sizes.steps, fresh.extent(1), fresh.extent(3)});
  const Value place = expand_dims(step, {1, 3});
  const Value written = select(less(place, sizes.steps), swap_axes(gather(rows, row, 0), 1, 2), 0);
  if (!past) return written;
  const Value kept = pad_axes(past, {2}, {0}, {length - past.extent(2)}, builder.scalar(past.dtype(), 0));
  return select(less(place, 0), kept, written);
}

Outputs lower_cached_attention(OpContext& c) {
  enum : uint8_t { kQueries, kKeys, kValues, kLast, kTotal, kMask, kPastKeys, kPastValues };
  const CacheSizes sizes = cache_sizes(c, kLast);
  if (c.input(kKeys).rank() != 4 || c.input(kValues).rank() != 4 ||
      c.has_input(kPastKeys) != c.has_input(kPastValues))
    fail_argument("it needs keys and values of four axes, and a past of both or of neither");
  const Dim past = c.has_input(kPastKeys) ? c.input(kPastKeys).extent(2) : 0;

  // An empty past may have any width, as it has when it starts as state and the model does not declare one.
  const auto past_of = [&](size_t input) { return past == 0 ? Value{} : c.input(input); };

  const Value mask = c.has_input(kMask) ? c.input(kMask) : Value{};
  Values inputs{c.input(kQueries), c.input(kKeys), c.input(kValues), mask, {}, {}, {}};
  if (only_appends(c, sizes, past)) {
    inputs[4] = past_of(kPastKeys);
    inputs[5] = past_of(kPastValues);
  } else {
    const Dim length = guard_max(past, sizes.total);
    const Value ends = sizes.starts() + sizes.steps;
    check(less_equal(0, sizes.starts()) & less_equal(sizes.starts(), past) & less_equal(ends, length),
          "a sequence's length does not fit its cache");
    inputs[1] = written_at_starts(past_of(kPastKeys), c.input(kKeys), sizes, length);
    inputs[2] = written_at_starts(past_of(kPastValues), c.input(kValues), sizes, length);
    inputs[6] = flatten(ends);
  }
  Node node{.op = "attention", .attributes = c.attributes};
  node.attributes.set({"after", 0});
  OpContext inner = c.nested(node, inputs);
  const Outputs all = find_op(node.op)->lower(inner);
  return Values{all[0], all[1], all[2]};
}

Outputs lower_cache_positions(OpContext& c) {
  const CacheSizes sizes = cache_sizes(c, 1);
  return sizes.starts() + c.builder.iota(sizes.steps);
}

constexpr OpDefinition kCachedAttentionOps[] = {
    {"cached_attention", "q k v last total mask? past_k? past_v?", "scale softcap=0 before",
     "Causal `attention` on [batch, heads, time, width], for sequences that end at the positions `last`; "
     "`total` is the longest length. The past may be longer than that. If `total` is the time of q, all "
     "start "
     "at 0. Also gives the keys and values, with the new ones written in",
     lower_cached_attention},
    {"cache_positions", "q last total", "", "The i64 [batch, time] at which `cached_attention` writes",
     lower_cache_positions},
};

}  // namespace

OpFamily cached_attention_ops() { return {"Attention with a cache", kCachedAttentionOps}; }

}  // namespace graphrun::ir
