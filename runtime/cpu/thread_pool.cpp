#include "runtime/cpu/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <system_error>
#include <utility>

#include "graph/log.h"

namespace graphrun::cpu {
namespace {

/// Waking a thread takes tens of microseconds, so a helper stays awake over the gaps between steps and runs.
constexpr std::chrono::microseconds kSpinTime{200};

/// Pieces small enough to even out the ends of the parts.
constexpr int64_t kPiecesPerPart = 16;

/// Whether `condition` came true within kSpinTime.
template <class Condition>
bool spin_until(const Condition& condition) {
  if (condition()) return true;
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int i = 0; i < 64; ++i) {
      if (condition()) return true;
      __builtin_ia32_pause();
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

}  // namespace

std::shared_ptr<ThreadPool> ThreadPool::shared(int size) {
  static std::mutex mutex;
  const ForkSafeLock lock(mutex);
  static std::map<int, std::weak_ptr<ThreadPool>> pools;
  std::shared_ptr<ThreadPool> pool = pools[size].lock();
  if (!pool) pools[size] = pool = std::make_shared<ThreadPool>(size);
  return pool;
}

ThreadPool::ThreadPool(int size) : parts_(size) {}

ThreadPool::~ThreadPool() {
  is_stopping_ = true;
  ++jobs_posted_;
  jobs_posted_.notify_all();
  if (helpers_generation_ != fork_generation()) forget_helpers();
  for (std::thread& helper : helpers_) helper.join();
}

/// The child of a fork has none of the parent's helpers, and finds the pool as they left it.
void ThreadPool::forget_helpers() {
  // Neither joined nor detached, since their handles may by now name new threads.
  for (std::thread& helper : helpers_) std::construct_at(&helper);
  helpers_.clear();
  for (Part& part : parts_) std::construct_at(&part);
  helpers_asleep_ = 0;
  is_open_ = false;
}

void ThreadPool::start_helpers() {
  forget_helpers();
  helpers_generation_ = fork_generation();
  try {
    const ForkBarrier barrier;
    for (int worker = 1; worker < size(); ++worker)
      helpers_.emplace_back(&ThreadPool::help, this, worker, jobs_posted_.load());
  } catch (const std::system_error& error) {
    log_warning("running on {} of {} threads: {}", helpers_.size() + 1, size(), error.what());
  }
}

void ThreadPool::run(const Job& job) {
  if (size() == 1 || job.count <= 1 || !turn_.try_lock()) return job.call(job.closure, 0, job.count, 0);
  if (helpers_generation_ != fork_generation()) start_helpers();
  job_ = job;
  run_ = RunScope::current();
  grain_ = std::max<int64_t>(1, job.count / (size() * kPiecesPerPart));
  for (int worker = 0; worker < size(); ++worker) {
    parts_[worker].next.store(job.count * worker / size(), std::memory_order_relaxed);
    parts_[worker].end = job.count * (worker + 1) / size();
  }
  is_open_ = true;
  ++jobs_posted_;
  if (helpers_asleep_ > 0) jobs_posted_.notify_all();

  work(0);
  is_open_ = false;

  std::exception_ptr failure;
  for (Part& part : parts_) {
    while (!spin_until([&] { return !part.is_inside; })) {
      if (run_ != nullptr) run_->is_cancelled();  // only this thread may ask the host
      std::this_thread::yield();
    }
    if (part.failure) failure = std::exchange(part.failure, nullptr);
  }
  turn_.unlock();
  if (failure) std::rethrow_exception(failure);
}

void ThreadPool::help(int worker, uint32_t seen) {
  while (!is_stopping_) {
    if (!spin_until([&] { return jobs_posted_ != seen; })) {
      ++helpers_asleep_;
      jobs_posted_.wait(seen);
      --helpers_asleep_;
    }
    seen = jobs_posted_;
    if (!is_open_) continue;
    // The caller closes the job and then looks for helpers inside, so one of the two sees the other.
    parts_[worker].is_inside = true;
    if (is_open_) work(worker);
    parts_[worker].is_inside = false;
  }
}

void ThreadPool::work(int worker) {
  const RunScope scope(run_);
  try {
    for (int i = 0; i < size(); ++i) {
      Part& part = parts_[(worker + i) % size()];
      while (part.next.load(std::memory_order_relaxed) < part.end) {
        check_cancelled();
        const int64_t begin = part.next.fetch_add(grain_, std::memory_order_relaxed);
        if (begin < part.end) job_.call(job_.closure, begin, std::min(begin + grain_, part.end), worker);
      }
    }
  } catch (...) {
    parts_[worker].failure = std::current_exception();
  }
}

}  // namespace graphrun::cpu
