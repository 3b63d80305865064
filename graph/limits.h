// What a model may ask for. Each limit is far above real models and is checked before memory is spent.
#pragma once

#include <cstdint>

namespace graphrun::limits {

inline constexpr int64_t kRank = 32;
inline constexpr int64_t kElements = int64_t{1} << 40;  // in one tensor
inline constexpr int64_t kNodes = 10'000'000;           // in a graph, and instructions in one stage
inline constexpr int64_t kTimeSteps = 200'000;          // of a loop that is unrolled for its gradient
inline constexpr int64_t kNesting = 64;                 // regions within regions

}  // namespace graphrun::limits
