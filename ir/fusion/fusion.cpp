#include "ir/fusion/fusion.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <utility>

#include "graph/error.h"
#include "graph/log.h"
#include "graph/run_control.h"
#include "ir/fusion/seeds.h"

namespace graphrun::ir {
namespace {

constexpr size_t kMostMembers = 256;
constexpr size_t kMostBuffers = 48;

/// Past this many groups, a search for a cycle gives up and assumes one.
constexpr size_t kLongestCycleSearch = 256;

std::vector<Id> union_of(const std::vector<Id>& a, const std::vector<Id>& b) {
  std::vector<Id> both;
  std::set_union(a.begin(), a.end(), b.begin(), b.end(), std::back_inserter(both));
  return both;
}

/// Lets each group in turn absorb its producers, those that save the most bytes first.
class Merger {
 public:
  Merger(const Function& function, const FusionRules& rules)
      : function_(function),
        rules_(rules),
        groups_(seed_groups(function, rules)),
        writers_(function.size()),
        readers_(function.size()),
        results_(function.results.begin(), function.results.end()) {
    for (size_t group = 0; group < groups_.size(); ++group) link(group);
  }

  std::vector<Group> run() {
    for (size_t group = 0; rules_.enabled && group < groups_.size(); ++group) {
      check_cancelled();
      std::set<size_t> tried;
      while (const std::optional<size_t> producer = best_producer(group, tried)) try_merge(*producer, group);
    }
    return in_running_order();
  }

 private:
  /// The stored values that a group reads, other than one-element constants, which become literals.
  std::vector<Id> inputs_of(const Group& group) const {
    std::vector<Id> inputs;
    for (const Id member : group.members) {
      for (const Id operand : function_[member].operands) {
        const bool is_literal = function_[operand].constant && typical_size(function_[operand]) == 1;
        if (!is_literal && !std::ranges::binary_search(group.members, operand)) inputs.push_back(operand);
      }
    }
    std::ranges::sort(inputs);
    inputs.erase(std::ranges::unique(inputs).begin(), inputs.end());
    return inputs;
  }

  void link(size_t group) {
    for (const Id input : inputs_of(groups_[group])) readers_[input].insert(group);
    for (const Group::Output& output : groups_[group].outputs) writers_[output.buffer].insert(group);
  }

  void unlink(size_t group) {
    for (const Id input : inputs_of(groups_[group])) readers_[input].erase(group);
    for (const Group::Output& output : groups_[group].outputs) writers_[output.buffer].erase(group);
  }

  std::optional<size_t> best_producer(size_t consumer, std::set<size_t>& tried) const {
    std::optional<size_t> best;
    int64_t most_bytes = 0;
    for (const Id input : inputs_of(groups_[consumer])) {
      if (writers_[input].empty() || is_written_in_pieces(function_[input])) continue;
      const size_t producer = *writers_[input].begin();
      const int64_t bytes = typical_size(function_[input]) * size_of(function_[input].type.dtype);
      if (tried.contains(producer) || bytes < most_bytes) continue;
      most_bytes = bytes;
      best = producer;
    }
    if (best) tried.insert(*best);
    return best;
  }

  /// Whether the consumer also waits for the producer by way of something that cannot be in their kernel.
  /// Groups after the consumer have not merged yet, so they cannot lead back to it.
  bool has_detour(size_t producer, size_t consumer) const {
    std::set<size_t> seen{producer};
    for (std::vector<size_t> stack{producer}; !stack.empty();) {
      const size_t group = stack.back();
      stack.pop_back();
      for (const Group::Output& output : groups_[group].outputs) {
        const std::set<size_t>& readers = readers_[output.buffer];
        if (readers.contains(consumer) && (group != producer || output.buffer != output.value)) return true;
        for (auto reader = readers.begin(); reader != readers.end() && *reader < consumer; ++reader) {
          if (seen.insert(*reader).second) stack.push_back(*reader);
          if (seen.size() > kLongestCycleSearch) return true;
        }
      }
    }
    return false;
  }

  Group merged(size_t producer, size_t consumer) const {
    const Group& first = groups_[producer];
    const Group& second = groups_[consumer];
    Group both{union_of(first.members, second.members), union_of(first.once, second.once), first.outputs};
    both.outputs.insert(both.outputs.end(), second.outputs.begin(), second.outputs.end());
    std::erase_if(both.outputs, [&](const Group::Output& output) {
      const bool is_wanted = output.buffer != output.value || results_.contains(output.value) ||
                             category(function_[output.value].primitive) == Category::Effect;
      return !is_wanted && std::ranges::all_of(readers_[output.value], [&](size_t group) {
        return group == producer || group == consumer;
      });
    });
    return both;
  }

