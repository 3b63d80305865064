#include "ir/legs.h"

#include <algorithm>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <unordered_map>
#include <utility>
#include <vector>

namespace graphrun::ir {
namespace {

class LegCutter {
 public:
  LegCutter(Builder& source, const TracedLoops& loops) : source_(source), loops_(loops) {}

  void run(const Values& inputs, const Values& results, Stage& stage) {
    for (size_t i = 0; i < inputs.size(); ++i) note_place(inputs[i], {std::nullopt, i});
    find_needed(results);
    for (const TracedLoop& loop : loops_) add_loop(loop);

    Draft last;
    for (size_t i = 0; i < inputs.size(); ++i) declare(last, inputs[i], {std::nullopt, i});
    std::vector<Id> roots = take_checks([](Id) { return true; });
    for (const Value result : results) roots.push_back(result.id);
    for (const Id id : find_unplaced(roots)) copy(last, id);
    for (const Value result : results) last.results.push_back(operand(last, result.id));

    for (Draft& draft : drafts_)
      stage.legs.push_back({draft.builder.finish(draft.results), draft.operands, draft.repetition});
    stage.function = last.builder.finish(last.results);
    stage.from_legs.assign(last.operands.begin() + std::ssize(inputs), last.operands.end());
    find_expiries(stage);
  }

 private:
  /// A leg that is being built. Later ones add to its results.
  struct Draft {
    Builder builder;
    std::unordered_map<Id, Value> values;
    std::vector<Place> operands;
    Values results;
    std::optional<Leg::Repetition> repetition;
  };

  Value value(Id id) const { return {&source_, id}; }

  void find_needed(const Values& results) {
    for (Id id = 0; id < source_.instruction_count(); ++id) {
      if (category(source_[id].primitive) == Category::Effect) checks_.push_back(id);
    }
    std::vector<Id> pending = checks_;
    for (const Value result : results) pending.push_back(result.id);
    const Dataflow dataflow(source_, loops_);
    is_needed_.resize(source_.instruction_count());
    while (!pending.empty()) {
      const Id id = pending.back();
      pending.pop_back();
      if (is_needed_[id]) continue;
      is_needed_[id] = true;
      pending.insert(pending.end(), dataflow.sources_of(id).begin(), dataflow.sources_of(id).end());
    }
  }

  /// An empty one is a constant.
  bool is_needed_parameter(Value x) const { return x.is(Primitive::Parameter) && is_needed_[x.id]; }

  template <class Predicate>
  std::vector<Id> take_checks(Predicate is_taken) {
    const auto taken = std::ranges::stable_partition(checks_, [&](Id id) { return !is_taken(id); });
    std::vector<Id> ids(taken.begin(), taken.end());
    checks_.erase(taken.begin(), taken.end());
    return ids;
  }

  /// What costs nothing to have again: constants, which kernels may then pack, and views that keep the order.
  bool is_free(Id id) const {
    const Value x = value(id);
    return source_.is_constant(x) || x.definition().constant || x.is(Primitive::Size) ||
           x.is(Primitive::Broadcast) || x.is(Primitive::Reshape);
  }

  /// Such a view is better made again than stored, unless each turn of a loop would.
  bool is_view_of_stored(Id id) const {
    Value x = value(id);
    while (x.is(Primitive::Transpose) || x.is(Primitive::Slice) || x.is(Primitive::Reshape)) x = x.operand(0);
    return x.id != id && places_.contains(x.id);
  }

  /// Its bytes are less to store, and a product may then take them as they are.
  bool is_dequantized(Id id) const {
    Value x = value(id);
    if (x.is(Primitive::Mul) && x.operand(1).is(Primitive::Broadcast)) x = x.operand(0);
    if (x.is(Primitive::Sub) && x.operand(1).is(Primitive::Broadcast)) x = x.operand(0);
    return x.is(Primitive::Convert) && is_float(x.dtype()) &&
           (x.operand(0).dtype() == DType::U8 || x.operand(0).dtype() == DType::I8);
  }

  /// In order, the roots and what they follow from, down to the first values that `is_included` refuses.
  template <class Predicate>
  std::set<Id> find_ancestors(std::vector<Id> pending, Predicate is_included) const {
    std::set<Id> found;
    while (!pending.empty()) {
      const Id id = pending.back();
      pending.pop_back();
      if (is_included(id) && found.insert(id).second)
        pending.insert(pending.end(), source_[id].operands.begin(), source_[id].operands.end());
    }
    return found;
  }

  /// What a function must compute to have the roots, since no earlier one can give it.
  std::set<Id> find_unplaced(std::vector<Id> roots) const {
    return find_ancestors(std::move(roots), [&](Id id) {
      return is_free(id) ||
             (!places_.contains(id) && (!homes_.contains(id) || is_view_of_stored(id) || is_dequantized(id)));
    });
  }

  void note_place(Value x, Place place) {
    if (x.is(Primitive::Parameter)) places_[x.id] = place;
  }

  /// A reshape lies where its operand does.
  Id stored_as(Id id) const {
    while (value(id).is(Primitive::Reshape)) id = value(id).operand(0).id;
    return id;
  }

