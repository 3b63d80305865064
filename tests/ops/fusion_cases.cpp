// Small graphs that reach each way of fusing and each GPU schedule. The sizes are chosen for that.
#include <cmath>

#include "graph/format.h"
#include "tests/ops/op_case.h"

namespace graphrun::test {
namespace {

using Build = std::function<Vars(GraphBuilder&, const Vars&)>;

OpCase on_noise(std::string name, const std::vector<Shape>& shapes, Build build, DType dtype = DType::F32) {
  OpCase result{std::move(name), {}, std::move(build)};
  for (const Shape& shape : shapes) result.inputs.push_back(noise(shape, dtype, result.inputs.size()));
  return result;
}

Vars residual_layer_norm(GraphBuilder& g, const Vars& x) {
  return {x[0] + x[1], g.op("layer_norm", {x[0] + x[1], x[2], x[2]})};
}
Vars masked_softmax(GraphBuilder&, const Vars& x) { return {softmax(x[0] * 0.125 + x[1])}; }

OpCases row_cases() {
  OpCases cases;
  for (const int64_t length : {1, 3, 20, 512, 1021, 1536, 20000}) {
    cases.push_back(on_noise(format("layer_norm_of_{}", length), {{3, length}, {3, length}, {length}},
                             residual_layer_norm));
  }
  cases.push_back(
      on_noise("layer_norm_in_f16", {{5, 768}, {5, 768}, {768}}, residual_layer_norm, DType::F16));
  cases.push_back(on_noise("masked_softmax", {{2, 3, 5, 64}, {2, 1, 1, 64}}, masked_softmax));
  cases.push_back(on_noise("softmax_over_columns", {{2, 70, 12}},
                           [](auto&, const Vars& x) { return Vars{softmax(x[0], 1)}; }));
  cases.push_back(on_noise("softmax_of_huge_products", {{4, 9}},
                           [](auto&, const Vars& x) { return Vars{softmax(x[0] * 1.2345e12)}; }));
  cases.push_back(on_noise("sum_of_everything", {{70001}},
                           [](auto&, const Vars& x) { return Vars{reduce_sum(x[0] * x[0], {0})}; }));
  cases.push_back(on_noise("sum_of_long_columns", {{66000, 3}},
                           [](auto&, const Vars& x) { return Vars{reduce_sum(x[0] * x[0], {0})}; }));
  cases.push_back(on_noise("sum_of_outer_and_inner", {{4, 5, 8}}, [](auto&, const Vars& x) {
    return Vars{x[0] - reduce_mean(x[0], {0, 2}, true)};
  }));
  cases.push_back(on_noise("sums_both_ways", {{6, 6}}, [](auto&, const Vars& x) {
    return Vars{reduce_sum(exp(x[0]), {0}, true) + reduce_sum(exp(x[0]), {1}, true)};
  }));
  cases.push_back(on_noise("group_norm", {{2, 6, 4, 3}, {6}}, [](GraphBuilder& g, const Vars& x) {
    return Vars{g.op("group_norm", x, {{"groups", 3}})};
  }));
  return cases;
}

OpCases movement_cases() {
  return {
      on_noise("tiled_transpose", {{2, 33, 70}, {2, 70, 33}},
               [](auto&, const Vars& x) { return Vars{transpose(x[0], {0, 2, 1}) + x[1]}; }),
      on_noise("value_and_its_transpose", {{13, 13}},
               [](auto&, const Vars& x) { return Vars{exp(x[0]) + transpose(exp(x[0]), {1, 0})}; }),
      on_noise("transposed_output_beside_plain", {{14, 40}},
               [](auto&, const Vars& x) { return Vars{tanh(x[0]), transpose(tanh(x[0]), {1, 0})}; }),
      on_noise("reshapes_between_transposes", {{6, 10}},
               [](auto&, const Vars& x) {
                 Var y = x[0];
                 for (const int64_t rows : {4, 5, 12, 3, 15, 20, 2})
                   y = transpose(reshape(y, {rows, -1}), {1, 0});
                 return Vars{y};
               }),
      on_noise("concat_of_computed", {{3, 4}, {3, 8}, {3, 1}},
               [](GraphBuilder& g, const Vars& x) {
                 return Vars{g.op("concat", {exp(x[0]), x[1]}, {{"axis", 1}}),
                             g.op("concat", x, {{"axis", 1}}) * 2};
               }),
      on_noise("concat_in_pieces", {{3, 2}, {3, 5}},
               [](GraphBuilder& g, const Vars& x) {
                 const Var inner =
                     g.op("concat", {x[0], exp(x[1]), x[0], tanh(x[0]), exp(x[1])}, {{"axis", 1}});
                 return Vars{g.op("concat", {inner, x[0], x[1], exp(x[1]), inner}, {{"axis", 1}}) + 1};
               }),
      on_noise("pad_of_reshape_of_pad", {{3, 4}},
               [](GraphBuilder& g, const Vars& x) {
                 const Var padded = g.op("pad", {exp(x[0]), g.integers({1, 4, 0, 4})});
                 return Vars{g.op(
                     "pad", {reshape(padded, {8, 6}), g.integers({2, -1, 1, 3}), g.scalar_like(x[0], 7)})};
               }),
      on_noise("outputs_that_are_inputs", {{5}},
               [](auto&, const Vars& x) { return Vars{x[0], x[0], reshape(x[0], {5, 1})}; }),
      {"embedding",
       {noise({10, 16}), noise({2, 3}, DType::I32)},
       [](GraphBuilder& g, const Vars& x) { return Vars{g.op("layer_norm", {g.op("gather", x)})}; }},
      op_case("padded_max_pool", "max_pool", {noise({2, 7, 7, 8})}, {},
              {{"window", Integers{3, 3}},
               {"strides", Integers{2, 2}},
               {"pads", Integers{1, 1, 1, 1}},
               {"channels_last", true}},
              {}),
      // The gather needs no index for an axis of size 1, so the kernel has a buffer that it never reads.
      {"gather_from_cumsum_of_one_row",
       {f32({1, 3}, {1, 2, 3}), ints({0})},
       [](GraphBuilder& g, const Vars& x) {
         return Vars{g.op("gather", {g.op("cumsum", {x[0], g.constant(ints({1}))}), x[1]})};
       },
       {f32({1, 3}, {1, 3, 6})}},
      {"erf_of_halves_over_its_range",
       {noise({4096}, DType::F16)},
       [](GraphBuilder& g, const Vars& x) {
         return Vars{g.op("erf", {x[0] * x[0] * x[0] * 8}), g.op("gelu", {x[0] * 8})};
       }},
      op_case("long_cumsum", "cumsum", {noise({1500, 2}, DType::I32)}, {ints({0})}, {}, {}),
      op_case("long_top_k", "top_k", {noise({2, 1100})}, {ints({5})}, {}, {}),
  };
}

OpCases product_cases() {
  OpCases cases;
  const auto dense = [](GraphBuilder& g, const Vars& x) {
    return Vars{relu(matmul(x[0], x[1]) + x[2] + g.op("identity", {x[3]}))};
  };
  for (const DType dtype : {DType::F16, DType::BF16, DType::F32, DType::F64}) {
    cases.push_back(
        on_noise(format("large_dense_{}", dtype), {{130, 264}, {264, 120}, {120}, {130, 120}}, dense, dtype));
    cases.push_back(on_noise(
        format("large_conv_{}", dtype), {{2, 11, 10, 32}, {72, 3, 3, 32}, {72}, {2, 11, 10, 72}},
        [](GraphBuilder& g, const Vars& x) {
          const Attributes attributes{
              {"channels_last", true}, {"weight_layout", "o*i"}, {"padding", "same_upper"}};
          return Vars{relu(g.op("conv", {x[0], x[1], x[2]}, attributes) + x[3])};
        },
        dtype));
  }
  // Unless it is asked not to, a library's fused ReLU may turn a NaN into 0.
  for (size_t i = 0, count = cases.size(); i < count; ++i) {
    OpCase with_nan = cases[i];
    with_nan.name += "_keeps_nan";
    with_nan.inputs[0] = noise(with_nan.inputs[0].shape(), with_nan.inputs[0].dtype());
    with_nan.inputs[0].set(5, NAN);
    if (with_nan.inputs[0].dtype() == DType::F16 || with_nan.inputs[0].dtype() == DType::F32)
      cases.push_back(with_nan);
  }
  for (const DType dtype : {DType::F16, DType::BF16}) {
    cases.push_back(on_noise(
        format("large_dense_with_gelu_{}", dtype), {{130, 264}, {264, 120}, {120}},
        [](auto&, const Vars& x) { return Vars{apply("gelu", matmul(x[0], x[1]) + x[2])}; }, dtype));
    cases.push_back(on_noise(
        format("large_dense_with_a_gate_{}", dtype), {{500, 72}, {72, 248}, {248}, {500, 248}},
        [](auto&, const Vars& x) { return Vars{apply("silu", matmul(x[0], x[1]) + x[2]) * x[3]}; }, dtype));
  }
  cases.push_back(on_noise("large_dense_of_primes", {{131, 241}, {241, 127}, {127}, {131, 127}}, dense));
  cases.push_back(on_noise("large_batched_views", {{2, 90, 4, 64}}, [](auto&, const Vars& x) {
    return Vars{tanh(matmul(transpose(x[0], {0, 2, 1, 3}), transpose(x[0], {0, 2, 3, 1})))};
  }));
  for (const auto& [name, rows] :
       {std::pair{"large_batch_of_weights", 90}, {"few_rows_by_batch_of_weights", 2}}) {
    cases.push_back(op_case(name, "matmul", {noise({3, rows, 160}, DType::F16)},
                            {noise({3, 160, 136}, DType::F16)}, {}, {}));
  }
  for (const int64_t taps : {3, 7}) {  // whose taps become channels on the GPU, in two ways
    cases.push_back(op_case(format("large_conv_of_image_{}", taps), "conv",
                            {noise({1, 3, 420 / taps, 300 / taps})}, {noise({48, 3, taps, taps})},
                            {{"strides", Integers{2, 2}}, {"pads", Integers{1, 2, 2, 1}}}, {}));
  }
  cases.push_back(op_case("large_grouped_conv", "conv", {noise({1, 36, 31, 29})}, {noise({66, 18, 3, 3})},
                          {{"groups", 2},
                           {"strides", Integers{1, 2}},
                           {"dilations", Integers{2, 1}},
                           {"pads", Integers{2, 0, 1, 1}}},
                          {}));
  cases.push_back(op_case("large_image_conv", "conv", {noise({1, 3, 70, 66})}, {noise({30, 3, 7, 7})},
                          {{"strides", Integers{2, 2}}, {"pads", Integers{3, 3, 3, 3}}}, {}));
  for (const DType dtype : {DType::F16, DType::F32}) {
    cases.push_back(on_noise(
        format("deep_dense_with_gelu_{}", dtype), {{21, 2056}, {100}},
        [=](GraphBuilder& g, const Vars& x) {
          return Vars{g.op("gelu", {matmul(x[0], g.constant(noise({2056, 100}, dtype))) + x[1]})};
        },
        dtype));
  }
  cases.push_back(op_case("vector_by_weights", "matmul", {noise({1, 200})}, {noise({200, 36})}, {}, {}));
  cases.push_back(
      {"gate_beside_its_long_mean", {noise({20011, 8}, DType::F16)}, [](GraphBuilder&, const Vars& x) {
         const Var gated = x[0] * apply("sigmoid", x[0]);
         return Vars{gated, reduce_mean(gated, {0})};
       }});
  cases.push_back(unary_case("padding_of_groups", noise({2, 6, 5, 7}), [](Var x) {
    GraphBuilder& g = *x.builder;
    const Var groups = reshape(x, {2, 3, 70});
    const Var centred = reshape(groups - reduce_mean(groups, {2}, true), {2, 6, 5, 7});
    const Var padded = g.op("pad", {centred, g.integers({0, 1, 2, 1, 0, 0, 1, 3})});
    return g.op("concat", {padded, g.op("gather", {padded, g.integers({6, 0, 3})}, {{"axis", 2}})},
                {{"axis", 2}});
  }));
  cases.push_back(op_case("depthwise", "depthwise_conv", {noise({1, 6, 5, 8})}, {noise({3, 3, 8, 2})},
                          {{"channels_last", true}, {"padding", "same_upper"}}, {}));
  return cases;
}

/// Queries, keys and values are [batch, length, heads, depth], as a projection leaves them.
Vars attention(GraphBuilder&, const Vars& x) {
  const Var scores = matmul(transpose(x[0], {0, 2, 1, 3}), transpose(x[1], {0, 2, 3, 1})) * 0.25;
  return {transpose(matmul(softmax(x.size() > 3 ? scores + x[3] : scores), transpose(x[2], {0, 2, 1, 3})),
                    {0, 2, 1, 3})};
}

OpCases fused_attention_cases() {
  return {
      on_noise("attention_with_key_mask", {{2, 5, 2, 16}, {2, 134, 2, 16}, {2, 134, 2, 16}, {2, 1, 1, 134}},
               attention, DType::F16),
      on_noise("attention_with_full_bias", {{1, 67, 1, 32}, {1, 9, 1, 32}, {1, 9, 1, 32}, {67, 9}}, attention,
               DType::BF16),
      on_noise("attention_of_deep_heads", {{1, 3, 1, 128}, {1, 4, 1, 128}, {1, 4, 1, 128}}, attention,
               DType::F16),
      on_noise("attention_of_many_heads", {{33, 66, 4, 16}, {33, 20, 4, 16}, {33, 20, 4, 16}, {33, 1, 1, 20}},
               attention, DType::F16),
      on_noise("attention_in_f32", {{2, 19, 2, 40}, {2, 134, 2, 40}, {2, 134, 2, 40}, {2, 1, 19, 134}},
               attention),
  };
}

}  // namespace

OpCases fusion_cases() {
  OpCases cases;
  for (const OpCases& family : {row_cases(), movement_cases(), product_cases(), fused_attention_cases()})
    cases.insert(cases.end(), family.begin(), family.end());
  return cases;
}

}  // namespace graphrun::test
