#include "graph/run_control.h"

#include <utility>

#include "graph/error.h"
#include "graph/huge_pages.h"

namespace graphrun {
namespace {

/// Smaller blocks, such as shapes and scalars, cost about as much to count as to allocate.
constexpr int64_t kLeastCountedBytes = 64 << 10;

thread_local RunControl* current_run = nullptr;

bool is_counted(int64_t bytes) { return current_run != nullptr && bytes >= kLeastCountedBytes; }

}  // namespace

void RunControl::start() {
  cancelled_.store(false, std::memory_order_relaxed);
  if (!wants_to_stop) return;
  caller_ = std::this_thread::get_id();
  next_poll_ = std::chrono::steady_clock::now() + kPollPeriod;
}

bool RunControl::is_cancelled() {
  if (cancelled_.load(std::memory_order_relaxed)) return true;
  if (!wants_to_stop || std::this_thread::get_id() != caller_ ||
      std::chrono::steady_clock::now() < next_poll_)
    return false;
  if (wants_to_stop()) cancel();
  next_poll_ = std::chrono::steady_clock::now() + kPollPeriod;
  return cancelled_;
}

RunScope::RunScope(RunControl* control) : outer_(std::exchange(current_run, control)) {}
RunScope::~RunScope() { current_run = outer_; }
RunControl* RunScope::current() { return current_run; }

void check_cancelled() {
  RunControl* const run = current_run;
  if (run != nullptr && run->is_cancelled()) fail(ErrorKind::Cancelled, "the run was cancelled");
}

std::shared_ptr<void> reserve_for_run(int64_t bytes) {
  return is_counted(bytes) ? current_run->host_memory().reserve(bytes) : nullptr;
}

std::shared_ptr<std::byte> allocate_for_run(int64_t bytes) {
  return is_counted(bytes) ? current_run->host_memory().allocate(bytes, allocate_in_huge_pages)
                           : allocate_in_huge_pages(bytes);
}

}  // namespace graphrun