  /// The leg that computed it stores it from now on.
  Place place_of(Id id) {
    if (!places_.contains(id)) {
      Draft& home = drafts_[homes_.at(id)];
      places_[id] = {homes_.at(id), home.results.size()};
      home.results.push_back(home.values.at(id));
    }
    return places_.at(id);
  }

  static Value declare(Draft& draft, Value x, Place place) {
    draft.operands.push_back(place);
    draft.builder.set_origin(x.definition().origin);
    return draft.values[x.id] = draft.builder.parameter(x.dtype(), x.dims());
  }

  Value operand(Draft& draft, Id id) {
    const auto found = draft.values.find(id);
    return found != draft.values.end() ? found->second : declare(draft, value(id), place_of(id));
  }

  void copy(Draft& draft, Id id) {
    Values operands;
    for (const Id source : source_[id].operands) operands.push_back(operand(draft, source));
    draft.values[id] = draft.builder.copy(source_[id], operands);
  }

  /// Adds a leg for those of the values, and of the checks before `end`, that no earlier leg has computed.
  void prepare(std::vector<Id> wanted, Id end) {
    std::erase_if(wanted, [&](Id id) { return places_.contains(id) || homes_.contains(id); });
    if (wanted.empty()) return;
    for (const Id check : take_checks([&](Id id) { return id < end; })) wanted.push_back(check);
    Draft& draft = drafts_.emplace_back();
    for (const Id id : find_unplaced(wanted)) {
      copy(draft, id);
      homes_.emplace(id, drafts_.size() - 1);
    }
  }

  void add_loop(const TracedLoop& loop) {
    std::vector<TracedLoop::Series> series = loop.series();
    std::vector<TracedLoop::State> state = loop.state();
    std::vector<TracedLoop::Output> outputs = loop.outputs();
    std::erase_if(series, [&](const auto& each) { return !is_needed_parameter(each.part); });
    std::erase_if(state, [&](const auto& each) { return !is_needed_parameter(each.current); });
    std::erase_if(outputs, [&](const auto& each) { return !is_needed_parameter(each.stacked); });

    std::vector<Id> roots = take_checks([&](Id id) { return loop.varies(id); });
    for (const TracedLoop::State& each : state) roots.push_back(each.next.id);
    for (const TracedLoop::Output& each : outputs) roots.push_back(each.part.id);
    if (roots.empty()) return;
    const auto is_inside = [&](Id id) { return loop.varies(id) || is_free(id); };
    const std::set<Id> inside = find_ancestors(roots, is_inside);

    std::vector<Id> read = roots;
    for (const Id id : inside)
      read.insert(read.end(), source_[id].operands.begin(), source_[id].operands.end());
    std::erase_if(read, is_inside);
    for (const TracedLoop::Series& each : series) read.push_back(stored_as(each.whole.id));
    for (const TracedLoop::State& each : state) read.push_back(stored_as(each.initial.id));
    prepare(read, loop.end());

    const size_t leg = drafts_.size();
    Draft& body = drafts_.emplace_back();
    Dims part_bytes;
    for (const auto& [whole, part] : series) {
      declare(body, part, place_of(stored_as(whole.id)));
      part_bytes.push_back(part.count() * size_of(part.dtype()));
    }
    body.repetition = {loop.turns(), part_bytes, state.size(), loop.is_backward()};
    for (const TracedLoop::State& each : state)
      declare(body, each.current, place_of(stored_as(each.initial.id)));
    for (const Id id : inside) {
      if (!value(id).is(Primitive::Parameter)) copy(body, id);
    }
    const auto give = [&](Value of_turn, Value of_loop) {
      note_place(of_loop, {leg, body.results.size()});
      body.results.push_back(operand(body, of_turn.id));
    };
    for (const TracedLoop::State& each : state) give(each.next, each.last);
    for (const auto& [part, stacked] : outputs) give(part, stacked);
  }

  static void find_expiries(Stage& stage) {
    std::map<Place, size_t> last_legs;
    for (size_t leg = 0; leg < stage.legs.size(); ++leg) {
      for (size_t i = 0; i < stage.legs[leg].function.results.size(); ++i) last_legs[{leg, i}] = leg;
      for (const Place& place : stage.legs[leg].operands) last_legs[place] = leg;
    }
    for (const Place& place : stage.from_legs) last_legs.erase(place);
    for (const auto& [place, leg] : last_legs) {
      if (place.leg) stage.legs[leg].expiring.push_back(place);
    }
  }

  Builder& source_;
  const TracedLoops& loops_;
  std::vector<bool> is_needed_;
  std::vector<Id> checks_;  // that no function has yet
  std::deque<Draft> drafts_;
  std::unordered_map<Id, size_t> homes_;  // the first leg that computed a value
  std::unordered_map<Id, Place> places_;
};

}  // namespace

void cut_into_legs(Builder& builder, const TracedLoops& loops, const Values& inputs, const Values& results,
                   Stage& stage) {
  if (loops.empty()) {
    stage.function = builder.finish(results);
  } else {
    LegCutter(builder, loops).run(inputs, results, stage);
  }
}

}  // namespace graphrun::ir
