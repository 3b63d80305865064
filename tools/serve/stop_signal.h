#pragma once

#include <csignal>

namespace graphrun::serve {

/// Raised by SIGTERM or SIGINT while it lives. A second SIGINT ends the process at once. A process has at
/// most one.
class StopSignal {
 public:
  StopSignal();
  ~StopSignal();
  StopSignal(const StopSignal&) = delete;
  StopSignal& operator=(const StopSignal&) = delete;

  void raise();
  bool is_raised() const;

  /// For poll(): it becomes readable when the signal is raised, and stays so.
  int descriptor() const;

 private:
  struct sigaction previous_terminate_;
  struct sigaction previous_interrupt_;
};

}  // namespace graphrun::serve
