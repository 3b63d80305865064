#include "tools/serve/loaded_model.h"

#include <algorithm>
#include <utility>

#include "graph/error.h"
#include "runtime/api/boundary.h"

namespace graphrun::serve {
namespace {

std::shared_ptr<graphrun_model> load_file(const std::string& path, const graphrun_options& options) {
  graphrun_model* model = nullptr;
  api::check(graphrun_load(path.c_str(), &options, &model));
  return {model, graphrun_model_release};
}

TensorMetadata describe_input(const graphrun_input_info& input) {
  TensorMetadata metadata{input.name, api::dtype_from(input.dtype)};
  if (input.rank != GRAPHRUN_UNKNOWN_RANK) metadata.shape.assign(input.shape, input.shape + input.rank);
  metadata.is_optional = input.has_default != 0;
  return metadata;
}

}  // namespace

LoadedModel::LoadedModel(const std::string& path, const Settings& settings)
    : model_(load_file(path, settings.options)),
      state_(settings.sequences.state.empty() ? Names{"auto"} : settings.sequences.state) {
  const Runner sequence = make_sequence_runner();
  state_inputs_ = sequence.state_inputs();
  needs_sequences_ = !settings.sequences.state.empty() && !state_inputs_.empty();
  for (size_t i = 0; const graphrun_input_info* input = graphrun_model_input(model_.get(), i); ++i) {
    if (!needs_sequences_ || std::ranges::count(state_inputs_, input->name) == 0)
      inputs_.push_back(describe_input(*input));
  }
  outputs_in_a_sequence_ = settings.outputs.empty() ? sequence.default_outputs() : settings.outputs;
  if (needs_sequences_ || !settings.outputs.empty()) {
    outputs_ = outputs_in_a_sequence_;
  } else {
    while (const char* name = graphrun_model_output(model_.get(), outputs_.size()))
      outputs_.emplace_back(name);
  }
  if (outputs_.empty())
    fail_argument("{}: the model has no default outputs; name a value with --output", path);
}

Names LoadedModel::choose_outputs(const Names& wanted) const {
  for (const std::string& name : wanted) {
    if (std::ranges::count(outputs_, name) > 0) continue;
    Names served;
    for (const std::string& output : outputs_) served.push_back(quote(output));
    fail_argument("there is no output {}; the model's outputs are: {}", quote(name), join(served, ", "));
  }
  Names chosen = outputs_;
  std::erase_if(chosen, [&](const std::string& name) { return std::ranges::count(wanted, name) == 0; });
  return chosen;
}

Tensors LoadedModel::run(const Request& request, const StopCondition& should_stop) {
  const auto put_back = [this](Runner* runner) {
    const std::lock_guard lock(mutex_);
    idle_runners_.emplace_back(runner);
  };
  const std::unique_ptr<Runner, decltype(put_back)> runner(take_runner().release(), put_back);
  Tensors results = runner->run(request, should_stop);
  learn_from(results);
  return results;
}

std::unique_ptr<Runner> LoadedModel::take_runner() {
  if (const std::lock_guard lock(mutex_); !idle_runners_.empty()) {
    std::unique_ptr<Runner> runner = std::move(idle_runners_.back());
    idle_runners_.pop_back();
    return runner;
  }
  return std::make_unique<Runner>(*model_);
}

std::vector<TensorMetadata> LoadedModel::describe_outputs() const {
  const std::lock_guard lock(mutex_);
  std::vector<TensorMetadata> outputs;
  for (const std::string& name : outputs_) {
    const auto seen = seen_outputs_.find(name);
    Shape& shape =
        outputs.emplace_back(seen != seen_outputs_.end() ? seen->second : TensorMetadata{name}).shape;
    if (!extents_may_be_fixed_) std::ranges::fill(shape, kUnknownDim);
  }
  return outputs;
}

void LoadedModel::learn_from(const Tensors& results) {
  const std::lock_guard lock(mutex_);
  for (const auto& [name, result] : results) {
    Shape& shape = seen_outputs_.try_emplace(name, name, result.dtype(), result.shape()).first->second.shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const bool is_fixed = std::ssize(shape) == result.rank() && shape[axis] == result.shape()[axis];
      if (!is_fixed) shape[axis] = kUnknownDim;
    }
  }
}

void LoadedModel::open_all_output_extents() {
  const std::lock_guard lock(mutex_);
  extents_may_be_fixed_ = false;
}

}  // namespace graphrun::serve
