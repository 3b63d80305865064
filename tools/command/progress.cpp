#include "tools/command/progress.h"

#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <utility>

#include "tools/command/console.h"

namespace graphrun::command {
namespace {

constexpr std::chrono::milliseconds kRedrawPeriod{100};
constexpr std::chrono::milliseconds kLogPeriod{10'000};
constexpr int64_t kBarWidth = 20;

}  // namespace

Progress::Progress(int64_t step_count)
    : step_count_(step_count), is_terminal_(::isatty(STDERR_FILENO) != 0) {}

double Progress::examples_per_second() const {
  return steps_ > 1
             ? static_cast<double>(examples_) / std::chrono::duration<double>(last_step_ - started_).count()
             : 0;
}

std::string Progress::describe(double loss) const {
  const int64_t filled = kBarWidth * steps_ / step_count_;
  std::string text = format("[{}{}] step {}/{}, loss {:.5g}", std::string(filled, '#'),
                            std::string(kBarWidth - filled, '.'), steps_, step_count_, loss);
  if (steps_ < 2) return text;
  const double step_seconds =
      std::chrono::duration<double>(last_step_ - started_).count() / static_cast<double>(steps_ - 1);
  const int64_t left = std::llround(step_seconds * static_cast<double>(step_count_ - steps_));
  return text + format(", {:.0f} examples/s, {}:{:02}:{:02} left", examples_per_second(), left / 3600,
                       left / 60 % 60, left % 60);
}

void Progress::record_step(double loss, int64_t examples) {
  last_step_ = Clock::now();
  if (++steps_ == 1) {
    started_ = last_step_;
  } else {
    examples_ += examples;
  }
  if (steps_ < step_count_ && last_step_ - last_shown_ < (is_terminal_ ? kRedrawPeriod : kLogPeriod)) return;
  last_shown_ = last_step_;
  if (!is_terminal_) return write_note(describe(loss));
  std::fputs(("\r" + describe(loss) + "\033[K").c_str(), stderr);
  has_open_line_ = true;
}

void Progress::end_line() {
  if (std::exchange(has_open_line_, false)) std::fputc('\n', stderr);
}

}  // namespace graphrun::command