  std::string objection_to(const Group& both, size_t producer, size_t consumer) const {
    if (both.members.size() > kMostMembers || inputs_of(both).size() + both.outputs.size() > kMostBuffers)
      return "the kernel would be too large";
    const auto is_inlined_there = [&](Id input) {
      return std::ranges::binary_search(groups_[consumer].members, input);
    };
    if (std::ranges::any_of(inputs_of(groups_[producer]), is_inlined_there))
      return "one reads from memory what the other inlines";
    if (has_detour(producer, consumer)) return "another kernel must run between them";
    return rules_.objection(function_, both);
  }

  void try_merge(size_t producer, size_t consumer) {
    if (category(function_[groups_[consumer].once.back()].primitive) == Category::Head)
      return;  // reads memory
    Group both = merged(producer, consumer);
    if (const std::string objection = objection_to(both, producer, consumer); !objection.empty()) {
      log_debug("not fusing %{} into %{}: {}", groups_[producer].once.back(), groups_[consumer].once.back(),
                objection);
      return;
    }
    unlink(producer);
    unlink(consumer);
    groups_[producer] = {};
    groups_[consumer] = std::move(both);
    link(consumer);
  }

  /// A group that writes only results takes no memory, and may free some, as the update of a layer's weights
  /// does.
  bool takes_memory(size_t group) const {
    return !std::ranges::all_of(groups_[group].outputs,
                                [&](const Group::Output& output) { return results_.contains(output.value); });
  }

  /// An order that dependencies allow, in which a group with a lower rank goes first.
  std::vector<size_t> ordered_by(const std::vector<Id>& ranks) const {
    std::vector<std::set<size_t>> writers = writers_;
    std::vector<size_t> waiting(groups_.size());
    std::set<std::pair<Id, size_t>> ready;
    for (size_t group = 0; group < groups_.size(); ++group) {
      for (const Id input : inputs_of(groups_[group])) waiting[group] += writers[input].empty() ? 0 : 1;
      if (waiting[group] == 0 && !groups_[group].members.empty()) ready.emplace(ranks[group], group);
    }
    std::vector<size_t> order;
    while (!ready.empty()) {
      const size_t group = order.emplace_back(ready.extract(ready.begin()).value().second);
      for (const Group::Output& output : groups_[group].outputs) {
        if (writers[output.buffer].erase(group) == 0 || !writers[output.buffer].empty()) continue;
        for (const size_t reader : readers_[output.buffer]) {
          if (--waiting[reader] == 0) ready.emplace(ranks[reader], reader);
        }
      }
    }
    if (std::ranges::any_of(waiting, [](size_t count) { return count > 0; }))
      fail_internal("fusion made a cycle");
    return order;
  }

  /// As close to the model's own order as dependencies allow. A group stands where its first output does, or
  /// where its earliest reader does: a backward pass must not wait for the updates at the end that are fused
  /// with it.
  std::vector<Group> in_running_order() {
    std::vector<Id> ranks(groups_.size());
    const std::vector<size_t> any_order = ordered_by(ranks);
    for (auto group = any_order.rbegin(); group != any_order.rend(); ++group) {
      Id& rank = ranks[*group] = function_.size();
      for (const Group::Output& output : groups_[*group].outputs) {
        rank = std::min(rank, output.value);
        for (const size_t reader : readers_[output.buffer]) rank = std::min(rank, ranks[reader]);
      }
    }
    for (const size_t group : any_order) ranks[group] = takes_memory(group) ? ranks[group] : 0;
    std::vector<Group> ordered;
    for (const size_t group : ordered_by(ranks)) ordered.push_back(std::move(groups_[group]));
    return ordered;
  }

  const Function& function_;
  const FusionRules& rules_;
  std::vector<Group> groups_;              // an absorbed group is left empty
  std::vector<std::set<size_t>> writers_;  // the groups that write each value, and those that read it
  std::vector<std::set<size_t>> readers_;
  std::set<Id> results_;
};

}  // namespace

int64_t typical_size(const Operation& operation) {
  return operation.run_time.shape.empty() ? operation.type.size()
                                          : element_count(operation.run_time.shape.typical());
}

FusedFunction fuse(Function function, const FusionRules& rules) {
  FusedFunction fused{insert_copies(std::move(function))};
  fused.groups = Merger(fused.function, rules).run();
  return fused;
}

}  // namespace graphrun::ir
