#pragma once

#include <map>
#include <span>
#include <vector>

#include "runtime/execution/engine.h"
#include "runtime/execution/slot.h"

namespace graphrun {

/// The values of one run, and the host's walk through a routine: it launches compiled stages, and drives
/// branches, loops and lists itself.
class Frame {
 public:
  /// Memory of the caller's in which a stage may leave an output.
  struct Destination {
    ValueId value;
    std::byte* data;
    int64_t capacity;
  };

  Frame(Engine& engine, Stream& stream);

  /// The slot of a placeholder or computed value, to be filled.
  Slot& define(ValueId id);
  const Slot& operator[](ValueId id);

  /// The same for an input. If that is a weight, the slot stands for it until clear().
  Slot& feed(ValueId id);

  void run(const Routine& routine, std::span<const Destination> destinations = {});

  /// Releases every value.
  void clear();

  /// Drops the stages remembered for routines that will not run again.
  void forget_stages() { sites_.clear(); }

 private:
  /// A place at which stages start, with the stage that was last used there.
  struct Site {
    std::vector<ValueId> live;
    Integers signature;
    std::shared_ptr<const CompiledStage> stage;
  };

  const CompiledStage& find_stage(const Routine& routine, size_t position, std::span<const Tensor> answers);
  void run_stage(const CompiledStage& compiled, std::span<const Destination> destinations,
                 std::vector<Tensor>& answers);
  void run_host_op(const Routine& routine, size_t position);
  std::vector<Slot> call(const Routine& routine, const std::vector<Slot>& arguments);
  bool truth_of(const Slot& condition);
  std::vector<Slot> run_loop(const Node& node, const Routine& condition, const Routine& body);
  std::vector<Slot> run_on_host(const Node& node);

  Engine& engine_;
  Stream& stream_;
  std::vector<uint32_t> slot_numbers_;  // by value; 0 until it first has a slot
  std::vector<std::unique_ptr<Slot>> slots_;
  std::map<ValueId, Slot> constants_;
  std::vector<ValueId> fed_weights_;
  std::map<std::pair<uint64_t, size_t>, Site> sites_;
  Integers signature_;
  std::vector<void*> arguments_;
};

}  // namespace graphrun
