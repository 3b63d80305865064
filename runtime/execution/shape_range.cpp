#include "runtime/execution/shape_range.h"

#include <algorithm>
#include <functional>
#include <set>

#include "graph/error.h"

namespace graphrun {
namespace {

/// Each one triples the corners.
constexpr size_t kMostGroups = 6;

}  // namespace

ShapeRange::ShapeRange(std::vector<Shape> least, std::vector<Shape> most)
    : least_(std::move(least)), most_(std::move(most)) {
  for (size_t input = 0; input < least_.size(); ++input) {
    if (!std::ranges::equal(least_[input], most_[input], std::less_equal()))
      fail_argument("{} to {} is no range of shapes", least_[input], most_[input]);
    element_count(least_[input]);
    element_count(most_[input]);
    for (size_t axis = 0; axis < least_[input].size(); ++axis) {
      const Group group{axis, least_[input][axis], most_[input][axis]};
      if (group.least < group.most && std::ranges::count(groups_, group) == 0) groups_.push_back(group);
    }
  }
  if (groups_.size() > kMostGroups)
    fail_unsupported("{} different ranges are over the limit of {}", groups_.size(), kMostGroups);
}

std::vector<Shape> ShapeRange::shapes_at(const Point& point) const {
  std::vector<Shape> shapes = least_;
  for (size_t input = 0; input < shapes.size(); ++input) {
    for (size_t axis = 0; axis < shapes[input].size(); ++axis) {
      const auto group = std::ranges::find(groups_, Group{axis, least_[input][axis], most_[input][axis]});
      if (group != groups_.end()) shapes[input][axis] = point[group - groups_.begin()];
    }
  }
  return shapes;
}

ShapeRange::Point ShapeRange::largest() const {
  return random_point([](int64_t /*least*/, int64_t most) { return most; });
}

std::vector<ShapeRange::Point> ShapeRange::samples(int64_t consecutive, double growth) const {
  // Sizes 0 and 1 have plans of their own, so each is a corner.
  std::set<Point> points{{}};
  for (const Group& group : groups_) {
    std::set<Point> longer;
    for (Point point : points) {
      point.push_back(0);
      for (const int64_t size : {group.least, int64_t{1}, group.most}) {
        point.back() = std::max(size, group.least);
        longer.insert(point);
      }
    }
    points = std::move(longer);
  }
  for (Point point : {*points.begin(), largest()}) {
    for (size_t i = 0; i < groups_.size(); ++i) {
      const int64_t corner = point[i];
      for (int64_t& size = point[i] = groups_[i].least; size < groups_[i].most; ++size) {
        points.insert(point);
        if (size - groups_[i].least >= consecutive)
          size = static_cast<int64_t>(static_cast<double>(size) * growth);
      }
      point[i] = corner;
    }
  }
  return {points.begin(), points.end()};
}

}  // namespace graphrun
