// Non-maximum suppression. Each choice depends on those before it, so the host carries it out.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <optional>

#include "graph/run_control.h"
#include "ir/ops/op.h"

namespace graphrun::ir {
namespace {

struct DetectionBox {
  float low[2];
  float high[2];

  static DetectionBox from(std::span<const float> v, bool centred) {
    if (centred) return {{v[0] - v[2] / 2, v[1] - v[3] / 2}, {v[0] + v[2] / 2, v[1] + v[3] / 2}};
    return {{std::min(v[0], v[2]), std::min(v[1], v[3])}, {std::max(v[0], v[2]), std::max(v[1], v[3])}};
  }

  float area() const { return std::max(high[0] - low[0], 0.0F) * std::max(high[1] - low[1], 0.0F); }
};

/// Held side by side, so that a candidate meets several at once.
class KeptBoxes {
 public:
  int64_t size() const { return size_; }

  void add(const DetectionBox& box) {
    const int64_t lane = size_++ % kLanes;
    if (lane == 0) groups_.emplace_back();  // its other boxes are empty, and overlap nothing
    Group& group = groups_.back();
    for (const int axis : {0, 1}) {
      group.low[axis][lane] = box.low[axis];
      group.high[axis][lane] = box.high[axis];
    }
    group.area[lane] = box.area();
  }

  bool overlap(const DetectionBox& box, float limit) const {
    const float area = box.area();
    return std::ranges::any_of(groups_, [&](const Group& group) {
      const auto shared_side = [&](int axis) {
        const Floats side = (group.high[axis] < box.high[axis] ? group.high[axis] : box.high[axis]) -
                            (box.low[axis] < group.low[axis] ? group.low[axis] : box.low[axis]);
        return side < 0 ? 0 : side;
      };
      const Floats shared = shared_side(0) * shared_side(1);
      const auto overlaps = (shared > 0) & (shared / (area + group.area - shared) > limit);
      return std::bit_cast<std::array<uint64_t, 2>>(overlaps) != std::array<uint64_t, 2>{};
    });
  }

 private:
  static constexpr int64_t kLanes = 4;
  using Floats = float __attribute__((vector_size(kLanes * sizeof(float))));

  struct Group {
    Floats low[2];
    Floats high[2];
    Floats area;
  };

  std::vector<Group> groups_;
  int64_t size_ = 0;
};

/// Gives positions by falling score, the earlier of equals first. Often few are wanted, so it sorts them only
/// as they are.
class Ranking {
 public:
  Ranking(std::span<const float> scores, std::optional<float> threshold) {
    for (int64_t position = 0; const float score : scores) {
      if (!std::isnan(score) && (!threshold || !(score <= *threshold)))
        entries_.emplace_back(-score, position);
      ++position;
    }
  }

  std::optional<int64_t> next() {
    constexpr int64_t kFirstSorted = 256;
    if (taken_ == std::ssize(entries_)) return std::nullopt;
    if (taken_ == sorted_) {
      sorted_ = std::min(std::max(kFirstSorted, 4 * sorted_), std::ssize(entries_));
      std::nth_element(entries_.begin() + taken_, entries_.begin() + sorted_, entries_.end());
      std::sort(entries_.begin() + taken_, entries_.begin() + sorted_);
    }
    return entries_[taken_++].second;
  }

 private:
  std::vector<std::pair<float, int64_t>> entries_;
  int64_t taken_ = 0;
  int64_t sorted_ = 0;
};

std::vector<Tensor> suppress_boxes(const Node& node, std::span<const Tensor> inputs) {
  const Tensor boxes = inputs[0].cast(DType::F32);
  const Tensor scores = inputs[1].cast(DType::F32);
  if (scores.rank() != 3 || boxes.shape() != Shape{scores.shape()[0], scores.shape()[2], 4})
    fail_argument("boxes {} do not go with scores {}", inputs[0].type(), inputs[1].type());
  const auto is_given = [&](size_t index) { return index < inputs.size() && inputs[index].size() > 0; };
  const int64_t most = is_given(2) ? inputs[2].at(0).as<int64_t>() : 0;
  const float overlap = is_given(3) ? inputs[3].at(0).as<float>() : 0;
  const auto least = is_given(4) ? std::optional(inputs[4].at(0).as<float>()) : std::nullopt;
  const bool centred = attributes_with_defaults(node).flag("centred");
  const int64_t classes = scores.shape()[1];
  const int64_t count = scores.shape()[2];

  Integers triples;
  for (int64_t row = 0; row * count < scores.size(); ++row) {
    Ranking ranking(scores.values<float>().subspan(row * count, count), least);
    for (KeptBoxes kept; kept.size() < most;) {
      check_cancelled();
      const std::optional<int64_t> i = ranking.next();
      if (!i) break;
      const auto box =
          DetectionBox::from(boxes.values<float>().subspan((row / classes * count + *i) * 4, 4), centred);
      if (kept.overlap(box, overlap)) continue;
      kept.add(box);
      triples.insert(triples.end(), {row / classes, row % classes, *i});
    }
  }
  return {Tensor::of({std::ssize(triples) / 3, 3}, triples)};
}

constexpr OpDefinition kSelectionOps[] = {
    {"non_max_suppression", "boxes scores most? overlap? least_score?", "centred=0",
     "Of boxes [batch, n, 4] with scores [batch, classes, n], at most `most` a class, best first, as i64 "
     "rows (batch, class, box). A box is two corners, or a centre and sizes",
     nullptr, suppress_boxes},
};

}  // namespace

OpFamily selection_ops() { return {"Selection", kSelectionOps}; }

}  // namespace graphrun::ir
