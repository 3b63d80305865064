#include "codegen/cpu/schedule/segments.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace graphrun::codegen::cpu {
namespace {

/// Each has code of its own.
constexpr size_t kMostSegments = 4;
constexpr size_t kMostSegmentedExprs = 32;

constexpr int64_t kFewestSegmentedVectors = 4;
constexpr int64_t kLongestScalarSegment = 4;

/// Where it holds along `axis`, if it depends on nothing else.
std::optional<std::pair<int64_t, int64_t>> range_of_check(const Expr& expr, int axis) {
  if (expr.kind != Expr::Kind::InRange || expr.index.terms().size() != 1 ||
      expr.index.coefficient(axis) != 1 || !expr.index.offset().is_static() || !expr.extent.is_static())
    return std::nullopt;
  return std::pair(-expr.index.constant(), expr.extent.fixed() - expr.index.constant());
}

}  // namespace

std::vector<Segment> find_segments(const Kernel& kernel, int axis, int64_t item_length, int lanes) {
  const auto starts_anywhere = [&](const auto& access) {
    return may_start_anywhere(kernel, access.index, axis, lanes);
  };
  if (kernel.exprs.size() > kMostSegmentedExprs || kernel.extents[axis] < kFewestSegmentedVectors * lanes ||
      !std::ranges::all_of(kernel.exprs, starts_anywhere) ||
      !std::ranges::all_of(kernel.stores, starts_anywhere))
    return {};
  std::set<int64_t> cuts{0};
  for (const Expr& expr : kernel.exprs) {
    const auto range = range_of_check(expr, axis);
    if (!range) continue;
    for (const int64_t cut : {range->first, range->second}) {
      if (cut > 0 && !always_at_most(kernel.extent(axis), cut)) cuts.insert(cut);
    }
  }
  if (cuts.size() == 1 || cuts.size() > kMostSegments) return {};
  std::vector<Segment> segments;
  for (auto cut = cuts.begin(); cut != cuts.end();) {
    Segment& segment = segments.emplace_back(Segment{.begin = *cut});
    if (++cut != cuts.end()) segment.end = *cut;
    const int64_t of_line = axis == 0 ? 1 : kernel.extent(axis).content();
    segment.granule =
        std::gcd(std::gcd(segment.begin, segment.end.value_or(0)), std::gcd(of_line, item_length));
    segment.goes_by_elements =
        segment.end.value_or(kernel.extents[axis]) - segment.begin <= kLongestScalarSegment &&
        (segment.end || kernel.extent(axis).is_static());
    for (int id = 0; id < std::ssize(kernel.exprs); ++id) {
      const auto range = range_of_check(kernel.exprs[id], axis);
      if (!range) continue;
      const bool holds = range->first <= segment.begin && segment.begin < range->second;
      (holds ? segment.passed_checks : segment.failed_checks).push_back(id);
    }
  }
  return segments;
}

}  // namespace graphrun::codegen::cpu
