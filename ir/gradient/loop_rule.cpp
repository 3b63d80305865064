// The gradient of a loop is a loop. Its state is the gradient of the forward state, its series are the
// gradients of the outputs and what the forward turns saved, and its outputs are the gradients of the series.
//
//   for t:          h = tanh(x[t] + h·W);  stack h
//   for t, back:    g = (dh + dy[t]) (1 - h[t]²);  dh = g·Wᵀ;  stack g as dx
//   then:           dW = (h before each turn)ᵀ · dx, as one product
#include "ir/gradient/loop_rule.h"

#include <algorithm>
#include <unordered_map>
#include <utility>
#include <vector>

#include "ir/gradient/rules.h"
#include "ir/math.h"
#include "ir/movement.h"

namespace graphrun::ir {
namespace {

/// Up to this cost in additions, computing an element again is quicker than storing and loading it.
constexpr int kMostRecomputedCost = 4;

bool is_worth_saving(Value x) {
  const PrimitiveInfo& primitive = info(x.definition().primitive);
  return (primitive.category != Category::Elementwise && primitive.category != Category::Movement) ||
         primitive.cost > kMostRecomputedCost;
}

/// [turns, batch..., rows, columns] as [batch..., turns * rows, columns].
Value turns_as_rows(Value stacked) {
  Dims dims = stacked.dims().from(1);
  dims.end()[-2] = stacked.extent(0) * dims.end()[-2];
  return reshape(move_axis(stacked, 0, -3), dims);
}

class BackwardLoop {
 public:
  BackwardLoop(TracedLoop& forward, ReverseSweep& around, Builder& builder)
      : forward_(forward),
        around_(around),
        builder_(builder),
        turn_(around.fresh()),
        backward_(builder, forward.turns(), !forward.is_backward()) {}

  /// Takes the gradients of the forward loop's results. False if there are none.
  bool seed() {
    bool has_some = false;
    for (const auto& [part, stacked] : forward_.outputs()) {
      const Value g = around_.take(stacked);
      if (g) turn_.add(part, backward_.read(g));
      has_some = has_some || g;
    }
    for (const TracedLoop::State& state : forward_.state()) {
      if (!around_.is_active(state.current)) continue;
      const Value g = around_.take(state.last);
      turn_.add(state.next, backward_.carry(g ? g : builder_.full_like(state.last, 0)));
      carried_for_.push_back(state.initial);
      has_some = has_some || g;
    }
    return has_some;
  }

  TracedLoop finish() {
    sweep_turn();
    replay_forward_values();
    backward_.close(next_);
    for (size_t i = 0; i < carried_for_.size(); ++i)
      around_.add(carried_for_[i], convert(backward_.state()[i].last, carried_for_[i].dtype()));
    for (const auto& [whole, g] : of_series_) around_.add(whole, backward_.stacked(g));
    for (const auto& [weights, left, g] : products_)
      around_.add_product(weights, turns_as_rows(history(left)), turns_as_rows(backward_.stacked(g)));
    for (const auto& [y, g] : gathers_) {
      const int64_t axis = y.settings().axes[0];
      const Value all_turns = gather(y.operand(0), history(y.operand(1)), axis);
      around_.add(y.operand(0), movement_gradient(all_turns, 0, move_axis(backward_.stacked(g), 0, axis)));
    }
    return std::move(backward_);
  }

 private:
  struct Product {
    Value weights;
    Value left;
    Value gradient;
  };

  struct WithGradient {
    Value value;
    Value gradient;
  };

