#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <vector>

namespace graphrun::command {

class Stopwatch {
 public:
  double microseconds() const {
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// By nearest rank. `samples` must not be empty, and is reordered.
inline double percentile(std::vector<double>& samples, double percent) {
  const auto rank = static_cast<size_t>(std::ceil(percent * static_cast<double>(samples.size()) / 100));
  const auto sample = samples.begin() + (std::max<size_t>(rank, 1) - 1);
  std::ranges::nth_element(samples, sample);
  return *sample;
}

}  // namespace graphrun::command
