#include "graph/fork.h"

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "graph/run_control.h"

namespace graphrun {
namespace {

std::atomic<uint32_t> generation = 1;
std::atomic<bool> is_forking = false;
std::atomic<int> threads_in_barriers = 0;
thread_local int barrier_depth = 0;

/// Polls, because a condition variable would remember waiters that the child does not have.
template <class Condition>
void sleep_until(const Condition& condition) {
  using std::chrono::microseconds;
  for (microseconds pause(10); !condition(); pause = std::min(2 * pause, microseconds(1000)))
    std::this_thread::sleep_for(pause);
}

int own_barriers() { return barrier_depth > 0 ? 1 : 0; }

void before_fork() {
  sleep_until([] { return !is_forking.exchange(true); });
  sleep_until([] { return threads_in_barriers == own_barriers(); });
}

void after_fork_in_parent() { is_forking = false; }

void after_fork_in_child() {
  ++generation;
  threads_in_barriers = own_barriers();
  is_forking = false;
}

[[maybe_unused]] const int kForkHandlers =
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);

}  // namespace

uint32_t fork_generation() { return generation.load(std::memory_order_relaxed); }

void ForkBarrier::enter() {
  if (barrier_depth++ > 0) return;
  // Each side announces itself and then looks for the other, so at least one of the two sees the other.
  for (++threads_in_barriers; is_forking; ++threads_in_barriers) {
    --threads_in_barriers;
    sleep_until([] { return !is_forking; });
  }
}

void ForkBarrier::leave() {
  if (--barrier_depth == 0) --threads_in_barriers;
}

bool WorkMutex::try_lock() { return holder_.exchange(fork_generation()) != fork_generation(); }

void WorkMutex::lock() {
  sleep_until([&] {
    check_cancelled();
    return try_lock();
  });
}

}  // namespace graphrun
