#include "tools/serve/stop_signal.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <system_error>

namespace graphrun::serve {
namespace {

std::atomic<int> stop_event = -1;
std::atomic<bool> stop_was_raised = false;

void raise_stop(int /*signal*/) {
  const int saved = errno;
  stop_was_raised = true;
  ::eventfd_write(stop_event, 1);
  errno = saved;
}

struct sigaction stop_on(int signal, int flags) {
  struct sigaction action = {};
  action.sa_handler = raise_stop;
  action.sa_flags = SA_RESTART | flags;
  struct sigaction previous = {};
  ::sigaction(signal, &action, &previous);
  return previous;
}

}  // namespace

StopSignal::StopSignal() {
  stop_event = ::eventfd(0, EFD_CLOEXEC);
  if (stop_event < 0) throw std::system_error(errno, std::generic_category(), "eventfd");
  stop_was_raised = false;
  previous_terminate_ = stop_on(SIGTERM, 0);
  previous_interrupt_ = stop_on(SIGINT, static_cast<int>(SA_RESETHAND));
}

StopSignal::~StopSignal() {
  ::sigaction(SIGTERM, &previous_terminate_, nullptr);
  ::sigaction(SIGINT, &previous_interrupt_, nullptr);
  ::close(stop_event.exchange(-1));
}

void StopSignal::raise() { raise_stop(0); }
bool StopSignal::is_raised() const { return stop_was_raised; }
int StopSignal::descriptor() const { return stop_event; }

}  // namespace graphrun::serve
