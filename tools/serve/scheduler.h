#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <set>
#include <thread>
#include <variant>
#include <vector>

#include "tools/serve/loaded_model.h"
#include "tools/serve/metrics.h"
#include "tools/serve/refusal.h"
#include "tools/serve/request.h"
#include "tools/serve/sequences.h"
#include "tools/serve/settings.h"

namespace graphrun::serve {

using Outcome = std::variant<Tensors, Refusal>;

struct Job {
  std::shared_ptr<LoadedModel> model;
  std::shared_ptr<Sequence> sequence;  // null for a request that stands alone
  Request request;
  RequestTimes times;
  StopCondition client_has_left;
  std::function<void(Outcome outcome, const RequestTimes& times)> finish;  // called once, on any thread
};

/// One model's bounded queue, and the workers that run it in batches. Any thread may call it.
class Scheduler {
 public:
  /// Told of each run that answers requests.
  using RunListener = std::function<void(size_t requests, Clock::duration time)>;

  Scheduler(QueueSettings settings, RunListener listener);

  /// Finishes every job first.
  ~Scheduler();

  /// Throws a Refusal if the queue is full.
  void submit(Job job);

  size_t queue_length() const;

 private:
  struct QueuedJob : Job {
    int64_t rows;  // 0 if it may not join a batch
  };
  using Jobs = std::list<QueuedJob>;

  void stop_workers();
  void work();
  Jobs take_batch();
  void end_turn(const Sequence& sequence);
  static void drop(const Jobs& abandoned);
  bool answer_together(Jobs& batch);
  void answer_alone(Job& job);

  const QueueSettings settings_;
  const std::vector<int64_t> batch_sizes_;
  const RunListener listener_;

  std::mutex gathering_;  // one worker at a time fills a batch, or each would get a part of it
  mutable std::mutex mutex_;
  std::condition_variable queue_changed_;
  Jobs queue_;
  std::set<const Sequence*> running_sequences_;
  bool is_stopping_ = false;
  std::vector<std::thread> workers_;
};

}  // namespace graphrun::serve
