#include "tools/serve/scheduler.h"

#include <algorithm>
#include <exception>
#include <utility>

#include "tools/serve/batch.h"

namespace graphrun::serve {
namespace {

Refusal client_left() { return {Status::ClientLeft, "the client has left"}; }

void finish_job(Job& job, Outcome outcome, Clock::time_point start, Clock::time_point end) {
  job.times.queued = start - job.times.arrival - job.times.decoding;
  job.times.running = end - start;
  job.finish(std::move(outcome), job.times);
}

/// Takes the jobs whose clients have left out of `jobs`.
template <class Jobs>
Jobs take_abandoned(Jobs& jobs) {
  Jobs abandoned;
  for (auto next = jobs.begin(); next != jobs.end();) {
    if (const auto job = next++; job->client_has_left()) abandoned.splice(abandoned.end(), jobs, job);
  }
  return abandoned;
}

}  // namespace

Scheduler::Scheduler(QueueSettings settings, RunListener listener)
    : settings_(settings), batch_sizes_(batch_sizes(settings.max_batch)), listener_(std::move(listener)) {
  try {
    for (int i = 0; i < settings_.workers; ++i) workers_.emplace_back([this] { work(); });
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
  for (std::thread& worker : workers_) worker.join();
}

void Scheduler::submit(Job job) {
  const int64_t rows = job.sequence ? 0 : rows_of(job.request);
  std::unique_lock lock(mutex_);
  Jobs abandoned = take_abandoned(queue_);
  if (std::ssize(queue_) >= settings_.max_queue)
    refuse(Status::Unavailable, "the queue is at its limit of {} requests", settings_.max_queue);
  queue_.push_back({std::move(job), rows < settings_.max_batch ? rows : 0});
  lock.unlock();
  queue_changed_.notify_one();
  drop(abandoned);
}

size_t Scheduler::queue_length() const {
  const std::lock_guard lock(mutex_);
  return std::ranges::count_if(queue_, [](const Job& job) { return !job.client_has_left(); });
}

void Scheduler::drop(const Jobs& abandoned) {
  for (const Job& job : abandoned) job.finish(client_left(), job.times);
}

void Scheduler::work() {
  while (true) {
    Jobs batch = take_batch();
    if (batch.empty()) return;
    const std::shared_ptr<Sequence> sequence = batch.front().sequence;
    drop(take_abandoned(batch));
    // If a batch fails, running its requests one by one finds out whose fault it was.
    if (batch.empty() || batch.front().rows == 0 || !answer_together(batch)) {
      for (Job& job : batch) answer_alone(job);
    }
    if (sequence) end_turn(*sequence);
  }
}

void Scheduler::end_turn(const Sequence& sequence) {
  const std::lock_guard lock(mutex_);
  running_sequences_.erase(&sequence);
  queue_changed_.notify_one();
}

Scheduler::Jobs Scheduler::take_batch() {
  const std::lock_guard gathering(gathering_);
  std::unique_lock lock(mutex_);
  const auto next_runnable = [&] {
    return std::ranges::find_if(
        queue_, [&](const Job& job) { return !running_sequences_.contains(job.sequence.get()); });
  };
  queue_changed_.wait(lock, [&] { return queue_.empty() ? is_stopping_ : next_runnable() != queue_.end(); });
  Jobs batch;
  if (queue_.empty()) return batch;
  batch.splice(batch.end(), queue_, next_runnable());
  const QueuedJob& first = batch.front();
  if (first.sequence) running_sequences_.insert(first.sequence.get());
  if (first.rows == 0) return batch;

  const Clock::time_point deadline =
      first.times.arrival + std::chrono::microseconds(static_cast<int64_t>(settings_.max_delay_ms * 1000));
  int64_t room = settings_.max_batch - first.rows;
  while (true) {
    for (auto next = queue_.begin(); next != queue_.end() && room > 0;) {
      const auto job = next++;
      const bool fits = job->rows > 0 && job->rows <= room && job->model == first.model;
      if (!fits || !can_share_a_batch(first.request, job->request)) continue;
      room -= job->rows;
      batch.splice(batch.end(), queue_, job);
    }
    if (room == 0 || is_stopping_ || Clock::now() >= deadline) return batch;
    queue_changed_.wait_until(lock, deadline);
  }
}

bool Scheduler::answer_together(Jobs& batch) {
  std::vector<const Request*> requests;
  int64_t rows = 0;
  for (const QueuedJob& job : batch) {
    requests.push_back(&job.request);
    rows += job.rows;
  }
  const int64_t padded_rows = *std::ranges::lower_bound(batch_sizes_, rows);
  if (batch.size() == 1 && padded_rows == rows) return false;

  const Clock::time_point start = Clock::now();
  const auto should_stop = [&, deadline = seconds_from_now(settings_.timeout_seconds)] {
    return Clock::now() > deadline ||
           std::ranges::all_of(batch, [](const Job& job) { return job.client_has_left(); });
  };
  std::vector<Tensors> answers;
  try {
    const Tensors results = batch.front().model->run(join_rows(requests, padded_rows), should_stop);
    if (!all_have_rows(results, padded_rows)) return false;
    for (int64_t begin = 0; const QueuedJob& job : batch) {
      answers.push_back(slice_rows(results, begin, job.rows));
      begin += job.rows;
    }
  } catch (const std::exception&) {
    return false;
  }
  const Clock::time_point end = Clock::now();
  listener_(batch.size(), end - start);
  for (auto answer = answers.begin(); Job & job : batch) finish_job(job, std::move(*answer++), start, end);
  return true;
}

void Scheduler::answer_alone(Job& job) {
  const Clock::time_point start = Clock::now();
  const auto should_stop = [&, deadline = seconds_from_now(settings_.timeout_seconds)] {
    return Clock::now() > deadline || job.client_has_left();
  };
  Outcome outcome = client_left();
  try {
    if (!job.client_has_left()) {
      outcome = job.sequence ? job.sequence->run(job.request, should_stop)
                             : job.model->run(job.request, should_stop);
      listener_(1, Clock::now() - start);
    }
  } catch (...) {
    Refusal refusal = current_refusal();
    if (refusal.status != Status::RunTimeout || !job.client_has_left()) outcome = std::move(refusal);
  }
  job.request = {};  // frees the inputs before the answer is encoded
  finish_job(job, std::move(outcome), start, Clock::now());
}

}  // namespace graphrun::serve
