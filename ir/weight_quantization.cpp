#include "ir/weight_quantization.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <optional>
#include <set>
#include <span>
#include <utility>

namespace graphrun::ir {
namespace {

/// Smaller weights save little, and are often a network's first or last, which are the most sensitive.
constexpr int64_t kFewestQuantizedElements = 1 << 13;

/// With f32 scales a weight takes 5 bits, or 8.25.
constexpr int64_t kBlockOfFourBits = 32;
constexpr int64_t kBlockOfEightBits = 128;

/// Of the elements that share a scale, so that the scales stay small beside them.
constexpr int64_t kFewestSharingScale = 16;

/// As the attributes of `dequantize`: one scale for each block along the axis, or with no blocks for each
/// position on it.
struct Grouping {
  int bits = 8;
  int64_t axis = 0;
  int64_t block = 0;

  Shape scales_shape(Shape shape) const {
    if (block == 0) return {shape[axis]};
    shape[axis] = ceil_div(shape[axis], block);
    return shape;
  }

  /// Calls visit(element, scale), with the row-major position of each.
  void for_each(const Shape& shape, const auto& visit) const {
    const int64_t inner = element_count({shape.begin() + axis + 1, shape.end()});
    const int64_t lines = element_count(shape) / inner;
    for (int64_t line = 0; line < lines; ++line) {
      const int64_t position = line % shape[axis];
      const int64_t first =
          block == 0 ? position
                     : (line / shape[axis] * ceil_div(shape[axis], block) + position / block) * inner;
      for (int64_t i = 0; i < inner; ++i) visit(line * inner + i, block == 0 ? first : first + i);
    }
  }
};

/// The element of the largest magnitude in each group, with its sign.
std::vector<float> extremes(const Tensor& weights, const Grouping& grouping) {
  const std::span values = weights.values<float>();
  std::vector<float> found(element_count(grouping.scales_shape(weights.shape())));
  grouping.for_each(weights.shape(), [&](int64_t element, int64_t group) {
    if (std::abs(values[element]) > std::abs(found[group])) found[group] = values[element];
  });
  return found;
}

/// The axis that gives the finest steps. Of filters that is the outputs', in whichever layout they come.
Grouping finest_grouping(const Tensor& weights) {
  std::multimap<double, Grouping> by_error;
  for (int64_t axis = 0; axis < weights.rank(); ++axis) {
    const Grouping grouping{.axis = axis};
    const std::vector<float> ranges = extremes(weights, grouping);
    const double error = std::inner_product(ranges.begin(), ranges.end(), ranges.begin(), 0.0) /
                         static_cast<double>(ranges.size());
    by_error.emplace(weights.size() / weights.shape()[axis] < kFewestSharingScale ? INFINITY : error,
                     grouping);
  }
  return by_error.begin()->second;
}

struct Encoding {
  Tensor codes;
  Tensor scales;
};

/// The extreme of a group becomes the lowest code, so that none of the sixteen goes unused.
Encoding encode(const Tensor& weights, const Grouping& grouping, DType dtype) {
  const auto lowest = static_cast<float>(-(1 << (grouping.bits - 1)));
  std::vector<float> steps = extremes(weights, grouping);
  for (float& step : steps) step /= grouping.bits == 4 ? lowest : lowest + 1;
  const Tensor scales = Tensor::of(grouping.scales_shape(weights.shape()), steps).cast(dtype);
  const Tensor rounded_scales = scales.cast(DType::F32);

  Tensor codes = Tensor::uninitialized({DType::I8, weights.shape()});
  const std::span values = weights.values<float>();
  const std::span divisors = rounded_scales.values<float>();
  const std::span out = codes.mutable_values<int8_t>();
  grouping.for_each(weights.shape(), [&](int64_t element, int64_t group) {
    const float code = divisors[group] == 0 ? 0 : std::nearbyint(values[element] / divisors[group]);
    out[element] = static_cast<int8_t>(std::clamp(code, lowest, -lowest - 1));
  });
  return {codes, scales};
}

Tensor as_nibbles(const Tensor& codes) {
  Tensor bytes = Tensor::full({DType::U8, {ceil_div(codes.size(), 2)}}, 0);
  const std::span out = bytes.mutable_values<uint8_t>();
  for (size_t i = 0; const int8_t code : codes.values<int8_t>()) {
    out[i / 2] |= static_cast<uint8_t>((code & 15) << (i % 2 * 4));
    ++i;
  }
  return bytes;
}

/// Finds the stored tensors that serve as weights, and how they are read.
class WeightFinder {
 public:
  WeightFinder(const Graph& graph, int bits) : graph_(graph), bits_(bits) { visit(graph.body); }

  /// Nothing where any grouping will do.
  std::map<ValueId, std::optional<Grouping>> weights;

