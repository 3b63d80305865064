#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <memory>
#include <thread>
#include <vector>

#include "graph/fork.h"
#include "graph/run_control.h"

namespace graphrun::cpu {

/// Shares a range of items between the calling thread and its helpers.
///
/// Worker i starts on part i of every range, so that it meets the same rows from one step to the next, and
/// then takes what the others have not reached. A caller therefore never waits for a helper that has not
/// begun. The helpers serve one caller at a time: any other does its own work meanwhile, as they would only
/// compete for cores.
class ThreadPool {
 public:
  /// One pool for each size in the process, for as long as it is held.
  static std::shared_ptr<ThreadPool> shared(int size);

  /// `size` counts the caller. The helpers start when they are first needed.
  explicit ThreadPool(int size);
  ~ThreadPool();

  int size() const { return static_cast<int>(parts_.size()); }

  /// Calls body(begin, end, worker) on disjoint ranges that cover [0, count), with no two calls of one worker
  /// in [0, size()) at once. If any throws, one of the exceptions is thrown here when all have ended. The
  /// helpers work for the caller's run, and if that is cancelled they begin no further range.
  template <class Body>
  void for_ranges(int64_t count, const Body& body) {
    run({count, &body, [](const void* closure, int64_t begin, int64_t end, int worker) {
           (*static_cast<const Body*>(closure))(begin, end, worker);
         }});
  }

 private:
  struct Job {
    int64_t count;
    const void* closure;
    void (*call)(const void* closure, int64_t begin, int64_t end, int worker);
  };

  struct alignas(64) Part {
    std::atomic<int64_t> next = 0;
    int64_t end = 0;

    // Of the worker that starts here.
    std::atomic<bool> is_inside = false;
    std::exception_ptr failure;
  };

  void run(const Job& job);
  void start_helpers();
  void forget_helpers();
  void help(int worker, uint32_t seen);
  void work(int worker);

  std::vector<Part> parts_;
  std::vector<std::thread> helpers_;
  uint32_t helpers_generation_ = 0;  // of the process that started them

  // Written by the caller that holds `turn_`, while no helper is inside.
  Job job_{};
  RunControl* run_ = nullptr;
  int64_t grain_ = 1;

  WorkMutex turn_;
  alignas(64) std::atomic<uint32_t> jobs_posted_ = 0;
  std::atomic<bool> is_open_ = false;
  std::atomic<bool> is_stopping_ = false;
  alignas(64) std::atomic<int> helpers_asleep_ = 0;
};

}  // namespace graphrun::cpu
