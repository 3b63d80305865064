#include "graph/log.h"

#include <pthread.h>

#include <atomic>
#include <memory>
#include <mutex>

namespace graphrun {
namespace {

constexpr int kLogNothing = static_cast<int>(LogLevel::Warning) + 1;

struct LogState {
  std::atomic<int> least = kLogNothing;
  std::recursive_mutex mutex;  // a handler may call back into the library
  LogHandler handler;
};

// Never destroyed: other threads may log while the process exits.
LogState& log_state() {
  static auto* state = new LogState;
  return *state;
}

// A fork cannot wait for a handler, which may itself be waiting for the thread that forks.
[[maybe_unused]] const int kLogForkHandler = [] {
  log_state();
  return pthread_atfork(nullptr, nullptr, [] { std::construct_at(&log_state().mutex); });
}();

}  // namespace

void set_log_handler(LogHandler handler, LogLevel least) {
  LogState& state = log_state();
  const std::lock_guard lock(state.mutex);
  state.least = handler ? static_cast<int>(least) : kLogNothing;
  state.handler = std::move(handler);
}

bool log_enabled(LogLevel level) { return static_cast<int>(level) >= log_state().least; }

void log_message(LogLevel level, const std::string& message) {
  LogState& state = log_state();
  const std::lock_guard lock(state.mutex);
  if (log_enabled(level)) state.handler(level, message);
}

}  // namespace graphrun
