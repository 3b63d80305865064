#include "tools/serve/served_model.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "tools/serve/batch.h"
#include "tools/serve/refusal.h"

namespace graphrun::serve {
namespace {

Options options_in(const Settings& settings) {
  Options options;
  static_cast<graphrun_options&>(options) = settings.options;
  return options;
}

/// An input of unknown rank is described as one open extent, since the protocol has no word for it.
Shape declared_shape(const graphrun_input_info& input) {
  if (input.rank == GRAPHRUN_UNKNOWN_RANK) return {GRAPHRUN_UNKNOWN_DIM};
  return {input.shape, input.shape + input.rank};
}

}  // namespace

std::string model_name_for(const std::string& path) { return std::filesystem::path(path).stem(); }

ServedModel::ServedModel(const std::string& path, const Settings& settings)
    : settings_(settings),
      name_(model_name_for(path)),
      model_(path, options_in(settings)),
      outputs_(settings.outputs.empty() ? model_.outputs() : settings.outputs),
      scheduler_(model_, settings.queue, [this](const Scheduler::Run& run) { record_run(run); }) {
  if (outputs_.empty())
    fail_to_start(path + ": the model has no default outputs; name a value with --output");
  settings.note(name_ + " on " + model_.device_description());
}

void ServedModel::warm_up(const StopSignal& stop) {
  if (stop.is_raised()) return;
  try {
    if (const Sample sample = make_sample(1); try_first_run(sample)) {
      if (settings_.queue.max_batch > 1) warm_up_batches(sample.request, stop);
      find_open_output_extents();
    }
  } catch (const Error& error) {
    throw Error(error.kind(), name_ + ": " + error.what());
  }
  is_ready_ = true;
}

ServedModel::Sample ServedModel::make_sample(int64_t open_extent) const {
  Sample sample{{.outputs = outputs_}};
  for (const graphrun_input_info& input : model_.inputs()) {
    const auto given = settings_.warm_up_shapes.find(input.name);
    const bool is_given = given != settings_.warm_up_shapes.end();
    if (input.has_default && !is_given) continue;
    const Shape declared = declared_shape(input);
    Shape shape = is_given ? given->second : declared;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == GRAPHRUN_UNKNOWN_DIM) {
        shape[axis] = open_extent;
        sample.is_guessed = true;
      } else if (input.rank != std::ssize(shape) || declared[axis] == GRAPHRUN_UNKNOWN_DIM) {
        shape[axis] *= open_extent;
      }
    }
    sample.request.inputs[input.name] = allocate_tensor(input.dtype, std::move(shape)).first;
  }
  return sample;
}

/// False if only the sample is to blame: the model may still run on real requests.
bool ServedModel::try_first_run(const Sample& sample) {
  try {
    scheduler_.run_alone(sample.request);
    return true;
  } catch (const Error& error) {
    const bool needs_values = error.kind() == GRAPHRUN_RUN_FAILED || error.kind() == GRAPHRUN_CANCELLED;
    // A wrong name given to --output is an error of the same kind, which no later request could mend.
    const bool needs_shapes =
        error.kind() == GRAPHRUN_INVALID_ARGUMENT && sample.is_guessed && settings_.outputs.empty();
    if (!needs_values && !needs_shapes) throw;
    settings_.note("warning: " + name_ + " is not warmed up, since it does not run on " +
                   (needs_values ? "zeros: " : "guessed shapes (see --shape): ") + error.what());
    return false;
  }
}

void ServedModel::warm_up_batches(const Request& sample, const StopSignal& stop) {
  if (rows_of(sample) == 0) fail_to_start("--max-batch needs inputs that agree on their first extent");
  for (const int64_t rows : batch_sizes(settings_.queue.max_batch)) {
    if (stop.is_raised()) return;
    Request batch = sample;
    for (auto& [name, tensor] : batch.inputs) {
      if (tensor.shape.empty()) continue;
      tensor.shape[0] = rows;
      tensor = allocate_tensor(tensor.dtype, tensor.shape).first;
    }
    try {
      if (!all_have_rows(scheduler_.run_alone(std::move(batch)), rows)) {
        fail_to_start("every output must have one row for each row of the inputs");
      }
    } catch (const Error& error) {
      throw Error(error.kind(), "--max-batch: with " + std::to_string(rows) + " rows: " + error.what());
    }
  }
}

