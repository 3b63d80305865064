#include "codegen/cpu/schedule/sharing.h"

#include <algorithm>

namespace graphrun::codegen::cpu {

int64_t even_block(int64_t extent, int64_t most, int64_t unit) {
  const int64_t units = ceil_div(extent, unit);
  return ceil_div(units, ceil_div(units, std::max<int64_t>(most / unit, 1))) * unit;
}

Integers finer_blocks(int64_t extent, int64_t block, int64_t unit, int threads) {
  constexpr int64_t kMostPartsPerThread = 8;
  Integers blocks{block};
  while (threads > 1 && blocks.back() > unit && extent / blocks.back() < kMostPartsPerThread * threads)
    blocks.push_back(even_block(extent, blocks.back() - unit, unit));
  return blocks;
}

double cycles_to_finish(double cycles, int64_t tasks, double longest, int threads) {
  constexpr double kTaskStartCycles = 300;
  constexpr double kStraggling = 0.15;  // of a task, as threads never run at quite the same speed
  const double usual = cycles / static_cast<double>(tasks) + kTaskStartCycles;
  return static_cast<double>(ceil_div(tasks, threads) - 1) * usual + (1 + kStraggling) * longest;
}

}  // namespace graphrun::codegen::cpu
