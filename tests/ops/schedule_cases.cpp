// Sizes at the edges of vectors, tiles and blocks, on each path that a scheduler can choose.
#include <cmath>

#include "graph/format.h"
#include "graph/random.h"
#include "tests/ops/op_case.h"

namespace graphrun::test {
namespace {

Var with_integers(const std::string& op, Var x, const std::vector<Integers>& arguments,
                  const Attributes& attributes = {}) {
  Vars inputs{x};
  for (const Integers& argument : arguments) inputs.push_back(x.builder->integers(argument));
  return x.builder->op(op, inputs, attributes);
}

void add_loop_cases(OpCases& cases) {
  for (const int64_t length : {3, 17, 64, 131}) {
    cases.push_back(unary_case(format("rows_of_{}_softmax", length), noise({5, length}),
                               [](Var x) { return softmax(x * x); }));
    cases.push_back(unary_case(format("columns_of_{}_softmax", length), noise({2, 7, length}),
                               [](Var x) { return softmax(x, 1); }));
  }
  for (const DType dtype :
       {DType::Bool, DType::I8, DType::U16, DType::I64, DType::F16, DType::BF16, DType::F32, DType::F64}) {
    cases.push_back(unary_case(format("tiled_transpose_{}", dtype), noise({2, 137, 19}, dtype),
                               [](Var x) { return transpose(x, {0, 2, 1}); }));
    cases.push_back(
        {format("extremes_both_ways_{}", dtype), {noise({19, 71}, dtype)}, [](GraphBuilder&, const Vars& x) {
           return Vars{reduce_max(x[0], {1}), with_integers("reduce_min", x[0], {{0}})};
         }});
  }
  cases.push_back(
      unary_case("sum_with_own_transpose", noise({32, 32}), [](Var x) { return x + transpose(x, {1, 0}); }));
  cases.push_back(unary_case("reduce_outer_and_inner", noise({3, 5, 37}), [](Var x) {
    const Var grown = exp(x);
    return grown / reduce_sum(grown, {0, 2}, true);
  }));
  cases.push_back(
      unary_case("reduce_long_prime_row", noise({70001}), [](Var x) { return reduce_sum(x * x, {0}); }));
  cases.push_back(unary_case("every_third_backwards", noise({3, 101}),
                             [](Var x) { return with_integers("slice", x, {{-1}, {-999}, {1}, {-3}}) * 2; }));
  for (const int64_t step : {2, 3, 4, 5, 7, 8}) {
    cases.push_back(unary_case(
        format("shuffled_stride_of_{}", step), noise({3, 149}, step == 3 ? DType::F64 : DType::F32),
        [=](Var x) { return with_integers("slice", x, {{0}, {999}, {1}, {step}}) * 2; }));
  }
  cases.push_back(unary_case("interleaved_planes", noise({3, 2, 2, 5, 12}, DType::F16),
                             [](Var x) { return transpose(x, {0, 3, 1, 4, 2}); }));
  for (const DType dtype : {DType::U8, DType::F16, DType::F32}) {
    cases.push_back(unary_case(format("colours_to_planes_{}", dtype), noise({139, 3}, dtype),
                               [](Var x) { return transpose(x, {1, 0}); }));
  }
  for (const Shape& shape : std::vector<Shape>{{2, 3, 53, 2}, {3, 2, 37, 3}}) {
    cases.push_back(unary_case(format("runs_of_{}_past_a_short_axis", shape.back()), noise(shape),
                               [](Var x) { return transpose(x, {0, 2, 1, 3}); }));
  }
  cases.push_back(unary_case("short_lines_of_planes_five_times_as_large", noise({2, 8, 10, 5, 5, 32}),
                             [](Var x) { return transpose(x, {0, 5, 1, 3, 2, 4}); }));
  cases.push_back(
      {"distances_between_all_pairs",
       {noise({257, 1, 37}), noise({1, 259, 37}, DType::F32, 2)},
       [](GraphBuilder&, const Vars& x) { return Vars{reduce_sum(apply("abs", x[0] - x[1]), {2})}; }});
  for (const int64_t columns : {2, 8, 24, 64}) {
    cases.push_back(unary_case(format("softmax_down_{}_long_columns", columns),
                               noise({3, 770, columns}, columns == 2 ? DType::F32 : DType::F16),
                               [](Var x) { return softmax(x * 4, 1); }));
  }
  for (const int64_t length : {5, 10, 16}) {
    cases.push_back(
        {format("many_rows_of_{}", length), {noise({141, length})}, [](GraphBuilder&, const Vars& x) {
           return Vars{reduce_sum(x[0], {1}), softmax(x[0] * 2)};
         }});
  }
  cases.push_back(unary_case("border_apart_backwards", noise({9, 131}), [](Var x) {
    return with_integers("slice", with_integers("pad", x, {{1, 3, 1, 9}}), {{-1}, {-999}, {1}, {-1}});
  }));
  cases.push_back(op_case("maximum_of_two_zeros", "maximum",
                          {f32({2}, {0.0F, -0.0F}), f32({2}, {-0.0F, 0.0F})}, {}, {}, {}));
  cases.push_back(op_case("padded_pool_of_short_lines", "max_pool", {noise({1, 3, 6, 28})}, {},
                          {{"window", Integers{3, 3}}, {"pads", Integers{1, 1, 1, 1}}}, {}));
  cases.push_back(
      op_case("strided_pool_of_short_lines", "average_pool", {noise({1, 2, 9, 21})}, {},
              {{"window", Integers{3, 3}}, {"strides", Integers{2, 2}}, {"pads", Integers{1, 1, 1, 1}}}, {}));
  cases.push_back(unary_case("pixels_to_larger_planes", noise({3, 11, 2, 2, 19}),
                             [](Var x) { return transpose(x, {4, 0, 2, 1, 3}); }));
  cases.push_back(unary_case("pixels_to_planes_five_times_as_large", noise({2, 3, 7, 5, 5, 19}),
                             [](Var x) { return transpose(x, {0, 5, 1, 3, 2, 4}); }));
  cases.push_back(op_case("border_apart_in_windows", "average_pool", {noise({1, 2, 11, 131})}, {},
                          {{"window", Integers{3, 5}}, {"pads", Integers{1, 2, 1, 2}}}, {}));
  cases.push_back(
      op_case("padded_pool_of_wide_planes", "max_pool", {noise({1, 2, 5, 75})}, {},
              {{"window", Integers{3, 3}}, {"strides", Integers{2, 2}}, {"pads", Integers{1, 1, 1, 1}}}, {}));
  cases.push_back(op_case("warp_shared_by_channels", "grid_sample",
                          {noise({2, 6, 5, 7}), noise({2, 3, 19, 2})}, {}, {}, {}));
  for (const int64_t channels : {3, 16}) {
    cases.push_back(op_case(format("warp_of_{}_planes", channels), "grid_sample",
                            {noise({1, channels, 5, 7}), noise({1, 6, 20, 2})}, {}, {}, {}));
  }
  cases.push_back(op_case("lone_filter", "conv", {noise({2, 1, 9, 41})}, {noise({1, 1, 3, 5})},
                          {{"pads", Integers{1, 2, 1, 2}}}, {}));
  cases.push_back(unary_case("depth_to_space_from_channels_last", noise({3, 21, 2, 2, 19}),
                             [](Var x) { return transpose(x, {4, 0, 2, 1, 3}); }));
  cases.push_back(op_case("gathers_near_and_apart", "resize", {noise({3, 37})}, {ints({3, 83})}, {}, {}));
  cases.push_back(
      unary_case("softmax_kept_in_its_result", noise({32771}), [](Var x) { return softmax(x * 9); }));
  cases.push_back(unary_case("groups_side_by_side", noise({2, 21, 160}), [](Var x) {
    const Var channels_first = transpose(x + 3, {0, 2, 1});
    return transpose(apply("group_norm", channels_first, {{"groups", 32}}), {0, 2, 1});
  }));
  cases.push_back({"several_rows_to_a_thread",
                   {noise({3, 3571, 49}, DType::F16), noise({3571, 1}, DType::F16, 2)},
                   [](GraphBuilder&, const Vars& x) {
                     return Vars{with_integers("pad", x[0] + x[1], {{0, 1, 0, 0, 0, 0}})};
                   }});
  cases.push_back(unary_case("wide_transposing_tiles", noise({1451, 1449}, DType::F16),
                             [](Var x) { return transpose(x, {1, 0}); }));
  cases.push_back({"lines_of_short_groups",
                   {noise({21, 7, 10}), noise({7, 1}, DType::F32, 2)},
                   [](GraphBuilder&, const Vars& x) { return Vars{x[0] * x[1]}; }});
  cases.push_back(unary_case("repeated_lanes", noise({2, 5}), [](Var x) {
    return with_integers("pad", with_integers("repeat", x, {{1, 16}}), {{0, 3, 0, 2}});
  }));
  for (const bool channels_last : {false, true}) {
    cases.push_back(op_case(format("padded_pool_channels_last_{}", channels_last), "max_pool",
                            {noise({2, 9, 7, 21})}, {},
                            {{"window", Integers{3, 3}},
                             {"strides", Integers{2, 2}},
                             {"pads", Integers{1, 1, 1, 1}},
                             {"channels_last", channels_last}},
                            {}));
  }
}

/// Both with the right operand fed at run time and with it constant.
void add_product(OpCases& cases, const std::string& name, const Tensor& left, const Tensor& right,
                 const std::function<Var(Var, Var)>& function) {
  cases.push_back(
      {name, {left, right}, [=](GraphBuilder&, const Vars& x) { return Vars{function(x[0], x[1])}; }});
  cases.push_back({name + "_constant", {left}, [=](GraphBuilder& g, const Vars& x) {
                     return Vars{function(x[0], g.constant(right))};
                   }});
}

Var with_bias_and_relu(Var y, int64_t columns, DType dtype) {
  return relu(y + y.builder->constant(noise({columns}, dtype, 3)));
}

void add_matmul_cases(OpCases& cases) {
  for (const Shape& sizes : std::vector<Shape>{
           {1, 37, 83}, {13, 1, 5}, {7, 33, 1}, {13, 19, 96}, {23, 6, 131}, {8, 1100, 17}, {6, 9, 601}}) {
    add_product(cases, format("product_{}_{}_{}", sizes[0], sizes[1], sizes[2]), noise({sizes[0], sizes[1]}),
                noise({sizes[1], sizes[2]}, DType::F32, 2),
                [=](Var a, Var b) { return with_bias_and_relu(matmul(a, b), sizes[2], DType::F32); });
  }
  for (const DType dtype : {DType::F16, DType::BF16, DType::F64}) {
    add_product(cases, format("product_in_{}", dtype), noise({2, 7, 19}, dtype), noise({37, 19}, dtype, 2),
                [=](Var a, Var b) { return with_bias_and_relu(matmul(a, transpose(b, {1, 0})), 37, dtype); });
  }
  for (const Shape& sizes : std::vector<Shape>{{1, 520, 259}, {3, 4104, 257}}) {
    const DType dtype = sizes[0] == 1 ? DType::F16 : DType::F32;
    add_product(cases, format("matrix_vector_{}", dtype), noise({sizes[0], sizes[1]}, dtype),
                noise({sizes[2], sizes[1]}, dtype, 2), [=](Var a, Var b) {
                  return with_bias_and_relu(matmul(a, transpose(b, {1, 0})), sizes[2], dtype);
                });
  }
  add_product(
      cases, "product_of_heads", noise({2, 11, 3, 9}), noise({2, 21, 3, 9}, DType::F32, 2), [](Var q, Var k) {
        return transpose(matmul(transpose(q, {0, 2, 1, 3}), transpose(k, {0, 2, 3, 1})), {0, 2, 1, 3});
      });
  add_product(cases, "product_transposed_throughout", noise({5, 18}), noise({21, 5}, DType::F32, 2),
              [](Var a, Var b) {
                return transpose(tanh(matmul(transpose(a, {1, 0}), transpose(b, {1, 0}))), {1, 0});
              });
  add_product(cases, "product_broadcast_both_ways", noise({2, 1, 3, 5}), noise({3, 5, 18}, DType::F32, 2),
              matmul);
  add_product(cases, "product_with_residual", noise({9, 35}), noise({35, 35}, DType::F32, 2),
              [](Var a, Var b) { return apply("gelu", matmul(a, b)) + a; });
}

void add_attention_cases(OpCases& cases) {
  for (const Shape& bias : std::vector<Shape>{{2, 1, 1, 67}, {3, 13, 67}, {13, 1}}) {
    cases.push_back({format("ragged_attention_bias_of_rank_{}", bias.size()),
                     {noise({2, 13, 3, 10}), noise({2, 3, 67, 10}, DType::F32, 2),
                      noise({2, 3, 67, 21}, DType::F32, 3), noise(bias, DType::F32, 4)},
                     [](GraphBuilder&, const Vars& x) {
                       const Var scores =
                           matmul(transpose(x[0], {0, 2, 1, 3}), transpose(x[1], {0, 1, 3, 2}));
                       return Vars{transpose(matmul(softmax(scores * 0.75 + x[3]), x[2]), {0, 2, 1, 3})};
                     }});
  }
}

/// `queries` and `keys` are [batch, heads, time, width].
OpCase tiled_attention(const std::string& name, DType dtype, const Shape& queries, const Shape& keys,
                       const Attributes& attributes = {}, const std::vector<Tensor>& mask = {}) {
  std::vector<Tensor> inputs{noise(queries, dtype), noise(keys, dtype, 2), noise(keys, dtype, 3)};
  inputs.insert(inputs.end(), mask.begin(), mask.end());
  Attributes sharp = attributes;
  sharp.set({"scale", 8 / std::sqrt(static_cast<double>(keys.back()))});  // so that single keys matter
  return op_case(format("tiled_attention_{}_{}", name, dtype), "attention", inputs, {}, sharp, {});
}

/// Rows that see a band of keys; but one sees none, and one has a gap.
Tensor ragged_mask(int64_t queries, int64_t keys, DType dtype) {
  Tensor mask = Tensor::full({dtype, {queries, keys}}, dtype == DType::F16 ? -65504.0 : -INFINITY);
  for (int64_t query = 0; query < queries; ++query) {
    for (int64_t key = query; key < query + 70; ++key) {
      if (query != queries - 1 && key != 2 * query - 40) mask.set(query * keys + key, 0);
    }
  }
  return mask;
}

void add_tiled_attention_cases(OpCases& cases) {
  for (const DType dtype : {DType::F16, DType::F32}) {
    cases.push_back(tiled_attention("decoding_in_groups", dtype, {1, 6, 1, 16}, {1, 2, 333, 16}));
    cases.push_back(tiled_attention("decoding_over_few_keys", dtype, {2, 3, 1, 24}, {2, 3, 45, 24}));
    cases.push_back(tiled_attention("decoding_over_many_keys", dtype, {1, 2, 1, 16}, {1, 1, 2300, 16}));
    cases.push_back(tiled_attention("decoding_with_padding", dtype, {2, 2, 2, 8}, {2, 1, 200, 8}, {},
                                    {noise({2, 1, 1, 200}, DType::Bool)}));
    cases.push_back(tiled_attention("causal", dtype, {1, 4, 131, 8}, {1, 4, 131, 8}, {{"after", 0}}));
    cases.push_back(
        tiled_attention("sliding", dtype, {1, 1, 150, 40}, {1, 1, 600, 40}, {{"before", 9}, {"after", 300}}));
    cases.push_back(tiled_attention("fed_mask", dtype, {1, 2, 130, 8}, {1, 2, 260, 8}, {},
                                    {ragged_mask(130, 260, dtype)}));
    cases.push_back(
        tiled_attention("capped", dtype, {1, 4, 140, 16}, {1, 2, 140, 16}, {{"after", 0}, {"softcap", 1.5}}));
    cases.push_back(tiled_attention("capped_decoding", dtype, {1, 4, 1, 16}, {1, 2, 300, 16},
                                    {{"softcap", 200.0}}, {noise({1, 300}, dtype)}));
    cases.push_back(tiled_attention("widest_head", dtype, {1, 1, 17, 256}, {1, 1, 20, 256}));
  }
  cases.push_back(tiled_attention("window_ahead", DType::F32, {1, 2, 90, 8}, {1, 2, 70, 8}, {{"before", 0}}));
  cases.push_back(tiled_attention("causal_padded", DType::F32, {2, 2, 130, 8}, {2, 2, 260, 8}, {{"after", 0}},
                                  {noise({2, 1, 1, 260}, DType::Bool)}));
  cases.push_back(tiled_attention("sliding_in_groups", DType::F16, {1, 4, 3, 16}, {1, 2, 300, 16},
                                  {{"before", 1}, {"after", 200}}));
  // Enough queries for warpgroups on the simulator's four multiprocessors.
  cases.push_back(tiled_attention("in_turns", DType::F16, {1, 3, 140, 72}, {1, 3, 270, 72}));
  cases.push_back(tiled_attention("in_turns_widest", DType::BF16, {1, 2, 70, 256}, {1, 2, 131, 256}));
  cases.push_back(tiled_attention("in_turns_biased", DType::F16, {1, 5, 70, 16}, {1, 5, 136, 16}, {},
                                  {noise({5, 70, 136}, DType::F16, 4)}));
  cases.push_back(tiled_attention("in_turns_odd_bias", DType::F16, {3, 2, 70, 16}, {3, 2, 133, 16}, {},
                                  {noise({2, 70, 133}, DType::F16, 4)}));
  cases.push_back(tiled_attention("in_turns_odd_mask", DType::F16, {1, 3, 130, 8}, {1, 3, 261, 8}, {},
                                  {ragged_mask(130, 261, DType::F16)}));
  cases.push_back(tiled_attention("in_turns_of_three", DType::F16, {3, 1, 150, 8}, {3, 1, 300, 8}, {},
                                  {noise({3, 1, 1, 300}, DType::Bool)}));
  cases.push_back(tiled_attention("one_group", DType::F16, {1, 4, 40, 24}, {1, 4, 200, 24}));
  cases.push_back(tiled_attention("split_turns", DType::F16, {1, 1, 70, 24}, {1, 1, 2100, 24}));
  cases.push_back(tiled_attention("split_turns_sliding", DType::F16, {1, 1, 60, 8}, {1, 1, 2900, 8},
                                  {{"before", 5}, {"after", 1000}}));
  cases.push_back(tiled_attention("split_turns_padded", DType::BF16, {1, 1, 50, 8}, {1, 1, 2000, 8}, {},
                                  {noise({1, 1, 1, 2000}, DType::Bool)}));
  cases.push_back(tiled_attention("joined_by_thread", DType::F16, {1, 3, 180, 8}, {1, 3, 2500, 8}));
  cases.push_back(
      tiled_attention("drafted_tokens", DType::F32, {1, 4, 6, 16}, {1, 2, 270, 16}, {{"after", 260}}));
  cases.push_back(tiled_attention("odd_head", DType::BF16, {1, 2, 19, 13}, {1, 2, 70, 13}));
}

/// Long enough to take several blocks of a GPU.
void add_ordered_cases(OpCases& cases) {
  const auto add_top_k = [&](const Shape& shape, DType dtype, int64_t k) {
    Tensor values = noise(shape, dtype);
    for (int64_t i = 0; is_float(dtype) && i < 3; ++i)
      values.set(i * 4, i == 0 ? NAN : i == 1 ? -0.0 : -INFINITY);
    cases.push_back(
        {format("top_{}_of_{}_{}", k, shape.back(), dtype), {values}, [=](GraphBuilder& g, const Vars& x) {
           return g.op_with_outputs("top_k", 2, {x[0], g.integers({k})});
         }});
  };
  add_top_k({150, 13}, DType::I16, 13);
  add_top_k({43, 2}, DType::F32, 2);
  add_top_k({70, 7}, DType::I64, 2);
  add_top_k({9, 61}, DType::F32, 40);
  add_top_k({2, 3001}, DType::F32, 3001);
  add_top_k({2, 8197}, DType::F32, 7);
  add_top_k({9, 64}, DType::I16, 2);
  add_top_k({3, 700}, DType::U8, 40);
  add_top_k({9001}, DType::I64, 500);
  add_top_k({2, 4500}, DType::F16, 4400);
  add_top_k({17001}, DType::F32, 500);
  // The GPU selects these by their digits.
  add_top_k({5, 9001}, DType::F32, 1500);
  add_top_k({30, 1100}, DType::F16, 70);
  add_top_k({3, 5000}, DType::U8, 700);
  add_top_k({2, 8400}, DType::F64, 2100);
  add_top_k({4, 17000}, DType::I32, 4200);
  // So many that the GPU narrows them down by groups. Most integers are ties.
  add_top_k({3, 70001}, DType::F32, 33);
  add_top_k({1010, 301}, DType::I16, 3);
  add_top_k({7, 300'001}, DType::I16, 1100);
  add_top_k({130003}, DType::I64, 300);

  cases.push_back(op_case("scan_long_lines", "cumsum", {noise({2, 5003, 2})}, {ints({1})}, {}, {}));
  cases.push_back(op_case("scan_in_runs", "cumsum", {noise({2, 9004}, DType::I32)}, {ints({1})}, {}, {}));
  cases.push_back(
      op_case("scan_halves_in_runs", "cumsum", {noise({3, 1096}, DType::F16)}, {ints({1})}, {}, {}));
  cases.push_back(op_case("scan_wide_columns", "cumsum", {noise({3, 4999})}, {ints({0})}, {}, {}));
  cases.push_back(op_case("scan_long_columns", "cumsum", {noise({301, 9}, DType::I32)}, {ints({0})}, {}, {}));
}

struct ConvShape {
  std::string name;
  Shape input;    // channels last
  Shape weights;  // [out, window..., in]
  Attributes attributes;
  DType dtype = DType::F32;
};

void add_conv_cases(OpCases& cases) {
  const auto pads = [](Integers amounts, Attributes more = {}) {
    more.set({"pads", std::move(amounts)});
    return more;
  };
  const std::vector<ConvShape> shapes = {
      {"stem", {1, 13, 11, 3}, {20, 5, 5, 3}, pads({2, 2, 2, 2}, {{"strides", Integers{2, 2}}})},
      {"pointwise_strided", {2, 5, 7, 9}, {67, 1, 1, 9}, {{"strides", Integers{2, 3}}}},
      {"dilated_lopsided", {1, 9, 8, 5}, {7, 3, 2, 5}, pads({0, 3, 2, 0}, {{"dilations", Integers{2, 3}}})},
      {"grouped", {2, 6, 5, 6}, {57, 3, 3, 2}, pads({1, 1, 1, 1}, {{"groups", 3}})},
      {"depthwise", {2, 7, 6, 83}, {83, 3, 3, 1}, pads({1, 1, 1, 1}, {{"groups", 83}})},
      {"depthwise_doubling",
       {1, 9, 9, 5},
       {10, 7, 5, 1},
       pads({3, 2, 3, 2}, {{"groups", 5}, {"strides", Integers{2, 1}}})},
      {"depthwise_twofold", {2, 9, 11, 6}, {12, 3, 3, 1}, pads({1, 1, 1, 1}, {{"groups", 6}}), DType::F16},
      {"depthwise_threefold", {1, 21, 4}, {12, 5, 1}, pads({2, 2}, {{"groups", 4}})},
      {"depthwise_sixfold", {1, 7, 9, 3}, {18, 2, 2, 1}, pads({1, 1, 1, 1}, {{"groups", 3}})},
      {"depthwise_f16", {1, 11, 19}, {19, 3, 1}, pads({2, 0}, {{"groups", 19}}), DType::F16},
      {"depthwise_7x7", {2, 19, 23, 24}, {24, 7, 7, 1}, pads({3, 3, 3, 3}, {{"groups", 24}}), DType::F16},
      {"depthwise_strided",
       {3, 17, 41, 72},
       {72, 3, 3, 1},
       pads({0, 2, 1, 1}, {{"groups", 72}, {"strides", Integers{1, 2}}, {"dilations", Integers{2, 3}}})},
      {"depthwise_in_sweeps", {1, 4, 19, 1024}, {1024, 3, 3, 1}, pads({1, 1, 1, 1}, {{"groups", 1024}})},
      {"pairs_in_sweeps",
       {1, 6, 21, 512},
       {256, 5, 5, 2},
       pads({2, 2, 2, 2}, {{"groups", 256}, {"strides", Integers{2, 2}}})},
      {"wide_3x3", {1, 9, 10, 32}, {33, 3, 3, 32}, pads({1, 1, 1, 1})},
      {"dilated_3x3", {1, 11, 10, 32}, {32, 3, 3, 32}, pads({2, 2, 2, 2}, {{"dilations", Integers{2, 2}}})},
      {"mostly_padding", {2, 9, 12, 33}, {21, 3, 3, 33}, pads({7, 6, 7, 9}, {{"dilations", Integers{7, 8}}})},
      {"strided_volume_of_few_filters",
       {1, 20, 22, 24, 101},
       {8, 2, 2, 2, 101},
       pads({1, 1, 1, 1, 1, 1}, {{"strides", Integers{2, 2, 2}}})},
      {"line_f64", {2, 17, 3}, {11, 4, 3}, pads({1, 2}), DType::F64},
      {"volume_bf16", {1, 4, 5, 3, 2}, {5, 2, 3, 2, 2}, pads({1, 0, 1, 0, 1, 1}), DType::BF16},
  };
  for (ConvShape shape : shapes) {
    shape.attributes.set({"channels_last", true});
    shape.attributes.set({"weight_layout", "o*i"});
    add_product(cases, "convolve_" + shape.name, noise(shape.input, shape.dtype),
                noise(shape.weights, shape.dtype, 2), [=](Var x, Var w) {
                  return with_bias_and_relu(x.builder->op("conv", {x, w}, shape.attributes), shape.weights[0],
                                            shape.dtype);
                });
  }
}

}  // namespace

OpCases schedule_cases() {
  OpCases cases;
  add_loop_cases(cases);
  add_matmul_cases(cases);
  add_attention_cases(cases);
  add_tiled_attention_cases(cases);
  add_ordered_cases(cases);
  add_conv_cases(cases);
  return cases;
}

}  // namespace graphrun::test
