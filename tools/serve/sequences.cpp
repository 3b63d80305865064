#include "tools/serve/sequences.h"

#include <chrono>

#include "graph/error.h"
#include "tools/serve/refusal.h"

namespace graphrun::serve {

Tensors Sequence::run(const Request& request, const StopCondition& should_stop) {
  last_used_ = Clock::now();
  if (!runner_) runner_ = model_->make_sequence_runner();
  Tensors results = runner_->run(request, should_stop);
  model_->learn_from(results);
  last_used_ = Clock::now();
  return results;
}

void Sequences::advance(const SequenceStep& step, const std::shared_ptr<LoadedModel>& model,
                        const std::function<void(const std::shared_ptr<Sequence>&)>& submit) {
  const std::lock_guard lock(mutex_);
  const bool is_open = open_.contains(step.id);
  if (!is_open && !step.starts) {
    fail_argument(
        "there is no sequence {}: it has ended, has been idle for over {} s, or lacked 'sequence_start'",
        step.id, settings_.idle_seconds);
  }
  if (!is_open && !step.ends && std::ssize(open_) >= settings_.max_sequences)
    refuse(Status::Unavailable, "the model is at its limit of {} sequences", settings_.max_sequences);
  const std::shared_ptr<Sequence> sequence = step.starts ? std::make_shared<Sequence>(model) : open_[step.id];
  submit(sequence);
  if (step.ends) {
    open_.erase(step.id);
  } else {
    open_[step.id] = sequence;
  }
}

void Sequences::close_idle() {
  const Clock::time_point now = Clock::now();
  const std::chrono::duration<double> idle_time(settings_.idle_seconds);
  const std::lock_guard lock(mutex_);
  std::erase_if(open_, [&](const auto& named) {
    const bool has_requests = named.second.use_count() > 1;
    return !has_requests && now - named.second->last_used() > idle_time;
  });
}

void Sequences::close_all() {
  const std::lock_guard lock(mutex_);
  open_.clear();
}

size_t Sequences::count() const {
  const std::lock_guard lock(mutex_);
  return open_.size();
}

}  // namespace graphrun::serve
