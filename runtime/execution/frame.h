#pragma once

#include <map>
#include <memory>
#include <span>
#include <tuple>
#include <vector>

#include "runtime/execution/engine.h"
#include "runtime/execution/slot.h"

namespace graphrun {

/// The values of one run, and the host's walk through a region: it launches compiled stages, and drives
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

  void run(const AnalyzedRegion& region, std::span<const Destination> destinations = {});

  /// Plans and binds the first stage without launching it. False if others follow.
  bool prepare(const AnalyzedRegion& region);

  /// Releases every value.
  void clear();

  /// Drops the stages remembered for regions that will not run again.
  void forget_stages() { sites_.clear(); }

 private:
  /// A place at which stages start, with the stage that was last used there.
  struct Site {
    std::vector<ValueId> live;
    Integers signature;
    std::shared_ptr<const BoundStage> stage;
    Integers growth;  // of its symbols, since the stage before
  };

  std::shared_ptr<const BoundStage> find_stage(const AnalyzedRegion& region, size_t position,
                                               const Answers& answers);
  void watch_growth(Site& site, const BoundStage& next);
  void make_room(const BoundStage& bound);

  /// Gives the stage's extra results.
  std::vector<Slot> launch(const BoundStage& bound, std::span<const Destination> destinations,
                           const Answers& answers);
  void define_appended(const BoundStage& bound);
  void fetch(const BoundStage& bound, Slot& slot);
  void run_host_op(const AnalyzedRegion& region, size_t position);
  std::vector<Slot> call(const AnalyzedRegion& region, const std::vector<Slot>& arguments);
  bool truth_of(const Slot& condition);
  std::vector<Slot> run_while_loop(const Node& node, const AnalyzedRegion& condition,
                                   const AnalyzedRegion& body);
  std::vector<Slot> run_for_loop(const Node& node, const AnalyzedRegion& body);
  std::vector<Slot> run_on_host(const Node& node);

  Engine& engine_;
  Stream& stream_;
  std::vector<uint32_t> slot_numbers_;  // by value; 0 until it first has a slot
  std::vector<std::unique_ptr<Slot>> slots_;
  std::map<ValueId, Slot> constants_;
  std::vector<ValueId> fed_weights_;
  std::map<std::tuple<uint64_t, size_t, size_t>, Site> sites_;
  Integers signature_;
  Integers next_symbols_;  // that the stage at hand is likely to have next time; empty if there is no telling
  Integers next_signature_;
  std::vector<void*> arguments_;
};

}  // namespace graphrun
