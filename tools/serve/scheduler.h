#pragma once

#include <chrono>
#include <condition_variable>
#include <exception>
#include <functional>
#include <future>
#include <list>
#include <mutex>
#include <optional>
#include <thread>
#include <variant>
#include <vector>

#include "tools/serve/request.h"
#include "tools/serve/settings.h"

namespace graphrun::serve {

using Clock = std::chrono::steady_clock;

/// One model's bounded queue, and the workers that run it in batches. Any thread may call it.
class Scheduler {
 public:
  struct Run {
    size_t requests;
    Tensors results;
    Clock::duration time;
  };

  /// Told of each run that answers requests.
  using RunListener = std::function<void(const Run& run)>;

  Scheduler(const Model& model, QueueSettings settings, RunListener listener);
  ~Scheduler();

  /// These wait for the results. They throw the library's Error, or a Refusal if the queue is full.
  Tensors run(Request request);
  Tensors run_alone(Request request);

  size_t queue_length() const;

 private:
  // A failure is moved to the waiting thread. A promise would share it, and ThreadSanitizer cannot follow
  // that.
  using Outcome = std::variant<Tensors, std::exception_ptr>;

  struct Job {
    Request request;
    int64_t rows;  // 0 if it may not join a batch
    Clock::time_point arrival = Clock::now();
    std::promise<Outcome> answer;
  };
  using Jobs = std::list<Job>;

  struct Worker {
    Context context;
    std::optional<Clock::time_point> busy_since;  // under `mutex_`
    std::thread thread;
  };

  Tensors submit(Job job);
  void cancel_overdue_runs();
  void stop_workers();

  void work(Worker& worker);
  Jobs take_batch();
  bool answer_together(Worker& worker, Jobs& batch);
  Outcome outcome_alone(Worker& worker, const Request& request);
  Run run_timed(Worker& worker, const Request& joined, size_t requests);

  const QueueSettings settings_;
  const std::vector<int64_t> batch_sizes_;
  const RunListener listener_;

  std::mutex gathering_;  // one worker at a time fills a batch, or each would get a part of it
  mutable std::mutex mutex_;
  std::condition_variable queue_changed_;
  Jobs queue_;
  bool is_stopping_ = false;
  std::list<Worker> workers_;
};

}  // namespace graphrun::serve
