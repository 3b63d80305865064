// The shapes at which a range of inputs is tried, so that all plans and kernels for it come to exist.
#pragma once

#include <cstddef>
#include <vector>

#include "graph/shape.h"

namespace graphrun {

class ShapeRange {
 public:
  /// A shape for each input, for both ends. Axes with the same position and bounds move together.
  ShapeRange(std::vector<Shape> least, std::vector<Shape> most);

  using Point = Integers;  // a size for each such group of axes

  std::vector<Shape> shapes_at(const Point& point) const;
  Point largest() const;

  /// Every corner, and each group swept along the two edges through the least and the largest. A sweep takes
  /// `consecutive` sizes one by one, which meets every remainder, and then multiplies by `growth`.
  std::vector<Point> samples(int64_t consecutive, double growth) const;

  /// A group's size is drawn by `draw(least, most)`.
  template <class Draw>
  Point random_point(Draw&& draw) const {
    Point point;
    for (const Group& group : groups_) point.push_back(draw(group.least, group.most));
    return point;
  }

 private:
  struct Group {
    size_t axis;
    int64_t least;
    int64_t most;

    bool operator==(const Group&) const = default;
  };

  std::vector<Shape> least_;
  std::vector<Shape> most_;
  std::vector<Group> groups_;
};

}  // namespace graphrun