/// The library tells an output's shape only by running. With each open extent of the inputs doubled, those of
/// the outputs that follow them change too.
void ServedModel::find_open_output_extents() {
  try {
    scheduler_.run_alone(make_sample(2).request);
  } catch (const Error&) {
    const std::lock_guard lock(mutex_);
    for (auto& [name, output] : seen_outputs_) std::ranges::fill(output.shape, GRAPHRUN_UNKNOWN_DIM);
  }
}

void ServedModel::record_run(const Scheduler::Run& run) {
  const std::lock_guard lock(mutex_);
  if (is_ready_) {
    metrics_.batch_requests.add(static_cast<double>(run.requests));
    metrics_.run_seconds.add(std::chrono::duration<double>(run.time).count());
  }
  for (const auto& [name, result] : run.results) {
    auto seen = seen_outputs_.find(name);
    if (seen == seen_outputs_.end()) {
      // Without a warm-up, nothing shows which extents are fixed.
      const Shape first = is_ready_ ? Shape(result.shape.size(), GRAPHRUN_UNKNOWN_DIM) : result.shape;
      seen = seen_outputs_.emplace(name, TensorMetadata{name, result.dtype, first}).first;
    }
    Shape& shape = seen->second.shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape.size() != result.shape.size() || shape[axis] != result.shape[axis]) {
        shape[axis] = GRAPHRUN_UNKNOWN_DIM;
      }
    }
  }
}

Tensors ServedModel::infer(Request request) {
  if (!is_ready_) throw Refusal(Status::Unavailable, "the model is still warming up");
  for (const std::string& name : request.outputs) {
    if (std::ranges::count(outputs_, name) > 0) continue;
    std::string served;
    for (const std::string& output : outputs_) served += (served.empty() ? "" : ", ") + in_quotes(output);
    refuse("there is no output " + in_quotes(name) + "; the model's outputs are: " + served);
  }
  // In the model's order, so that requests for the same outputs share their batches and their kernels.
  const Names wanted = std::exchange(request.outputs, outputs_);
  if (!wanted.empty()) {
    std::erase_if(request.outputs,
                  [&](const std::string& name) { return std::ranges::count(wanted, name) == 0; });
  }
  return scheduler_.run(std::move(request));
}

bool ServedModel::has_input(const std::string& name) const {
  return std::ranges::any_of(model_.inputs(),
                             [&](const graphrun_input_info& input) { return input.name == name; });
}

ModelMetadata ServedModel::metadata() const {
  ModelMetadata metadata{name_};
  for (const graphrun_input_info& input : model_.inputs()) {
    metadata.inputs.push_back({input.name, input.dtype, declared_shape(input)});
  }
  const std::lock_guard lock(mutex_);
  for (const std::string& name : outputs_) {
    const auto seen = seen_outputs_.find(name);
    metadata.outputs.push_back(
        seen != seen_outputs_.end() ? seen->second : TensorMetadata{name, {}, {GRAPHRUN_UNKNOWN_DIM}});
  }
  return metadata;
}

void ServedModel::count_request(Status status, Clock::duration time) {
  const std::lock_guard lock(mutex_);
  ++metrics_.requests[status];
  if (status == Status::Ok) metrics_.request_seconds.add(std::chrono::duration<double>(time).count());
}

ModelMetrics ServedModel::metrics() const {
  const size_t queue_length = scheduler_.queue_length();
  const std::lock_guard lock(mutex_);
  ModelMetrics metrics = metrics_;
  metrics.queue_length = queue_length;
  return metrics;
}

}  // namespace graphrun::serve