 private:
  void visit(const Region& region) {
    static const std::set<std::string_view> kFiltering{"conv", "depthwise_conv", "conv_transpose"};
    static const std::set<std::string_view> kRecurrent{"rnn", "gru", "lstm"};
    for (const Node& node : region.nodes) {
      for (const Region& inner : node.regions) visit(inner);
      if (node.outputs.size() == 1 && !node.inputs.empty()) producers_[node.outputs[0]] = &node;
      if (node.inputs.size() < 2) continue;
      if (node.op == "matmul") {
        add(node.inputs[1], node.attributes.flag("transpose_b") ? 1 : 0, bits_);
        add(node.inputs[0], node.attributes.flag("transpose_a") ? 0 : 1, bits_);
      }
      if (node.op == "gather" && node.attributes.integer("axis", 0) == 0) add(node.inputs[0], 1, 8);
      if (kFiltering.contains(node.op) || kRecurrent.contains(node.op)) add(node.inputs[1], std::nullopt, 8);
      if (kRecurrent.contains(node.op) && node.inputs.size() > 2) add(node.inputs[2], std::nullopt, 8);
    }
  }

  /// Whether a transpose of a matrix swaps its axes; nothing if that is not known.
  std::optional<bool> swaps_axes(const Node& transpose) const {
    if (transpose.inputs.size() < 2 || transpose.inputs[1] == kNoValue) return true;
    const std::optional<Tensor>& order = graph_.values[transpose.inputs[1]].data;
    if (!order || order->size() != 2) return std::nullopt;
    return order->copy().to_integers()[0] != 0;
  }

  /// `depth_axis` is that of a matrix along which sums are taken.
  void add(ValueId id, std::optional<int64_t> depth_axis, int bits) {
    static const std::set<std::string_view> kKeeping{"identity", "cast", "cast_like", "widen"};
    static const std::set<std::string_view> kRearranging{"reshape", "move_axis", "squeeze", "expand_dims",
                                                         "slice"};
    constexpr int kMostViews = 16;
    for (int views = 0; views < kMostViews && producers_.contains(id); ++views) {
      const Node& node = *producers_.at(id);
      if (node.op == "transpose") {
        const std::optional<bool> swaps = swaps_axes(node);
        depth_axis =
            swaps && depth_axis ? std::optional(*swaps ? 1 - *depth_axis : *depth_axis) : std::nullopt;
      } else if (kRearranging.contains(node.op)) {
        depth_axis.reset();
      } else if (!kKeeping.contains(node.op)) {
        return;
      }
      id = node.inputs[0];
    }
    if (id == kNoValue || graph_.values[id].kind == ValueKind::Placeholder) return;
    const std::optional<Tensor>& data = graph_.values[id].data;
    if (!data || !is_float(data->dtype()) || data->rank() < 2 || data->size() < kFewestQuantizedElements)
      return;
    std::optional<Grouping>& grouping = weights[id];
    if (!depth_axis || data->rank() != 2 || (grouping && grouping->bits >= bits)) return;
    grouping = {bits, *depth_axis, bits == 4 ? kBlockOfFourBits : kBlockOfEightBits};
  }

  const Graph& graph_;
  const int bits_;
  std::map<ValueId, const Node*> producers_;
};

}  // namespace

QuantizedWeights quantize_weights(Graph& graph, int bits) {
  QuantizedWeights totals;
  const auto add_value = [&](ValueKind kind, std::optional<Tensor> data) {
    totals.bytes_after += data ? data->byte_size() : 0;
    graph.values.push_back({.kind = kind, .data = std::move(data)});
    return static_cast<ValueId>(graph.values.size() - 1);
  };
  std::vector<Node> decoding;
  const auto found = WeightFinder(graph, bits).weights;
  for (const auto& [id, wanted] : found) {
    const Tensor original = *graph.values[id].data;
    const Tensor weights = original.copy().cast(DType::F32);
    if (!std::ranges::all_of(weights.values<float>(), [](float x) { return std::isfinite(x); })) continue;
    const Grouping grouping = wanted ? *wanted : finest_grouping(weights);
    const Encoding encoding = encode(weights, grouping, original.dtype());
    const std::string name = graph.values[id].name;

    ValueId codes =
        add_value(ValueKind::Variable, grouping.bits == 4 ? as_nibbles(encoding.codes) : encoding.codes);
    if (grouping.bits == 4) {
      const ValueId shape = add_value(ValueKind::Constant, Tensor::integers(weights.shape()));
      decoding.push_back(
          {"unpack_nibbles", name, {codes, shape}, {add_value(ValueKind::Computed, {})}, {{"signed", true}}});
      codes = decoding.back().outputs[0];
    }
    decoding.push_back({"dequantize",
                        name,
                        {codes, add_value(ValueKind::Variable, encoding.scales)},
                        {id},
                        {{"axis", grouping.axis}, {"block", grouping.block}}});
    graph.values[id] = {.name = name};
    ++totals.count;
    totals.bytes_before += original.byte_size();
  }
  graph.body.nodes.insert(graph.body.nodes.begin(), decoding.begin(), decoding.end());
  validate(graph);
  return totals;
}

}  // namespace graphrun::ir
