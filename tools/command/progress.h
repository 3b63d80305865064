#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace graphrun::command {

/// Training's progress on standard error: a bar that is redrawn on a terminal, and elsewhere a line now and
/// then.
class Progress {
 public:
  explicit Progress(int64_t step_count);
  ~Progress() { end_line(); }
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  void record_step(double loss, int64_t examples);

  /// Before any other output.
  void end_line();

  /// Without the first step, which compiles; 0 until there is another.
  double examples_per_second() const;

 private:
  using Clock = std::chrono::steady_clock;

  std::string describe(double loss) const;

  const int64_t step_count_;
  const bool is_terminal_;
  bool has_open_line_ = false;
  int64_t steps_ = 0;
  int64_t examples_ = 0;
  Clock::time_point started_;
  Clock::time_point last_step_;
  Clock::time_point last_shown_ = Clock::now();
};

}  // namespace graphrun::command
