#include "tools/serve/scheduler.h"

#include <algorithm>
#include <exception>
#include <string>
#include <utility>

#include "tools/serve/batch.h"
#include "tools/serve/refusal.h"

namespace graphrun::serve {
namespace {

constexpr std::chrono::milliseconds kTimeoutCheckPeriod{100};

}  // namespace

Scheduler::Scheduler(const Model& model, QueueSettings settings, RunListener listener)
    : settings_(settings), batch_sizes_(batch_sizes(settings.max_batch)), listener_(std::move(listener)) {
  for (int i = 0; i < settings_.workers; ++i) workers_.push_back({Context(model)});
  try {
    for (Worker& worker : workers_) worker.thread = std::thread([this, &worker] { work(worker); });
  } catch (...) {
    stop_workers();
    throw;
  }
}

Scheduler::~Scheduler() { stop_workers(); }

void Scheduler::stop_workers() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  queue_changed_.notify_all();
  for (Worker& worker : workers_) {
    if (worker.thread.joinable()) worker.thread.join();
  }
}

Tensors Scheduler::run(Request request) {
  const int64_t rows = rows_of(request);
  return submit({std::move(request), rows < settings_.max_batch ? rows : 0});
}

Tensors Scheduler::run_alone(Request request) { return submit({std::move(request), 0}); }

size_t Scheduler::queue_length() const {
  const std::lock_guard lock(mutex_);
  return queue_.size();
}

Tensors Scheduler::submit(Job job) {
  std::future<Outcome> answer = job.answer.get_future();
  {
    const std::lock_guard lock(mutex_);
    if (std::ssize(queue_) >= settings_.max_queue) {
      throw Refusal(Status::Unavailable,
                    "the queue is at its limit of " + std::to_string(settings_.max_queue) + " requests");
    }
    queue_.push_back(std::move(job));
  }
  queue_changed_.notify_one();
  // Every run has a thread waiting here, so no other is needed to watch the time.
  while (answer.wait_for(kTimeoutCheckPeriod) != std::future_status::ready) cancel_overdue_runs();
  Outcome outcome = answer.get();
  if (const auto* failure = std::get_if<std::exception_ptr>(&outcome)) std::rethrow_exception(*failure);
  return std::get<Tensors>(std::move(outcome));
}

void Scheduler::cancel_overdue_runs() {
  const std::chrono::duration<double> timeout(settings_.timeout_seconds);
  const std::lock_guard lock(mutex_);
  for (Worker& worker : workers_) {
    if (worker.busy_since && Clock::now() - *worker.busy_since > timeout) worker.context.cancel();
  }
}

void Scheduler::work(Worker& worker) {
  for (Jobs batch = take_batch(); !batch.empty(); batch = take_batch()) {
    // If a batch fails, running its requests one by one finds out whose fault it was.
    if (batch.front().rows == 0 || !answer_together(worker, batch)) {
      for (Job& job : batch) job.answer.set_value(outcome_alone(worker, job.request));
    }
    batch.clear();  // frees the inputs before the wait for more
  }
}

Scheduler::Jobs Scheduler::take_batch() {
  const std::lock_guard gathering(gathering_);
  std::unique_lock lock(mutex_);
  queue_changed_.wait(lock, [&] { return !queue_.empty() || is_stopping_; });
  Jobs batch;
  if (queue_.empty()) return batch;
  batch.splice(batch.end(), queue_, queue_.begin());
  const Job& first = batch.front();
  if (first.rows == 0) return batch;

  const Clock::time_point deadline =
      first.arrival + std::chrono::microseconds(static_cast<int64_t>(settings_.max_delay_ms * 1000));
  int64_t room = settings_.max_batch - first.rows;
  while (true) {
    for (auto next = queue_.begin(); next != queue_.end() && room > 0;) {
      const auto job = next++;
      if (job->rows == 0 || job->rows > room || !can_share_a_batch(first.request, job->request)) continue;
      room -= job->rows;
      batch.splice(batch.end(), queue_, job);
    }
    if (room == 0 || Clock::now() >= deadline) return batch;
    queue_changed_.wait_until(lock, deadline);
  }
}

bool Scheduler::answer_together(Worker& worker, Jobs& batch) {
  std::vector<Tensors> answers;
  try {
    std::vector<const Request*> requests;
    int64_t rows = 0;
    for (const Job& job : batch) {
      requests.push_back(&job.request);
      rows += job.rows;
    }
    const int64_t padded_rows = *std::ranges::lower_bound(batch_sizes_, rows);
    if (batch.size() == 1 && padded_rows == rows) return false;
    const Run run = run_timed(worker, join_rows(requests, padded_rows), batch.size());
    if (!all_have_rows(run.results, padded_rows)) return false;
    listener_(run);
    int64_t begin = 0;
    for (const Job& job : batch) {
      answers.push_back(slice_rows(run.results, begin, job.rows));
      begin += job.rows;
    }
  } catch (const std::exception&) {
    return false;
  }
  auto answer = answers.begin();
  for (Job& job : batch) job.answer.set_value(std::move(*answer++));
  return true;
}

Scheduler::Outcome Scheduler::outcome_alone(Worker& worker, const Request& request) {
  try {
    Run run = run_timed(worker, request, 1);
    listener_(run);
    return std::move(run.results);
  } catch (...) {
    return std::current_exception();
  }
}

Scheduler::Run Scheduler::run_timed(Worker& worker, const Request& joined, size_t requests) {
  const auto set_busy_since = [&](std::optional<Clock::time_point> time) {
    const std::lock_guard lock(mutex_);
    worker.busy_since = time;
  };
  const Clock::time_point start = Clock::now();
  set_busy_since(start);
  try {
    Tensors results = worker.context.run(joined.inputs, joined.outputs);
    set_busy_since(std::nullopt);
    return {requests, std::move(results), Clock::now() - start};
  } catch (...) {
    set_busy_since(std::nullopt);
    throw;
  }
}

}  // namespace graphrun::serve
