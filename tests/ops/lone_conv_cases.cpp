// Convolutions with their channels first and no other beside them, and their transposes.
#include <cmath>

#include "graph/format.h"
#include "tests/ops/op_case.h"

namespace graphrun::test {
namespace {

struct TransposedConv {
  int64_t taps;
  int64_t stride;
  int64_t padding;
  int64_t extra;
  int64_t groups;
  int64_t filters = 3;  // of each group
};

/// By the definition: each element of x [1, c, h, w] adds its multiple of the filters to the result.
Tensor added_filters(const Tensor& x, const Tensor& w, const TransposedConv& conv) {
  const auto grown = [&](int64_t extent) {
    return (extent - 1) * conv.stride + conv.taps - 2 * conv.padding + conv.extra;
  };
  const Shape& in = x.shape();
  const int64_t filters = w.shape()[1];
  const Shape out{1, filters * conv.groups, grown(in[2]), grown(in[3])};
  Tensor sums = Tensor::full({DType::F32, out}, 0);
  for (int64_t i = 0; i < x.size(); ++i) {
    const int64_t channel = i / (in[2] * in[3]);
    const int64_t filter_size = filters * conv.taps * conv.taps;
    for (int64_t j = 0; j < filter_size; ++j) {
      const int64_t plane = channel / (in[1] / conv.groups) * filters + j / (conv.taps * conv.taps);
      const int64_t row = i / in[3] % in[2] * conv.stride + j / conv.taps % conv.taps - conv.padding;
      const int64_t column = i % in[3] * conv.stride + j % conv.taps - conv.padding;
      if (row < 0 || row >= out[2] || column < 0 || column >= out[3]) continue;
      const int64_t place = (plane * out[2] + row) * out[3] + column;
      sums.set(place, sums.at(place).as<double>() +
                          x.at(i).as<double>() * w.at(channel * filter_size + j).as<double>());
    }
  }
  return sums;
}

OpCase transposed_case(const TransposedConv& conv, int64_t side) {
  Tensor x = noise({1, 4, side, side + 1});
  x.set(side + 3, INFINITY);  // which only its own window may spread
  const Tensor w = noise({4, conv.filters, conv.taps, conv.taps}, DType::F32, 2);
  return op_case(format("transposed_conv_{}_by_{}_less_{}", conv.taps, conv.stride, conv.padding),
                 "conv_transpose", {x}, {w},
                 {{"strides", Integers(2, conv.stride)},
                  {"pads", Integers(4, conv.padding)},
                  {"output_padding", Integers(2, conv.extra)},
                  {"groups", conv.groups}},
                 {added_filters(x, w, conv)});
}

OpCase lone_case(const std::string& name, const Shape& input, const Shape& weights,
                 const Attributes& attributes, DType dtype = DType::F32) {
  return op_case("lone_conv_" + name, "conv", {noise(input, dtype)},
                 {noise(weights, dtype, 2), noise({weights[0]}, dtype, 3)}, attributes, {});
}

}  // namespace

OpCases lone_conv_cases() {
  return {
      lone_case("taps_as_filters", {1, 16, 60, 67}, {3, 16, 5, 5}, {{"pads", Integers{2, 2, 2, 2}}}),
      lone_case("deep_taps_as_filters", {2, 96, 19, 23}, {7, 96, 4, 4}, {{"pads", Integers{1, 2, 0, 3}}}),
      lone_case("dilated_taps_as_filters", {2, 9, 130, 75}, {2, 9, 6, 4},
                {{"pads", Integers{0, 7, 1, 0}}, {"strides", Integers{2, 1}}, {"dilations", Integers{1, 3}}}),
      lone_case("pointwise", {2, 5, 17, 16}, {7, 5, 1, 1}, {}),
      lone_case("pointwise_in_groups", {2, 6, 17, 16}, {9, 2, 1, 1}, {{"groups", 3}}),
      lone_case("shallow_groups", {2, 6, 17, 19}, {27, 2, 2, 2},
                {{"groups", 3}, {"pads", Integers{1, 0, 0, 1}}}),
      lone_case("filters_of_each_channel", {2, 3, 300}, {12, 1, 3}, {{"groups", 3}}, DType::F16),
      lone_case("channels_apart", {2, 15, 11, 12}, {3, 5, 3, 2},
                {{"groups", 3}, {"strides", Integers{1, 2}}}),
      lone_case("channels_apart_for_two_filters", {1, 24, 121, 130}, {4, 12, 5, 5},
                {{"groups", 2}, {"strides", Integers{2, 2}}, {"pads", Integers{2, 1, 0, 2}}}),
      lone_case("pixels_as_planes", {2, 9, 37, 3}, {4, 3, 3, 3},
                {{"channels_last", true}, {"pads", Integers{1, 0, 2, 1}}}),
      lone_case("frames_as_planes", {3, 170, 5}, {1, 5, 3},
                {{"channels_last", true}, {"strides", Integers{4}}}),
      lone_case("two_planes_f16", {1, 2, 150, 160}, {10, 2, 3, 3}, {{"pads", Integers(4, 1)}}, DType::F16),
      lone_case("pointwise_of_few_pixels", {1, 6, 9, 10}, {4, 3, 1, 1},
                {{"groups", 2}, {"strides", Integers{3, 3}}}),
      lone_case("ragged_groups_f16", {1, 18, 40, 40}, {48, 6, 3, 3},
                {{"groups", 3}, {"pads", Integers(4, 1)}}, DType::F16),
      lone_case("depthwise_volume", {2, 12, 7, 6, 9}, {12, 1, 3, 2, 3},
                {{"groups", 12},
                 {"strides", Integers{2, 1, 1}},
                 {"dilations", Integers{2, 1, 1}},
                 {"pads", Integers{1, 0, 1, 2, 1, 1}}}),
      lone_case("stem", {1, 2, 35, 33}, {19, 2, 3, 3},
                {{"strides", Integers{2, 2}}, {"pads", Integers{1, 0, 1, 2}}}),
      lone_case("depthwise", {1, 3, 300}, {3, 1, 3},
                {{"groups", 3}, {"dilations", Integers{2}}, {"pads", Integers{2, 2}}}, DType::F16),
      lone_case("edges", {2, 1, 9, 75}, {2, 1, 3, 3}, {{"pads", Integers(4, 1)}}),
      lone_case("filters_jammed_in_threes", {2, 2, 6, 70}, {9, 2, 3, 3}, {{"pads", Integers(4, 1)}}),
      unary_case("chain_of_slim_convs", noise({2, 3, 7, 53}),
                 [](Var x) {
                   const auto conv = [](Var y, int64_t filters, int64_t channels) {
                     const Var w = y.builder->constant(noise({filters, channels, 3, 3}, DType::F32, 2));
                     return y.builder->op("conv", {y, w}, {{"pads", Integers(4, 1)}});
                   };
                   const Var narrow = relu(conv(relu(conv(x, 20, 3)), 4, 20));
                   return conv(narrow + conv(tanh(conv(narrow, 5, 4)), 4, 5), 18, 4);
                 }),
      lone_case("colours", {1, 3, 8, 37}, {3, 3, 5, 4}, {{"pads", Integers{2, 1, 0, 3}}}, DType::F16),
      lone_case("bands_of_a_sound", {2, 2, 403}, {3, 2, 7},
                {{"strides", Integers{5}}, {"dilations", Integers{2}}, {"pads", Integers{6, 3}}}),
      lone_case("few_planes_of_a_volume", {1, 1, 5, 6, 31}, {2, 1, 2, 3, 3},
                {{"strides", Integers{1, 2, 2}}, {"pads", Integers(6, 1)}}),
      transposed_case({.taps = 3, .stride = 2, .padding = 1, .extra = 1, .groups = 1}, 4),
      transposed_case({.taps = 3, .stride = 2, .padding = 0, .extra = 0, .groups = 1, .filters = 20}, 20),
      transposed_case({.taps = 5, .stride = 2, .padding = 1, .extra = 0, .groups = 1}, 37),
      transposed_case({.taps = 5, .stride = 4, .padding = 2, .extra = 1, .groups = 1, .filters = 1}, 18),
      transposed_case({.taps = 4, .stride = 3, .padding = 4, .extra = 2, .groups = 1}, 5),
      transposed_case({.taps = 5, .stride = 2, .padding = 0, .extra = 0, .groups = 2}, 3),
      transposed_case({.taps = 4, .stride = 2, .padding = 3, .extra = 0, .groups = 4}, 5),
      transposed_case({.taps = 8, .stride = 4, .padding = 2, .extra = 0, .groups = 4, .filters = 1}, 6),
      transposed_case({.taps = 6, .stride = 3, .padding = 1, .extra = 1, .groups = 2}, 4),
      transposed_case({.taps = 2, .stride = 2, .padding = 0, .extra = 0, .groups = 1}, 16),
      transposed_case({.taps = 4, .stride = 3, .padding = 1, .extra = 2, .groups = 1, .filters = 16}, 17),
      transposed_case({.taps = 7, .stride = 5, .padding = 0, .extra = 3, .groups = 2}, 4),
      transposed_case({.taps = 2, .stride = 3, .padding = 0, .extra = 1, .groups = 1, .filters = 13}, 5),
      transposed_case({.taps = 1, .stride = 2, .padding = 0, .extra = 1, .groups = 1}, 5),
  };
}

}  // namespace graphrun::test
