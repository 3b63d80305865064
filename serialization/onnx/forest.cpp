#include "serialization/onnx/forest.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "graph/error.h"
#include "graph/limits.h"

namespace graphrun::onnx {
namespace {

constexpr double kAnyNumber = std::numeric_limits<double>::infinity();  // as a bound: only NaN fails
constexpr double kNoNumber = std::numeric_limits<double>::quiet_NaN();

/// The b for which x ≤ b says x < limit.
double just_below(double limit) {
  return limit == -kAnyNumber ? kNoNumber : std::nextafter(limit, -kAnyNumber);
}

}  // namespace

Forest::Forest(std::span<const Split> splits, int64_t leaf_count, std::vector<Link> roots)
    : roots_(std::move(roots)), branches_(splits.size()) {
  const auto check = [&](Link link) {
    if (link < -leaf_count || link >= std::ssize(splits)) fail_file("a tree leads to a node that it lacks");
  };
  std::ranges::for_each(roots_, check);
  for (size_t i = 0; i < splits.size(); ++i) {
    check(splits[i].if_true);
    check(splits[i].if_false);
    if (splits[i].feature < 0 || splits[i].feature > limits::kElements)
      fail_file("a tree tests feature {}", splits[i].feature);
    const Branch branch = branch_for(splits[i]);  // which may add others
    branches_[i] = branch;
  }
  measure();
}

Forest::Branch Forest::branch_for(const Split& split) {
  const int64_t column = 2 * split.feature;
  const Link if_missing =
      split.holds_if_missing || split.test == Test::NonMember ? split.if_true : split.if_false;
  if (split.test == Test::Member || split.test == Test::NonMember) {
    Reals members = split.values;
    std::erase_if(members, [](double member) { return std::isnan(member); });
    std::ranges::sort(members);
    const bool wanted = split.test == Test::Member;
    const Link if_not = wanted ? split.if_false : split.if_true;
    const Link first = search(split.feature, members, wanted ? split.if_true : split.if_false, if_not);
    if (members.empty() || if_missing != if_not) return {column, kAnyNumber, first, if_missing};
    return branches_[first];
  }

  const double limit = split.values.at(0);
  if (std::isnan(limit)) return {column, kAnyNumber, split.if_false, if_missing};
  const bool holds_below = split.test == Test::LessEqual || split.test == Test::Less;
  const bool limit_is_below = split.test == Test::LessEqual || split.test == Test::Greater;
  const Link below = holds_below ? split.if_true : split.if_false;
  const Link above = holds_below ? split.if_false : split.if_true;
  if (if_missing == above) return {column, limit_is_below ? limit : just_below(limit), below, above};
  return {column + 1, limit_is_below ? just_below(-limit) : -limit, above, below};
}

/// A binary search, in which NaN is not found.
Forest::Link Forest::search(int64_t feature, std::span<const double> sorted, Link if_found, Link if_not) {
  if (sorted.empty()) return if_not;
  const size_t middle = sorted.size() / 2;
  const Link below = search(feature, sorted.first(middle), if_found, if_not);
  const Link above = search(feature, sorted.subspan(middle + 1), if_found, if_not);
  return add(
      {2 * feature, just_below(sorted[middle]), below, add({2 * feature, sorted[middle], if_found, above})});
}

Forest::Link Forest::add(const Branch& branch) {
  branches_.push_back(branch);
  return std::ssize(branches_) - 1;
}

/// Kahn's order, since branches may share a child.
void Forest::measure() {
  Integers parents(branches_.size());
  for (const Branch& branch : branches_) {
    for (const Link child : {branch.if_true, branch.if_false}) {
      if (child >= 0) ++parents[child];
    }
  }
  std::vector<Link> downward;
  for (Link link = 0; link < std::ssize(branches_); ++link) {
    if (parents[link] == 0) downward.push_back(link);
  }
  for (size_t i = 0; i < downward.size(); ++i) {
    const Branch& branch = branches_[downward[i]];
    for (const Link child : {branch.if_true, branch.if_false}) {
      if (child >= 0 && --parents[child] == 0) downward.push_back(child);
    }
  }
  if (downward.size() != branches_.size()) fail_file("the branches of a tree form a cycle");
  sizes_.resize(branches_.size());
  for (size_t i = downward.size(); i-- > 0;) {
    const Branch& branch = branches_[downward[i]];
    const Size a = size_below(branch.if_true);
    const Size b = size_below(branch.if_false);
    sizes_[downward[i]] = {1 + std::max(a.depth, b.depth),
                           std::min(1 + a.tests + b.tests, limits::kElements)};
  }
}

/// Breadth first from each root in turn, so that a tree lies together and its busiest places share cache
/// lines.
Forest::WalkTables Forest::walk_tables(const Integers& trees) const {
  std::vector<Link> places;
  for (const int64_t tree : trees) places.push_back(roots_[tree]);
  Integers first_child(branches_.size(), -1);
  const auto add_children = [&](Link link) {
    if (link < 0 || first_child[link] >= 0) return;
    first_child[link] = std::ssize(places);
    places.insert(places.end(), {branches_[link].if_false, branches_[link].if_true});
  };
  for (size_t root = 0, next = trees.size(); root < trees.size(); ++root) {
    add_children(places[root]);
    while (next < places.size()) add_children(places[next++]);
  }

  WalkTables tables;
  for (const Link link : places) {
    const bool is_leaf = link < 0;  // whose test never holds, and leads to itself
    tables.columns.push_back(is_leaf ? 0 : branches_[link].column);
    tables.bounds.push_back(is_leaf ? kNoNumber : branches_[link].bound);
    tables.children.push_back(is_leaf ? std::ssize(tables.leaves) : first_child[link]);
    tables.leaves.push_back(is_leaf ? ~link : -1);
  }
  return tables;
}

/// Grows each tree from one leaf: a test keeps the rows that fail it, and moves the others to a new leaf.
Forest::SmallTables Forest::small_tables(const Integers& trees, int64_t width) const {
  SmallTables tables;
  size_t rows = 0;
  for (const int64_t tree : trees) {
    std::vector<Link> ends{roots_[tree]};
    for (size_t source = 0; source < ends.size(); ++source) {
      while (ends[source] >= 0) {
        const Branch& branch = branches_[ends[source]];
        tables.columns.push_back(branch.column);
        tables.bounds.push_back(branch.bound);
        tables.sources.push_back(static_cast<int64_t>(source));
        ends[source] = branch.if_false;
        ends.push_back(branch.if_true);
      }
      tables.leaves.push_back(~ends[source]);
    }
    ++rows;
    tables.columns.resize(rows * width, 0);
    tables.bounds.resize(rows * width, kNoNumber);
    tables.sources.resize(rows * width, 0);
    tables.leaves.resize(rows * (width + 1), -1);
  }
  return tables;
}

}  // namespace graphrun::onnx
