// Selections in which each choice depends on those before it. The host carries them out.
#include <algorithm>
#include <cmath>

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

  bool overlaps(const DetectionBox& other, float limit) const {
    const float shared = DetectionBox{{std::max(low[0], other.low[0]), std::max(low[1], other.low[1])},
                                      {std::min(high[0], other.high[0]), std::min(high[1], other.high[1])}}
                             .area();
    return shared > 0 && shared / (area() + other.area() - shared) > limit;
  }
};

std::vector<Tensor> suppress_boxes(const Node& node, std::span<const Tensor> inputs) {
  const Tensor boxes = inputs[0].cast(DType::F32);
  const Tensor scores = inputs[1].cast(DType::F32);
  if (scores.rank() != 3 || boxes.shape() != Shape{scores.shape()[0], scores.shape()[2], 4})
    fail_argument("boxes {} do not go with scores {}", inputs[0].type(), inputs[1].type());
  const auto is_given = [&](size_t index) { return index < inputs.size() && inputs[index].size() > 0; };
  const int64_t most = is_given(2) ? inputs[2].at(0).as<int64_t>() : 0;
  const float overlap = is_given(3) ? inputs[3].at(0).as<float>() : 0;
  const float least = is_given(4) ? inputs[4].at(0).as<float>() : 0;
  const bool centred = attributes_with_defaults(node).flag("centred");
  const int64_t classes = scores.shape()[1];
  const int64_t count = scores.shape()[2];

  Integers triples;
  for (int64_t row = 0; row * count < scores.size(); ++row) {
    const std::span<const float> score = scores.values<float>().subspan(row * count, count);
    Integers candidates = axis_range(0, count);
    std::erase_if(candidates,
                  [&](int64_t i) { return std::isnan(score[i]) || (is_given(4) && score[i] <= least); });
    std::ranges::stable_sort(candidates, [&](int64_t a, int64_t b) { return score[a] > score[b]; });
    std::vector<DetectionBox> kept;
    for (const int64_t i : candidates) {
      if (std::ssize(kept) >= most) break;
      const auto box =
          DetectionBox::from(boxes.values<float>().subspan((row / classes * count + i) * 4, 4), centred);
      if (std::ranges::any_of(kept,
                              [&](const DetectionBox& better) { return box.overlaps(better, overlap); }))
        continue;
      kept.push_back(box);
      triples.insert(triples.end(), {row / classes, row % classes, i});
    }
  }
  return {Tensor::of({std::ssize(triples) / 3, 3}, triples)};
}

/// The positions of equal rows, in ascending order of the rows. All NaNs are one value, the largest.
std::vector<Integers> group_equal_rows(const Tensor& rows) {
  const int64_t count = rows.shape()[0];
  const int64_t width = count == 0 ? 0 : rows.size() / count;
  const auto precedes = [&](int64_t a, int64_t b) {
    for (int64_t k = 0; k < width; ++k) {
      const auto left = rows.at(a * width + k).as<long double>();  // exact for every dtype
      const auto right = rows.at(b * width + k).as<long double>();
      if (std::isnan(left) != std::isnan(right)) return std::isnan(right);
      if (left < right || right < left) return left < right;
    }
    return false;
  };
  Integers order = axis_range(0, count);
  std::ranges::stable_sort(order, precedes);
  std::vector<Integers> groups;
  for (const int64_t row : order) {
    if (groups.empty() || precedes(groups.back()[0], row)) groups.emplace_back();
    groups.back().push_back(row);
  }
  return groups;
}

std::vector<Tensor> find_unique(const Node& node, std::span<const Tensor> inputs) {
  const Tensor x = node.attributes.has("axis") ? inputs[0] : inputs[0].reshaped({inputs[0].size()});
  const int64_t axis = normalize_axis(node.attributes.integer("axis", 0), x.rank());
  Integers order = axis_range(0, x.rank());
  std::rotate(order.begin(), order.begin() + axis, order.begin() + axis + 1);
  const Tensor rows = x.transposed(order);
  Tensor inverse = Tensor::uninitialized({DType::I64, {rows.shape()[0]}});
  std::vector<Integers> groups = group_equal_rows(rows);
  if (!attributes_with_defaults(node).flag("sorted")) std::ranges::sort(groups);

  const Shape row_shape(rows.shape().begin() + 1, rows.shape().end());
  const int64_t row_bytes = element_count(row_shape) * size_of(x.dtype());
  Tensor values = Tensor::uninitialized({x.dtype(), joined({std::ssize(groups)}, row_shape)});
  Integers firsts;
  Integers counts;
  for (const Integers& group : groups) {
    std::copy_n(rows.data() + group[0] * row_bytes, row_bytes,
                values.mutable_data() + std::ssize(firsts) * row_bytes);
    for (const int64_t row : group) inverse.set(row, firsts.size());
    firsts.push_back(group[0]);
    counts.push_back(std::ssize(group));
  }
  return {values.transposed(inverse_permutation(order)), Tensor::integers(firsts), inverse,
          Tensor::integers(counts)};
}

constexpr OpDefinition kSelectionOps[] = {
    {"non_max_suppression", "boxes scores most? overlap? least_score?", "centred=0",
     "Of boxes [batch, n, 4] with scores [batch, classes, n], at most `most` a class, best first, as i64 "
     "rows (batch, class, box). A box is two corners, or a centre and sizes",
     nullptr, suppress_boxes},
    {"unique", "x", "axis sorted=1",
     "The distinct elements or slices, sorted or as they occur; then, as i64, where each first occurs, which "
     "one each input is, and their counts",
     nullptr, find_unique},
};

}  // namespace

OpFamily selection_ops() { return {"Selection", kSelectionOps}; }

}  // namespace graphrun::ir
