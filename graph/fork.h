// The child of a fork has the parent's memory but only one of its threads, so a lock that another thread held
// would stay held for ever. Short critical sections keep a fork waiting; the child takes over long ones.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

namespace graphrun {

/// 1 in the first process, and one more in each child.
uint32_t fork_generation();

/// While any exists, fork() on another thread waits. They nest. The code within must not log or otherwise
/// call the host program, which may hold a lock of its own around the fork, as Python does.
class ForkBarrier {
 public:
  ForkBarrier() { enter(); }
  ~ForkBarrier() { leave(); }
  ForkBarrier(const ForkBarrier&) = delete;
  ForkBarrier& operator=(const ForkBarrier&) = delete;

 private:
  static void enter();
  static void leave();
};

/// Locks a mutex within a ForkBarrier.
class ForkSafeLock {
 public:
  explicit ForkSafeLock(std::mutex& mutex) : lock_(mutex) {}

 private:
  ForkBarrier barrier_;
  std::lock_guard<std::mutex> lock_;
};

/// A mutex for long work that can be begun again. A child finds it free, and a cancelled run stops waiting.
class WorkMutex {
 public:
  void lock();
  bool try_lock();
  void unlock() { holder_ = 0; }

 private:
  std::atomic<uint32_t> holder_ = 0;  // the generation that holds it
};

}  // namespace graphrun
