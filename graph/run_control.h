// What bounds a run: its cancellation, and the host memory that it may take. Planning, folding and kernels
// are all subject to these, so they find them through the thread instead of through every signature.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <thread>

#include "graph/memory_budget.h"

namespace graphrun {

class RunControl {
 public:
  static constexpr std::chrono::milliseconds kPollPeriod{20};

  explicit RunControl(std::shared_ptr<MemoryBudget> host_memory) : host_memory_(std::move(host_memory)) {}

  /// Begins a run on this thread, and forgets any earlier cancel().
  void start();

  /// From any thread.
  void cancel() { cancelled_ = true; }

  /// Also consults `wants_to_stop`, if that is due and this is the thread that began the run.
  bool is_cancelled();

  MemoryBudget& host_memory() const { return *host_memory_; }

  /// If set, it is asked about once in each kPollPeriod of a run.
  std::function<bool()> wants_to_stop;

 private:
  const std::shared_ptr<MemoryBudget> host_memory_;
  std::atomic<bool> cancelled_ = false;
  std::thread::id caller_;
  std::chrono::steady_clock::time_point next_poll_;
};

/// While it lives, this thread works for a run. A thread that helps another passes on that one's current().
class RunScope {
 public:
  explicit RunScope(RunControl* control);
  ~RunScope();
  RunScope(const RunScope&) = delete;
  RunScope& operator=(const RunScope&) = delete;

  /// Null outside any run.
  static RunControl* current();

 private:
  RunControl* outer_;
};

/// Fails with Cancelled if this thread's run is. It takes nanoseconds: call it at least every few
/// milliseconds, and never within a ForkBarrier.
void check_cancelled();

/// Counts host memory against the limit of this thread's run, if any, for as long as the result is held.
std::shared_ptr<void> reserve_for_run(int64_t bytes);

/// Like allocate_in_huge_pages, and counted in the same way.
std::shared_ptr<std::byte> allocate_for_run(int64_t bytes);

}  // namespace graphrun
