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

/// From a page on, memcpy is faster than a loop, since it need not fetch the lines that it overwrites.
constexpr int64_t kFewestCopiedBytes = 4096;

/// Where it holds along `axis`, if it depends on nothing else.
std::optional<std::pair<int64_t, int64_t>> range_of_check(const Expr& expr, int axis) {
  if (expr.kind != Expr::Kind::InRange || expr.index.terms().size() != 1 ||
      expr.index.coefficient(axis) != 1 || !expr.index.offset().is_static() || !expr.extent.is_static())
    return std::nullopt;
  return std::pair(-expr.index.constant(), expr.extent.fixed() - expr.index.constant());
}

/// Nothing unless the segment's checks decide it.
std::optional<bool> holds_in(const Segment& segment, int condition) {
  if (condition == kNoGuard || std::ranges::count(segment.passed_checks, condition) > 0) return true;
  if (std::ranges::count(segment.failed_checks, condition) > 0) return false;
  return std::nullopt;
}

std::optional<int> find_copied_load(const Kernel& kernel, int axis, const Segment& segment) {
  if (kernel.reduces() || kernel.stores.size() != 1) return std::nullopt;
  const Store& store = kernel.stores[0];
  int id = store.value;
  while (kernel.exprs[id].kind == Expr::Kind::Apply && kernel.exprs[id].primitive == ir::Primitive::Select) {
    const std::optional<bool> holds = holds_in(segment, kernel.exprs[id].operands[0]);
    if (!holds) return std::nullopt;
    id = kernel.exprs[id].operands[*holds ? 1 : 2];
  }
  const Expr& load = kernel.exprs[id];
  const DType dtype = kernel.buffers[store.buffer].dtype;
  const auto goes_straight = [&](const auto& access) {
    return holds_in(segment, access.guard) == true && steady_stride(kernel, access.index, axis) == 1;
  };
  // Loading a bool makes it 0 or 1.
  const bool copies = load.kind == Expr::Kind::Load && kernel.buffers[load.buffer].dtype == dtype &&
                      dtype != DType::Bool && goes_straight(load) && goes_straight(store);
  const int64_t length = segment.end.value_or(kernel.extents[axis]) - segment.begin;
  return copies && length * size_of(dtype) >= kFewestCopiedBytes ? std::optional(id) : std::nullopt;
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
  if (cuts.size() > kMostSegments) return {};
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
    segment.copied_load = find_copied_load(kernel, axis, segment);
  }
  if (segments.size() == 1 && !segments[0].copied_load) return {};
  return segments;
}

}  // namespace graphrun::codegen::cpu
