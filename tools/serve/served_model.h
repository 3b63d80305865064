#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "tools/serve/metrics.h"
#include "tools/serve/protocol.h"
#include "tools/serve/scheduler.h"
#include "tools/serve/settings.h"
#include "tools/serve/stop_signal.h"

namespace graphrun::serve {

std::string model_name_for(const std::string& path);

/// A model with its queue, and what has been learnt from running it. Any thread may call it.
class ServedModel {
 public:
  /// Loads the file. `settings` must outlive this.
  ServedModel(const std::string& path, const Settings& settings);

  /// Compiles each batch size by running on zeros, and then turns ready. Gives up if `stop` is raised.
  void warm_up(const StopSignal& stop);
  bool is_ready() const { return is_ready_; }

  /// No outputs means all that are served. Other values, such as the weights, cannot be asked for.
  Tensors infer(Request request);

  const std::string& name() const { return name_; }
  const Names& outputs() const { return outputs_; }
  bool has_input(const std::string& name) const;
  ModelMetadata metadata() const;

  void count_request(Status status, Clock::duration time);
  ModelMetrics metrics() const;

 private:
  struct Sample {
    Request request;
    bool is_guessed = false;  // some extent comes from neither the model nor the user
  };

  Sample make_sample(int64_t open_extent) const;
  bool try_first_run(const Sample& sample);
  void warm_up_batches(const Request& sample, const StopSignal& stop);
  void find_open_output_extents();
  void record_run(const Scheduler::Run& run);

  const Settings& settings_;
  const std::string name_;
  const Model model_;
  const Names outputs_;
  std::atomic<bool> is_ready_ = false;

  mutable std::mutex mutex_;
  std::map<std::string, TensorMetadata> seen_outputs_;  // an extent that has varied is unknown
  ModelMetrics metrics_;

  Scheduler scheduler_;  // last, since its workers use the rest
};

using Models = std::map<std::string, ServedModel, std::less<>>;

}  // namespace graphrun::serve