  /// Builds one backward turn, which still reads the values of the forward one. What is the same in all turns
  /// gets the sum of their gradients. Where one turn's would cost as much as that whole value, as for a
  /// matmul's weights or a gather's table, it is left for a single product or scatter after the loop.
  void sweep_turn() {
    for (Id id = forward_.end() - 1; id >= forward_.begin(); --id) {
      const Value y{&builder_, id};
      if (!forward_.varies(id)) continue;
      if (!y.is(Primitive::Gather) || forward_.varies(y.operand(0).id)) {
        turn_.pass_back(y);
      } else if (const Value g = turn_.take(y)) {
        gathers_.push_back({y, g});
      }
    }
    for (const TracedLoop::State& state : forward_.state()) {
      if (!around_.is_active(state.current)) continue;
      const Value g = turn_.take(state.current);
      next_.push_back(g ? g : builder_.full_like(state.current, 0));
    }
    for (const auto& [whole, part] : forward_.series()) {
      if (const Value g = turn_.take(part)) of_series_.push_back({whole, g});
    }
    for (auto& [id, sum] : turn_.take_rest()) {
      const Value invariant{&builder_, id};
      for (const auto& [left, g] : sum.take_products()) products_.push_back({invariant, left, g});
      if (sum.is_empty()) continue;
      const Value g = widen(sum.total(invariant));
      next_.push_back(backward_.carry(builder_.full_like(g, 0)) + g);
      carried_for_.push_back(invariant);
    }
  }

  /// A value of the forward body in each of its turns.
  Value history(Value x) {
    for (const auto& [whole, part] : forward_.series()) {
      if (x == part) return whole;
    }
    const auto state = std::ranges::find(forward_.state(), x, &TracedLoop::State::current);
    if (state == forward_.state().end()) return forward_.stacked(x);
    // The next state is often stacked already, as a recurrent layer's output.
    const Value first = expand_dims(state->initial, {0});
    const Value others =
        slice_axis(forward_.stacked(state->next), 0, forward_.is_backward() ? 1 : 0, forward_.turns() - 1);
    return forward_.is_backward() ? concat({others, first}, 0) : concat({first, others}, 0);
  }

  /// Builds the backward turn again, with each forward value read from its history or computed from others.
  void replay_forward_values() {
    std::vector<Value*> results;
    for (Value& next : next_) results.push_back(&next);
    for (WithGradient& series : of_series_) results.push_back(&series.gradient);
    for (Product& product : products_) results.push_back(&product.gradient);
    for (WithGradient& gathered : gathers_) results.push_back(&gathered.gradient);

    const auto is_saved = [&](Id id) { return forward_.varies(id) && is_worth_saving({&builder_, id}); };
    std::vector<bool> is_read(builder_.instruction_count());
    for (const Value* result : results) is_read[result->id] = true;
    std::vector<Id> order;
    for (Id id = builder_.instruction_count() - 1; id >= forward_.begin(); --id) {
      if (!is_read[id]) continue;
      order.push_back(id);
      if (is_saved(id)) continue;
      for (const Id operand : builder_[id].operands) is_read[operand] = true;
    }
    std::ranges::reverse(order);

    std::unordered_map<Id, Value> replays;
    const auto replay_of = [&](Id id) {
      return replays.contains(id) ? replays.at(id) : Value{&builder_, id};
    };
    for (const Id id : order) {
      const Instruction& instruction = builder_[id];
      if (is_saved(id)) {
        replays[id] = backward_.read(history({&builder_, id}));
      } else if (std::ranges::any_of(instruction.operands,
                                     [&](Id operand) { return replays.contains(operand); })) {
        Values operands;
        for (const Id operand : instruction.operands) operands.push_back(replay_of(operand));
        replays[id] = builder_.copy(instruction, operands);
      }
    }
    for (Value* result : results) *result = replay_of(result->id);
  }

  TracedLoop& forward_;
  ReverseSweep& around_;
  Builder& builder_;
  ReverseSweep turn_;
  TracedLoop backward_;

  // For each backward state: the value outside whose gradient it ends as, and what a turn makes of it.
  Values carried_for_;
  Values next_;

  // Gradients of one turn that are stacked.
  std::vector<WithGradient> of_series_;
  std::vector<Product> products_;
  std::vector<WithGradient> gathers_;
};

}  // namespace

void pass_back_through(TracedLoop& forward, ReverseSweep& around, TracedLoops& loops) {
  BackwardLoop backward(forward, around, forward.builder());
  if (backward.seed()) loops.push_back(backward.finish());
}

}  // namespace graphrun::ir
