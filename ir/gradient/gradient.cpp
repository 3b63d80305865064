#include "ir/gradient/gradient.h"

#include <algorithm>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/error.h"
#include "ir/gradient/loop_rule.h"
#include "ir/gradient/sweep.h"

namespace graphrun::ir {
namespace {

constexpr int64_t kStopIndex = -1;

Value marked(Value x, int64_t index) { return x.builder->add({Primitive::Mark, {}, {.index = index}}, {x}); }

/// Whether each value changes with a target.
std::vector<bool> find_active(Builder& builder, const Values& targets, const TracedLoops& loops) {
  const Dataflow dataflow(builder, loops);
  std::vector<bool> is_active(builder.instruction_count());
  for (const Value target : targets) is_active[target.id] = target.count() != 0;
  // A loop's state may turn active through its next value, which comes later.
  for (bool has_changed = true; has_changed;) {
    has_changed = false;
    for (Id id = 0; id < builder.instruction_count(); ++id) {
      const Value x{&builder, id};
      if (is_active[id] || !is_float(x.dtype()) || (x.is(Primitive::Mark) && !is_watched(x))) continue;
      is_active[id] =
          std::ranges::any_of(dataflow.sources_of(id), [&](Id source) { return is_active[source]; });
      has_changed = has_changed || (is_active[id] && !loops.empty());
    }
  }
  return is_active;
}

}  // namespace

Value watch(Value x, int64_t id) {
  if (id < 0) fail_argument("the id {} is negative", id);
  return marked(x, id);
}

bool is_watched(Value x) { return x.is(Primitive::Mark) && x.settings().index != kStopIndex; }

Value stop_gradient(Value x) { return marked(x, kStopIndex); }

Values gradients(Value y, const Values& targets, TracedLoops& loops) {
  Builder& builder = *y.builder;
  const std::string origin = builder.origin();
  const std::vector<bool> is_active = find_active(builder, targets, loops);
  ReverseSweep sweep(is_active);
  std::unordered_map<Id, Value> totals;
  size_t loops_left = loops.size();
  sweep.add(y, builder.full_like(y, 1));
  for (Id id = y.id; id >= 0; --id) {
    for (; loops_left > 0 && loops[loops_left - 1].end() > id; --loops_left)
      pass_back_through(loops[loops_left - 1], sweep, loops);
    const Value x{&builder, id};
    if (const Value g = sweep.pass_back(x); g && is_watched(x)) totals[id] = g;
  }
  builder.set_origin(origin);
  Values results;
  for (const Value target : targets)
    results.push_back(totals.contains(target.id) ? totals.at(target.id) : builder.full_like(target, 0));
  return results;
}

}  // namespace graphrun::ir
