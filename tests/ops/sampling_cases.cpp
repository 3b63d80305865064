#include <cmath>

#include "graph/format.h"
#include "graph/random.h"
#include "tests/ops/op_case.h"

namespace graphrun::test {
namespace {

/// Each box comes twice with one score, and meets no other. They are more than are ranked at first.
OpCase boxes_in_pairs() {
  constexpr int64_t kPairs = 350;
  std::vector<float> boxes;
  std::vector<float> scores;
  Integers expected(3 * kPairs);
  for (int64_t pair = 0; pair < kPairs; ++pair) {
    const int64_t rank = pair * 37 % kPairs;
    const auto left = static_cast<float>(2 * pair);
    boxes.insert(boxes.end(), {-1, left, 1, left + 1, -1, left, 1, left + 1});
    scores.insert(scores.end(), 2, static_cast<float>(-rank));
    expected[3 * rank + 2] = 2 * pair;
  }
  return op_case("non_max_suppression_of_many", "non_max_suppression",
                 {Tensor::of({1, 2 * kPairs, 4}, boxes), Tensor::of({1, 1, 2 * kPairs}, scores)},
                 {ints({1000}), f32({}, {0.5})}, {}, {Tensor::of({kPairs, 3}, expected)});
}

OpCase bags_of_rows(int64_t width) {
  return {format("bags_of_rows_of_{}", width),
          {noise({50, width}), random_tensor({DType::I64, {5, 31}}, 1, -50, 50),
           noise({5, 31, 1}, DType::F32, 2)},
          [](GraphBuilder& g, const Vars& x) {
            const Var rows = g.op("gather", {x[0], x[1]});
            return Vars{reduce_sum(rows, {1}), reduce_sum(g.op("gather", {x[0] * 2, x[1]}) * x[2], {1})};
          }};
}

OpCase long_max_pool(int64_t taps, int64_t stride, int64_t dilation) {
  constexpr int64_t kLength = 700;
  constexpr int64_t kPadding = 20;
  const Tensor x = noise({1, 1, kLength});
  std::vector<float> maxima;
  for (int64_t start = -kPadding; start + (taps - 1) * dilation < kLength + kPadding; start += stride) {
    float& largest = maxima.emplace_back(-INFINITY);
    for (int64_t i = start; i < start + taps * dilation; i += dilation)
      largest = i >= 0 && i < kLength ? std::max(largest, x.at(i).as<float>()) : largest;
  }
  return op_case("max_pool_of_" + std::to_string(taps) + "_taps", "max_pool", {x}, {},
                 {{"window", Integers{taps}},
                  {"strides", Integers{stride}},
                  {"dilations", Integers{dilation}},
                  {"pads", Integers{kPadding, kPadding}}},
                 {f32({1, 1, std::ssize(maxima)}, maxima)});
}

}  // namespace

OpCases sampling_cases() {
  const Tensor doubling = f32({4}, {1, 2, 4, 8});
  const Tensor square = f32({1, 1, 2, 2}, {1, 2, 3, 4});
  return {
      op_case("resize_nearest_repeats", "resize", {i64({2, 2}, {1, 2, 3, 4})}, {ints({2, 4})}, {},
              {i64({2, 4}, {1, 1, 2, 2, 3, 3, 4, 4})}),
      op_case("resize_nearest_by_scale", "resize", {doubling}, {Tensor(), f32({1}, {0.75})},
              {{"coordinates", "asymmetric"}, {"rounding", "floor"}}, {f32({3}, {1, 2, 4})}),
      op_case("resize_nearest_divides_by_its_scale_in_f32", "resize", {ints({0, 1, 2, 3, 4, 5, 6})},
              {Tensor(), f32({1}, {0.6F})}, {{"coordinates", "asymmetric"}, {"rounding", "floor"}},
              {ints({0, 1, 3, 5})}),
      op_case("resize_nearest_unshifted", "resize", {doubling}, {ints({2})},
              {{"coordinates", "half_pixel_unshifted"}, {"rounding", "floor"}}, {f32({2}, {2, 8})}),
      op_case("resize_nearest_ceil_if_shrinking", "resize", {f32({1, 4}, {1, 2, 3, 4})},
              {Tensor(), f32({2}, {2, 0.6F})},
              {{"coordinates", "asymmetric"}, {"rounding", "ceil_if_shrinking"}},
              {f32({2, 2}, {1, 3, 1, 3})}),
      op_case("resize_linear", "resize", {f32({2, 2}, {0, 2, 4, 6})}, {ints({3, 3})},
              {{"filter", "linear"}, {"coordinates", "align_corners"}},
              {f32({3, 3}, {0, 1, 2, 2, 3, 4, 4, 5, 6})}),
      op_case("resize_cubic", "resize", {doubling}, {ints({6})},
              {{"filter", "cubic"}},  // from ONNX Runtime 1.32
              {f32({6}, {0.9131949F, 1.3125F, 2.304401F, 3.383103F, 6.1875F, 8.347222F})}),
      op_case("resize_antialiased", "resize", {f32({6}, {1, 2, 4, 8, 16, 32})}, {ints({2})},
              {{"filter", "linear"}, {"antialias", true}, {"exclude_outside", true}}, {f32({2}, {3, 16.5})}),
      op_case("resize_two_axes_at_once", "resize", {noise({2, 3, 18, 21}, DType::F16)},
              {ints({2, 3, 27, 40})}, {{"filter", "linear"}}, {}),
      op_case("resize_antialiased_planes", "resize", {noise({4, 45, 110})}, {ints({4, 12, 20})},
              {{"filter", "linear"}, {"antialias", true}}, {}),
      op_case("grid_sample_of_many_channels", "grid_sample", {noise({2, 12, 9, 20}), noise({2, 7, 19, 2})},
              {}, {}, {}),
      op_case("grid_sample_of_neighbouring_taps", "grid_sample",
              {noise({2, 3, 40, 150}), noise({2, 11, 27, 2})}, {}, {}, {}),
      op_case("grid_sample_of_whole_rows", "grid_sample", {noise({2, 37, 19, 21}), noise({2, 23, 20, 2})}, {},
              {}, {}),
      bags_of_rows(3),
      bags_of_rows(7),
      bags_of_rows(20),
      bags_of_rows(128),
      bags_of_rows(300),
      op_case("resize_area", "resize", {doubling}, {ints({3})}, {{"filter", "area"}},
              {f32({3}, {1.25, 3, 7})}),
      op_case("grid_sample", "grid_sample", {square, f32({1, 1, 3, 2}, {0, 0, 0.5, -0.5, 1, 1})}, {}, {},
              {f32({1, 1, 1, 3}, {2.5, 2, 1})}),
      op_case("grid_sample_reflects", "grid_sample", {square, f32({1, 1, 1, 2}, {3, 1})}, {},
              {{"filter", "nearest"}, {"outside", "reflect"}, {"align_corners", true}},
              {f32({1, 1, 1, 1}, {3})}),
      op_case("affine_grid", "affine_grid", {f32({1, 2, 3}, {2, 0, 1, 0, 1, 5})}, {ints({1, 1, 1, 2})}, {},
              {f32({1, 1, 2, 2}, {0, 5, 2, 5})}),
      op_case(
          "roi_align_of_many_channels", "roi_align",
          {noise({1, 40, 9, 11}), f32({3, 4}, {0, 0, 9, 8, 1.5, 0.5, 4, 7, -2, 3, 12, 10}), ints({0, 0, 0})},
          {}, {{"size", Integers{7, 7}}, {"samples", 2}}, {}),
      op_case("roi_align", "roi_align", {square, f32({2, 4}, {0, 0, 2, 2, 1, 0, 2, 1}), ints({0, 0})}, {}, {},
              {f32({2, 1, 1, 1}, {2.5, 2})}),
      op_case("max_pool_positions", "max_pool", {f32({1, 2, 3}, {1, 7, 7, 9, 2, 3})}, {},
              {{"window", Integers{2}}}, {f32({1, 2, 2}, {7, 7, 9, 3}), i64({1, 2, 2}, {1, 1, 3, 5})}),
      op_case("average_pool_an_axis_at_a_time", "average_pool", {f32({1, 1, 2, 3}, {1, 2, 3, 4, 5, 6})}, {},
              {{"window", Integers{5, 5}}, {"pads", Integers{4, 3, 0, 0}}},
              {f32({1, 1, 2, 2}, {1.5, 2, 3, 3.5})}),
      op_case("average_pool_never_counts_overhang", "average_pool", {f32({1, 1, 2}, {2, 4})}, {},
              {{"window", Integers{2}},
               {"strides", Integers{2}},
               {"pads", Integers{1, 0}},
               {"ceil_mode", true},
               {"count_padding", true}},
              {f32({1, 1, 2}, {1, 4})}),
      op_case("non_max_suppression", "non_max_suppression",
              {f32({1, 3, 4}, {0, 0, 2, 2, 2, 2.1F, 0, 0.1F, 5, 5, 6, 6}),
               f32({1, 2, 3}, {0.8F, 0.9F, 0.5, 0.9F, 0.8F, 0.1F})},
              {ints({3}), f32({}, {0.5}), f32({}, {0.2F})}, {}, {i64({3, 3}, {0, 0, 1, 0, 0, 2, 0, 1, 0})}),
      op_case(
          "unique_signs", "unique", {f32({5}, {0, -2, -0.0F, -INFINITY, 1})}, {}, {},
          {f32({4}, {-INFINITY, -2, 0, 1}), ints({3, 1, 0, 4}), ints({2, 1, 2, 0, 3}), ints({1, 1, 2, 1})}),
      op_case("unique_integers", "unique", {ints({5, -1, 5, INT64_MIN})}, {}, {}, {ints({INT64_MIN, -1, 5})}),
      boxes_in_pairs(),
      long_max_pool(47, 1, 1),
      long_max_pool(170, 2, 3),
      op_case("unique", "unique", {f32({5}, {3, NAN, 1, 3, NAN})}, {}, {},
              {f32({3}, {1, 3, NAN}), ints({2, 0, 1}), ints({1, 2, 0, 1, 2}), ints({1, 2, 2})}),
      op_case("unique_columns_as_they_occur", "unique", {i64({2, 3}, {2, 1, 2, 5, 5, 5})}, {},
              {{"axis", 1}, {"sorted", false}}, {i64({2, 2}, {2, 1, 5, 5})}),
      // SplitMix64 from seed 0 begins 0xe220a8..., 0x6e789e..., 0x06c45d...
      op_case("random_uniform", "random_uniform", {ints({3})}, {}, {},
              {f32({3}, {0.8833108F, 0.431528F, 0.02643377F})}),
      op_case("random_normal", "random_normal", {ints({3})}, {}, {},
              {f32({3}, {-0.4109113F, 0.3445921F, -0.2299189F})}),
      op_case("lrn", "lrn", {f32({1, 3}, {1, 2, 3})}, {}, {{"size", 3}, {"alpha", 1.0}, {"beta", 1.0}},
              {f32({1, 3}, {1.0F / 6, 2.0F / 15, 3.0F / 14})}),
  };
}

}  // namespace graphrun::test
