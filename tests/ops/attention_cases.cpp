#include <cmath>

#include "tests/ops/op_case.h"

namespace graphrun::test {

namespace {

/// Over a cache whose keys are NaN or infinite from the 20th on. The last query sees none.
OpCase stale_cache_case(std::string name, DType dtype, bool adds_mask) {
  Tensor keys = noise({1, 2, 37, 16}, dtype, 2).copy();
  Tensor seen = Tensor::full({DType::Bool, {3, 37}}, 0);
  for (int64_t i = 0; i < keys.size(); ++i) {
    if (i / 16 % 37 >= 20 && (!adds_mask || i >= 37 * 16)) keys.set(i, i % 5 == 0 ? INFINITY : NAN);
  }
  for (int64_t i = 0; i < 2 * 37; ++i) seen.set(i, i % 37 < 19 + i / 37);
  return {std::move(name),
          {noise({1, 2, 3, 16}, dtype), keys, noise({1, 2, 37, 16}, dtype, 3), seen},
          [=](GraphBuilder& g, const Vars& x) {
            const Var scores = g.op("matmul", {x[0], x[1]}, {{"transpose_b", true}}) * 0.25;
            const Var zero = g.scalar_like(scores, 0);
            if (!adds_mask)
              return Vars{matmul(softmax(g.op("select", {x[3], scores, g.scalar_like(scores, -1e4)})), x[2])};
            const Var weights =
                softmax(scores + g.op("select", {x[3], zero, g.scalar_like(scores, -INFINITY)}));
            return Vars{matmul(g.op("select", {apply("is_nan", weights), zero, weights}), x[2])};
          }};
}

}  // namespace

OpCases attention_cases() {
  const float ln3 = std::log(3.0F);
  const Tensor queries = f32({1, 1, 2, 1}, {1, 1});
  const Tensor keys = f32({1, 1, 2, 1}, {0, ln3});  // so the weights are 1/4 and 3/4
  const Tensor values = f32({1, 1, 2, 1}, {4, 8});
  return {
      stale_cache_case("attention_selects_stale_keys_away", DType::F32, false),
      stale_cache_case("attention_selects_stale_keys_away_f16", DType::F16, false),
      stale_cache_case("attention_clears_rows_of_nan", DType::F32, true),
      stale_cache_case("attention_clears_rows_of_nan_f16", DType::F16, true),
      op_case("attention_causal", "attention", {queries, keys, values}, {}, {{"after", 0}},
              {f32({1, 1, 2, 1}, {4, 7})}),
      op_case("attention_with_a_row_masked", "attention",
              {queries, keys, values, bools({2, 2}, {1, 1, 0, 0})}, {}, {}, {f32({1, 1, 2, 1}, {7, 0})}),
      {"attention_shares_heads_and_extends_the_past",
       {f32({1, 1, 2}, {1, 0}), f32({1, 1, 1}, {ln3}), f32({1, 1, 1}, {8}), f32({1, 1, 1, 1}, {0}),
        f32({1, 1, 1, 1}, {4})},
       [](GraphBuilder& g, const Vars& x) {
         return g.op_with_outputs("attention", 3, {x[0], x[1], x[2], {}, x[3], x[4]},
                                  {{"heads", 2}, {"kv_heads", 1}, {"after", 0}});
       },
       {f32({1, 1, 2}, {7, 6}), keys, values}},
      op_case("attention_of_one_query_in_groups", "attention",
              {noise({2, 6, 1, 20}), noise({2, 2, 45, 20}, DType::F32, 2),
               noise({2, 2, 45, 70}, DType::F32, 3), noise({2, 6, 1, 45}, DType::F32, 4)},
              {}, {}, {}),
      op_case("attention_of_two_queries_in_groups", "attention",
              {noise({1, 8, 2, 64}), noise({1, 2, 19, 64}, DType::F32, 2),
               noise({1, 2, 19, 64}, DType::F32, 3), noise({2, 19}, DType::F32, 4)},
              {}, {}, {}),
      {"attention_and_matmul_read_one_view_as_each_operand",
       {noise({2, 1, 16, 24}), noise({24, 24})},
       [](GraphBuilder& g, const Vars& x) {
         const Var steps = transpose(x[0], {0, 1, 3, 2});
         const Var square = transpose(x[1], {1, 0});
         return Vars{g.op("attention", {steps, steps, steps}), matmul(square, square)};
       }},
      {"scores_of_relative_positions",
       {noise({2, 21, 3, 8}), noise({2, 21, 19}, DType::U8)},
       [](GraphBuilder& g, const Vars& x) {
         const Var embeddings = g.op("gather", {g.constant(noise({10, 8}, DType::F32, 2)), x[1]});
         return Vars{matmul(x[0], transpose(embeddings, {0, 1, 3, 2}))};
       }},
      // The state goes from 2 to 1 + 1·½·(5 − 1) = 3, and then to 1.5 + 2·½·(4 − 3) = 2.5.
      op_case("linear_attention", "linear_attention",
              {f32({1, 2, 1}, {1, 2}), f32({1, 2, 1}, {1, 2}), f32({1, 2, 1}, {5, 4}), f32({1, 1, 1, 1}, {2}),
               f32({1, 2, 1}, {std::log(0.5F), std::log(0.5F)}), f32({1, 2, 1}, {0.5, 0.5})},
              {}, {{"heads", 1}, {"kv_heads", 1}}, {f32({1, 2, 1}, {3, 5}), f32({1, 1, 1, 1}, {2.5})}),
      op_case("attention_of_floats_in_splits_of_keys", "attention",
              {noise({1, 8, 70, 32}), noise({1, 8, 650, 32}, DType::F32, 2),
               noise({1, 8, 650, 32}, DType::F32, 3)},
              {}, {}, {}),
      op_case("rotary_embedding", "rotary_embedding", {f32({1, 1, 1, 5}, {1, 2, 3, 4, 5})},
              {f32({1, 1, 2}, {0, -1}), f32({1, 1, 2}, {1, 0})}, {{"width", 4}},
              {f32({1, 1, 1, 5}, {-3, -2, 1, -4, 5})}),
  };
}

}  // namespace graphrun::test
