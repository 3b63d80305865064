// From the values that a stage starts from to something that can be launched.
//
// Planning lowers, optimises and compiles, with symbols for the sizes that vary. It is done once for all runs
// that pass the plan's guards. Binding then only puts in one run's numbers.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <set>
#include <span>

#include "runtime/execution/analyzed_region.h"
#include "runtime/execution/stage_symbols.h"
#include "runtime/shared_cache.h"

namespace graphrun {

/// A function of a stage, with what it gives.
struct PlannedFunction {
  struct Result {
    DType dtype;
    ir::Dims dims;
  };

  std::vector<Result> results;
  std::shared_ptr<const Executable> executable;  // null if there is nothing to compute
  bool sizes_vary = false;
};

struct PlannedStage {
  ir::Stage stage;  // without its functions
  PlannedFunction function;
  std::vector<PlannedFunction> legs;  // the results of a repeated one are those of all turns together
  std::vector<ValueId> expiring;      // locals that nothing needs after this stage

  ir::Guards guards;
  std::vector<int> fixed_symbols;  // those of which it serves one value
};

struct BoundFunction {
  std::vector<Slot> results;  // with their types and origins
  std::shared_ptr<const Executable> executable;

  // Of a leg that is repeated.
  int64_t turns = 0;
  Integers part_bytes;
};

struct BoundStage {
  std::shared_ptr<const PlannedStage> planned;
  Integers symbols;
  std::vector<SizeOrigin> symbol_origins;
  BoundFunction function;
  std::vector<BoundFunction> legs;
  std::vector<Slot> sizes;
  Integers appended_lengths;
  std::vector<SizeOrigin> appended_origins;
  uint64_t identity = 0;  // of the place where it starts

  const ir::Stage& stage() const { return planned->stage; }
};

/// The values that the host has fetched for the node at which a stage starts.
using Answers = std::vector<Slot>;

struct StageStart {
  const AnalyzedRegion& region;
  size_t position;
  std::span<const ValueId> live;
  const std::function<const Slot&(ValueId)>& slot_of;
  const Answers& answers;
};

/// Thread-safe.
class Planner {
 public:
  Planner(const Graph& graph, Device& device);

  /// `signature` tells apart all starts that differ in anything but the contents of their tensors.
  std::shared_ptr<const BoundStage> stage(Hash signature, const StageStart& start);

  /// Binds the plan of `last` for a start that is likely to come, if it serves those symbols. Null otherwise.
  std::shared_ptr<const BoundStage> anticipate(const BoundStage& last, Hash signature,
                                               const Integers& symbols);

  struct Statistics {
    int64_t plans = 0;
    double seconds = 0;                  // of planning and binding, over all threads
    std::set<std::string> fixing_sizes;  // the nodes and steps for which a plan serves only one size
  };
  Statistics statistics() const;

 private:
  std::shared_ptr<const PlannedStage> find_plan(const StageStart& start, const StageSymbols& symbols,
                                                Integers& sizes);
  PlannedStage plan(const StageStart& start, const StageSymbols& symbols);
  PlannedStage try_plan(const StageStart& start, const StageSymbols& symbols, ir::SizeScope& scope);
  PlannedFunction compile(ir::Function function);
  PlannedFunction compile(ir::Leg& leg);
  void note_fixed_size(const std::string& culprit);

  const Graph& graph_;
  Device& device_;
  SharedCache<const PlannedStage> plans_;
  SharedCache<const BoundStage> bindings_;
  SharedCache<const Executable> executables_;
  std::atomic<int64_t> plan_count_ = 0;
  std::atomic<double> seconds_ = 0;
  mutable std::mutex fixing_mutex_;
  std::set<std::string> fixing_sizes_;
};

}  // namespace graphrun
