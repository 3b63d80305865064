#pragma once

#include <graphrun/graphrun.h>

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "tools/serve/request.h"
#include "tools/serve/runner.h"
#include "tools/serve/settings.h"

namespace graphrun::serve {

/// One reading of a model's file. Requests keep it alive, so it may outlast its replacement. Any thread may
/// call it.
class LoadedModel {
 public:
  LoadedModel(const std::string& path, const Settings& settings);

  const graphrun_model& handle() const { return *model_; }
  const std::vector<TensorMetadata>& inputs() const { return inputs_; }

  /// Those that a request gets if it names none.
  const Names& outputs() const { return outputs_; }
  const Names& outputs_in_a_sequence() const { return outputs_in_a_sequence_; }

  /// The inputs that a sequence need not give. With --state there are only sequences, and these are not
  /// inputs().
  const Names& state_inputs() const { return state_inputs_; }
  bool needs_sequences() const { return needs_sequences_; }
  Runner make_sequence_runner() const { return Runner(*model_, state_); }

  /// Those wanted, in the model's order, so that requests for the same outputs share their batches and their
  /// kernels. Other values than the served outputs, such as the weights, cannot be asked for.
  Names choose_outputs(const Names& wanted) const;

  /// Outside any sequence.
  Tensors run(const Request& request, const StopCondition& should_stop);

  /// As far as the results that have been seen tell: an extent that has varied is open.
  std::vector<TensorMetadata> describe_outputs() const;
  void learn_from(const Tensors& results);
  void open_all_output_extents();

 private:
  std::unique_ptr<Runner> take_runner();

  const std::shared_ptr<graphrun_model> model_;
  std::vector<TensorMetadata> inputs_;
  Names outputs_;
  const Names state_;
  Names state_inputs_;
  Names outputs_in_a_sequence_;
  bool needs_sequences_ = false;

  mutable std::mutex mutex_;
  std::vector<std::unique_ptr<Runner>> idle_runners_;  // at most one for each worker
  std::map<std::string, TensorMetadata> seen_outputs_;
  bool extents_may_be_fixed_ = true;
};

}  // namespace graphrun::serve
