#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <unordered_map>

#include "graph/graph.h"
#include "ir/random_keys.h"
#include "runtime/device.h"
#include "runtime/execution/planner.h"
#include "runtime/shared_cache.h"

namespace graphrun {

/// The part of a graph that some outputs need, when some values besides its placeholders are fed.
struct Program {
  Program(const Graph& graph, const std::optional<ir::KeyedBody>& keyed, const std::vector<ValueId>& outputs,
          const std::vector<ValueId>& fed);

  const std::vector<ValueId> outputs;
  const std::vector<ValueId> fed;
  const Region body;  // if it draws random numbers, the next key is one more result
  const AnalyzedRegion analyzed;

  bool needs(ValueId input) const { return analyzed.liveness.is_needed_from(input, 0); }
  bool draws() const { return body.results.size() > outputs.size(); }
};

/// A graph on a device, with everything compiled for it so far. Thread-safe: each caller runs it through an
/// Executor of its own.
class Engine {
 public:
  Engine(Graph graph, std::shared_ptr<Device> device);

  const Graph& graph() const { return graph_; }
  Device& device() const { return *device_; }

  /// Any named value may be either. These fail with the names that the model lists.
  ValueId find_input(std::string_view name) const;
  ValueId find_output(std::string_view name) const;

  /// Fails if the outputs need an op that is not supported. `fed` holds no placeholders.
  std::shared_ptr<const Program> program(const std::vector<ValueId>& outputs,
                                         const std::vector<ValueId>& fed = {});

  /// For a program that draws: the value that holds its key, and the first key of a sequence that no other
  /// caller has.
  ValueId random_key() const { return keyed_->key; }
  uint64_t start_random_sequence() { return ir::first_random_key(device_->options().seed, sequences_++); }

  /// The same constant for all callers, so that what is found out about it is found out once.
  ir::Constant weight(ValueId id);

  Planner& planner() { return planner_; }

 private:
  Graph graph_;
  const std::optional<ir::KeyedBody> keyed_;
  const std::shared_ptr<Device> device_;
  std::unordered_map<std::string_view, ValueId> named_;
  SharedCache<const Program> programs_;
  std::mutex weights_mutex_;
  std::unordered_map<ValueId, ir::Constant> weights_;
  Planner planner_;
  std::atomic<uint64_t> sequences_ = 0;
};

}  // namespace graphrun
