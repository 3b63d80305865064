// Products that are large enough for the GPU's specialised tiles: split floats, short copies, gathered
// slabs, clusters and patches.
#include <cmath>

#include "graph/format.h"
#include "tests/ops/op_case.h"

namespace graphrun::test {
namespace {

OpCase dense_with_residual(std::string name, int64_t rows, int64_t depth, int64_t columns, DType dtype) {
  return {std::move(name),
          {noise({rows, depth}, dtype), noise({rows, columns}, dtype, 2)},
          [=](GraphBuilder& g, const Vars& x) {
            const Var product = matmul(x[0], g.constant(noise({depth, columns}, dtype, 3)));
            return Vars{tanh(product * 0.125 + g.constant(noise({columns}, dtype, 4))) + x[1]};
          }};
}

OpCase conv_of(std::string name, Tensor image, const Shape& weights, Attributes attributes) {
  attributes.set({"channels_last", true});
  attributes.set({"weight_layout", "o*i"});
  const DType dtype = image.dtype();
  return op_case(std::move(name), "conv", {std::move(image)},
                 {noise(weights, dtype, 2), noise({weights[0]}, dtype, 3)}, std::move(attributes), {});
}

/// Whole numbers have no remainder, which an infinity would turn into a NaN.
OpCase infinities_by_whole_numbers() {
  Tensor left = noise({2200, 40}).copy();
  Tensor right = noise({260, 40}, DType::F32, 2).copy();
  for (int64_t i = 0; i < left.size(); i += 3) left.set(i, static_cast<double>(i % 7 - 3));
  for (int64_t i = 0; i < right.size(); i += 2) right.set(i, static_cast<double>(i % 5 - 2));
  left.set(44, INFINITY);
  left.set(4001, -INFINITY);
  left.set(9000, NAN);
  right.set(129, INFINITY);
  right.set(444, -INFINITY);
  return op_case("split_floats_keep_infinities", "matmul", {left, right}, {}, {{"transpose_b", true}}, {});
}

void add_patch_cases(OpCases& cases) {
  const auto halves = [](Shape shape) { return noise(std::move(shape), DType::F16); };
  const Attributes same{{"padding", "same_upper"}};
  Tensor with_nan = halves({4, 93, 95, 8}).copy();
  with_nan.set(12345, NAN);
  cases.push_back(conv_of("patches_of_an_odd_depth_keep_nan_in_place", with_nan, {3, 3, 3, 8}, same));
  cases.push_back(conv_of("patches_of_bf16", noise({3, 101, 110, 16}, DType::BF16), {12, 2, 3, 16}, same));
  cases.push_back(conv_of("patches_at_a_stride", halves({2, 269, 125, 8}), {24, 3, 3, 8},
                          {{"strides", Integers{2, 1}}, {"pads", Integers{1, 0, 2, 1}}}));
  cases.push_back(conv_of("patches_of_a_dilated_line", halves({2, 17001, 24}), {2, 15, 24},
                          {{"dilations", Integers{3}}, {"pads", Integers{20, 22}}}));
  cases.push_back(conv_of("patches_in_groups", halves({2, 95, 92, 16}), {108, 2, 1, 8}, {{"groups", 2}}));
}

OpCase matmul_of(std::string name, const Shape& left, const Shape& right, DType dtype,
                 Attributes attributes = {}) {
  return op_case(std::move(name), "matmul", {noise(left, dtype), noise(right, dtype, 2)}, {},
                 std::move(attributes), {});
}

void add_gathered_cases(OpCases& cases) {
  cases.push_back(dense_with_residual("gathered_slabs_of_an_odd_depth", 127, 39, 300, DType::F16));
  cases.push_back(dense_with_residual("gathered_slabs_of_three_terms", 1300, 3, 1001, DType::BF16));
  cases.push_back(dense_with_residual("outer_products_of_odd_sides", 301, 2, 1001, DType::F16));
  cases.push_back(matmul_of("gathered_slabs_of_values", {5, 49, 520}, {5, 520, 18}, DType::F16));
  cases.push_back(
      matmul_of("gathered_slabs_of_floats", {3, 130, 70}, {3, 130, 77}, DType::F32, {{"transpose_a", true}}));
}

void add_cluster_cases(OpCases& cases) {
  cases.push_back(dense_with_residual("cluster_product_of_halves", 20, 9000, 24, DType::F16));
  cases.push_back(dense_with_residual("cluster_product_of_floats", 13, 7001, 29, DType::F32));
  cases.push_back(dense_with_residual("cluster_product_of_split_floats", 125, 4100, 100, DType::F32));
  cases.push_back(matmul_of("cluster_product_of_gathered_slabs", {2, 14, 5003}, {2, 5003, 19}, DType::F16));
  cases.push_back(conv_of("cluster_conv", noise({1, 7, 6, 640}, DType::F16), {40, 3, 3, 640},
                          {{"padding", "same_upper"}}));
}

}  // namespace

OpCases tiled_product_cases() {
  OpCases cases{
      dense_with_residual("split_floats_dense", 2200, 132, 250, DType::F32),
      dense_with_residual("split_floats_shallow", 9000, 36, 47, DType::F32),
      conv_of("split_floats_conv", noise({6, 40, 41, 12}), {36, 3, 3, 12}, {{"padding", "same_upper"}}),
      infinities_by_whole_numbers(),
      op_case("split_floats_attention", "attention",
              {noise({3, 12, 70, 20}), noise({3, 12, 90, 20}, DType::F32, 2),
               noise({3, 12, 90, 40}, DType::F32, 3)},
              {}, {{"after", 20}, {"scale", 2.0}}, {}),
      op_case("split_floats_wide_attention", "attention",
              {noise({3, 12, 70, 136}), noise({3, 12, 40, 136}, DType::F32, 2),
               noise({3, 12, 40, 256}, DType::F32, 3)},
              {}, {{"after", 0}, {"scale", 0.2}}, {}),
      op_case("split_floats_short_attention", "attention",
              {noise({9, 8, 13, 6}), noise({9, 8, 21, 6}, DType::F32, 2), noise({9, 8, 21, 6}, DType::F32, 3),
               noise({13, 21})},
              {}, {}, {}),
      dense_with_residual("short_copies_of_a_gate", 32, 20, 480, DType::F16),
      dense_with_residual("short_copies_of_4_halves", 1100, 60, 250, DType::F16),
      dense_with_residual("short_copies_of_2_halves", 1100, 150, 61, DType::BF16),
      dense_with_residual("short_copies_of_2_floats", 300, 266, 70, DType::F32),
      dense_with_residual("short_copies_of_1_float", 300, 131, 131, DType::F32),
      conv_of("depthwise_of_87_taps", noise({2, 150, 20}, DType::F16), {20, 87, 1},
              {{"groups", 20}, {"padding", "same_upper"}}),
      conv_of("depthwise_with_a_short_last_block", noise({2, 6, 7, 76}, DType::F16), {76, 5, 5, 1},
              {{"groups", 76}, {"padding", "same_upper"}}),
      conv_of("depthwise_of_staged_lines", noise({2, 11, 13, 76}, DType::F16), {76, 29, 17, 1},
              {{"groups", 76}, {"padding", "same_upper"}}),
      conv_of("depthwise_of_staged_slices", noise({1, 6, 5, 9, 64}), {64, 5, 5, 21, 1},
              {{"groups", 64}, {"dilations", Integers{1, 1, 2}}, {"padding", "same_upper"}}),
      conv_of("depthwise_of_far_taps", noise({2, 5, 150, 8}), {8, 2, 9, 1},
              {{"groups", 8}, {"dilations", Integers{1, 17}}, {"padding", "same_upper"}}),
      op_case("attention_of_padded_heads", "attention",
              {noise({4, 2, 500, 3}, DType::F16), noise({4, 2, 510, 3}, DType::F16, 2),
               noise({4, 2, 510, 5}, DType::F16, 3)},
              {}, {}, {})};
  add_gathered_cases(cases);
  add_cluster_cases(cases);
  add_patch_cases(cases);
  return cases;
}

}  // namespace graphrun::test
