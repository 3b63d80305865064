#pragma once

#include <cstdint>

namespace graphrun::ir {

/// Which windows along the last axis repay having their other axes reduced first, in a kernel of its own.
struct WindowLimits {
  int64_t fewest_taps = 0;
  int64_t fewest_terms = 0;  // of all windows

  /// Unless it is 0, lines of taps that are aligned runs of so many are fast as they are.
  int64_t whole_run = 0;

  bool takes_halves = false;
};

}  // namespace graphrun::ir
