#include "ir/folding_cost.h"

#include <algorithm>

#include "graph/limits.h"
#include "ir/builder.h"

namespace graphrun::ir {
namespace {

// Any value may take this much, which is some megabytes and some tens of milliseconds,
constexpr int64_t kFreeFoldingElements = 1 << 20;
constexpr double kFreeFoldingSteps = 1 << 26;

// and this much for each element of its sources. A word of packed weights holds up to eight.
constexpr int64_t kFoldingElementsPerSource = 8;
constexpr double kFoldingStepsPerSource = 32;

/// A matmul goes in tiles. This lets in a table of positions times a weight, which every run would repeat.
constexpr double kMultiplyAddsPerStep = 8;

double steps_to_evaluate(Value value) {
  const auto size = static_cast<double>(value.size());
  const auto times = [&](int64_t count) { return size * static_cast<double>(count); };
  if (!is_head(value.definition().primitive)) return size;
  switch (as_head(value.definition().primitive)) {
    case HeadKind::PackedMatMul: return times(value.operand(0).dim(-1));
    case HeadKind::MatMul: return times(value.operand(0).dim(-1)) / kMultiplyAddsPerStep;
    case HeadKind::Conv: return times(value.operand(1).size() / value.dim(-1));
    case HeadKind::Attention: return times(2 * value.operand(1).dim(-2));
    case HeadKind::Fourier: return times(value.operand(0).dim(1));
    case HeadKind::Scan:
    case HeadKind::ArgSort:
    case HeadKind::Scatter: break;
  }
  return size;
}

}  // namespace

FoldingCost FoldingCost::of(Value value) {
  if (value.is(Primitive::Constant)) return {.sources = value.size()};
  return {.largest = value.size(), .longest = steps_to_evaluate(value)};
}

void FoldingCost::include(const FoldingCost& operand) {
  sources = std::min(sources + operand.sources, limits::kElements);
  largest = std::max(largest, operand.largest);
  longest = std::max(longest, operand.longest);
}

bool FoldingCost::is_cheap() const {
  return largest <= kFreeFoldingElements + kFoldingElementsPerSource * sources &&
         longest <= kFreeFoldingSteps + kFoldingStepsPerSource * static_cast<double>(sources);
}

}  // namespace graphrun::ir
