// Triton's sequences: requests with one sequence_id run in order, on state that the server keeps between
// them.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "tools/serve/loaded_model.h"
#include "tools/serve/request.h"
#include "tools/serve/runner.h"
#include "tools/serve/settings.h"

namespace graphrun::serve {

class Sequence {
 public:
  /// It stays with this reading of the model, which alone can make sense of its state.
  explicit Sequence(std::shared_ptr<LoadedModel> model) : model_(std::move(model)) {}

  const std::shared_ptr<LoadedModel>& model() const { return model_; }
  Clock::time_point last_used() const { return last_used_; }

  /// One thread at a time may call this.
  Tensors run(const Request& request, const StopCondition& should_stop);

 private:
  const std::shared_ptr<LoadedModel> model_;
  std::optional<Runner> runner_;
  std::atomic<Clock::time_point> last_used_ = Clock::now();
};

/// One model's open sequences. Any thread may call it.
class Sequences {
 public:
  explicit Sequences(const SequenceSettings& settings) : settings_(settings) {}

  /// Calls `submit` with the step's sequence, which if it is new is of `model`. If that throws, nothing has
  /// changed.
  void advance(const SequenceStep& step, const std::shared_ptr<LoadedModel>& model,
               const std::function<void(const std::shared_ptr<Sequence>& sequence)>& submit);

  void close_idle();
  void close_all();
  size_t count() const;

 private:
  const SequenceSettings& settings_;
  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Sequence>> open_;
};

}  // namespace graphrun::serve
