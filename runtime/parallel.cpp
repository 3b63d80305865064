#include "runtime/parallel.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <thread>

#include "graph/run_control.h"

namespace graphrun {

void run_in_parallel(const std::vector<std::function<void()>>& tasks) {
  constexpr size_t kMostThreads = 16;
  std::vector<std::exception_ptr> failures(tasks.size());
  std::atomic<size_t> next = 0;
  const auto work = [&, run = RunScope::current()] {
    const RunScope scope(run);
    for (size_t task = next++; task < tasks.size(); task = next++) {
      try {
        check_cancelled();
        tasks[task]();
      } catch (...) {
        failures[task] = std::current_exception();
      }
    }
  };
  {
    std::vector<std::jthread> helpers;
    const size_t threads =
        std::min({tasks.size(), size_t{std::thread::hardware_concurrency()}, kMostThreads});
    while (helpers.size() + 1 < threads) helpers.emplace_back(work);
    work();
  }
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace graphrun
