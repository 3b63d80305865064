#include <cmath>
#include <cstring>

#include "graph/format.h"
#include "tests/ops/op_case.h"

namespace graphrun::test {
namespace {

/// sin 1, sin 2, ...
Tensor sines(const Shape& shape) {
  Tensor values = Tensor::uninitialized({DType::F32, shape});
  for (int64_t i = 0; i < values.size(); ++i) values.set(i, std::sin(static_cast<double>(i + 1)));
  return values;
}

OpCase gru_case(const char* name, bool reset_after, const std::vector<float>& expected) {
  return {name,
          {sines({3, 1, 3}), sines({1, 2})},
          [=](GraphBuilder& g, const Vars& x) {
            const Var bias = g.constant(sines({6}));
            return Vars{g.op(
                "gru", {x[0], g.constant(sines({3, 6})), g.constant(sines({2, 6})), bias, {}, {}, x[1], bias},
                {{"gates", "urg"}, {"reset_after", reset_after}})};
          },
          {f32({3, 1, 2}, expected)}};
}

/// Its h is carried both in f32 and narrowed. The second sequence ends a step early.
OpCase half_lstm_case() {
  return {"lstm_in_f16",
          {sines({3, 2, 3}).cast(DType::F16)},
          [](GraphBuilder& g, const Vars& x) {
            const auto lstm = [&](DType dtype) {
              const auto weights = [&](const Shape& shape) {
                return g.constant(sines(shape).cast(DType::F16).cast(dtype));
              };
              return g.op_with_outputs(
                  "lstm", 3, {cast(x[0], dtype), weights({3, 8}), weights({2, 8}), {}, g.integers({3, 2})});
            };
            const Vars narrow = lstm(DType::F16);
            const Vars wide = lstm(DType::F32);
            Vars agreements;
            for (size_t i = 0; i < narrow.size(); ++i) {
              const Var error = reduce_max(apply("abs", cast(narrow[i], DType::F32) - wide[i]),
                                           axis_range(0, i == 0 ? 3 : 2));
              agreements.push_back(
                  g.op("reshape", {g.op("less", {error, g.scalar_like(error, 2e-3)}), g.integers({1})}));
            }
            return agreements;
          },
          {bools({1}, {1}), bools({1}, {1}), bools({1}, {1})}};
}

/// Directions that differ, if only in an unused parameter, are taken apart. Every input of the layer is
/// given.
OpCase both_ways_at_once_case(const std::string& name, const std::string& op, int64_t width,
                              Attributes attributes) {
  attributes.set({"direction", "both"});
  const bool is_lstm = op == "lstm";
  const auto build = [=](GraphBuilder& g, const Vars& x) {
    const int64_t columns = (is_lstm ? 4 : 3) * width;
    const auto weights = [&](const Shape& shape) {
      return g.constant(sines(shape)) * (1.0 / static_cast<double>(width));
    };
    Vars inputs{
        x[0], weights({2, 3, columns}), weights({2, width, columns}), weights({2, columns}), x[1], x[2],
        x[3]};
    if (is_lstm) inputs.push_back(x[3] * 2);
    inputs.push_back(weights({2, 3 * width}));  // peepholes, or the recurrent bias
    Attributes unalike = attributes;
    unalike.set({"alphas", is_lstm ? Reals{0, 0, 0, 1, 1, 1} : Reals{0, 0, 1, 1}});
    const Vars together = g.op_with_outputs(op, is_lstm ? 3 : 2, inputs, attributes);
    const Vars apart = g.op_with_outputs(op, is_lstm ? 3 : 2, inputs, unalike);
    Vars errors;
    for (size_t i = 0; i < together.size(); ++i)
      errors.push_back(reduce_max(apply("abs", together[i] - apart[i]), axis_range(0, i == 0 ? 4 : 3)));
    for (Var& error : errors)
      error = g.op("reshape", {g.op("less", {error, g.scalar_like(error, 1e-5)}), g.integers({1})});
    return errors;
  };
  return {name,
          {sines({34, 16, 3}), ints({34, 1, 9, 34, 33, 2, 34, 20, 34, 34, 5, 34, 17, 34, 34, 30}),
           sines({34, 16}), sines({2, 16, width})},
          build,
          std::vector(is_lstm ? 3 : 2, bools({1}, {1}))};
}

struct SmallLayer {
  std::string op;
  int64_t width;
  int64_t batch;
  DType dtype = DType::F32;
  int64_t steps = 6;
};

/// A GPU runs all its turns in one kernel. The interpreter judges its outputs and its last state.
OpCase resident_case(const std::string& name, const SmallLayer& layer, const Attributes& attributes = {}) {
  const auto build = [=](GraphBuilder& g, const Vars& x) {
    const int64_t columns = (layer.op == "lstm" ? 4 : layer.op == "gru" ? 3 : 1) * layer.width;
    const int64_t directions = attributes.text("direction", "") == "both" ? 2 : 1;
    const auto weights = [&](Shape shape, uint64_t seed) {
      shape.insert(shape.begin(), directions);
      return g.constant(noise(shape, layer.dtype, seed)) / static_cast<double>(shape[1]);
    };
    return g.op_with_outputs(
        layer.op, 2,
        {x[0], weights({2, columns}, 2), weights({layer.width, columns}, 3), weights({columns}, 4)},
        attributes);
  };
  return {"resident_" + name, {noise({layer.steps, layer.batch, 2}, layer.dtype)}, build};
}

/// Blocks tell a value that has not come yet by such bits, and would wait for ever.
OpCase state_of_all_bits_case(DType dtype) {
  constexpr int64_t kWidth = 150;
  Tensor state = noise({1, 80, kWidth}, dtype);
  std::memset(state.mutable_data(), 0xff, kWidth * size_of(dtype));
  const auto build = [=](GraphBuilder& g, const Vars& x) {
    return Vars{g.op("rnn", {x[0],
                             g.constant(noise({1, 2, kWidth}, dtype, 2)),
                             g.constant(noise({1, kWidth, kWidth}, dtype, 3)) / static_cast<double>(kWidth),
                             {},
                             {},
                             {},
                             x[1]})};
  };
  return {format("resident_tiles_from_nan_{}", dtype), {noise({5, 80, 2}, dtype), state}, build};
}

}  // namespace

// The values for sines come from ONNX Runtime 1.32.
OpCases recurrent_cases() {
  return {
      both_ways_at_once_case("lstm_both_ways_at_once", "lstm", 2, {}),
      both_ways_at_once_case("gru_both_ways_at_once", "gru", 2, {{"reset_after", true}}),
      both_ways_at_once_case("gru_both_ways_reset_before", "gru", 3, {}),
      both_ways_at_once_case("gru_both_ways_unalike", "gru", 2,
                             {{"activations", Texts{"sigmoid", "tanh", "sigmoid", "softsign"}}}),
      {"lstm_both_ways_with_lengths_and_peepholes",
       {sines({3, 2, 3}), ints({3, 1}), sines({2, 2, 2})},
       [](GraphBuilder& g, const Vars& x) {
         const auto weights = [&](const Shape& shape) { return g.constant(sines(shape)); };
         return g.op_with_outputs("lstm", 3,
                                  {x[0],
                                   weights({2, 3, 8}),
                                   weights({2, 2, 8}),
                                   weights({2, 8}),
                                   x[1],
                                   {},
                                   x[2],
                                   x[2],
                                   weights({2, 6})},
                                  {{"direction", "both"}, {"gates", "iofg"}});
       },
       {f32({3, 2, 2, 2}, {0.1692319F,  0.01614714F,  -0.208275F,  0.2082969F,
                           0.2847422F,  0.1045999F,   0.08740341F, 0.01593917F,
                           0.271844F,   0.05798933F,  0,           0,
                           0.2040734F,  0.05676415F,  0,           0,
                           0.2592675F,  0.0811083F,   0,           0,
                           0.03154816F, 0.008529288F, 0,           0}),
        f32({2, 2, 2}, {0.2592675F, 0.0811083F, -0.208275F, 0.2082969F, 0.2847422F, 0.1045999F, 0.08740341F,
                        0.01593917F}),
        f32({2, 2, 2}, {0.9155538F, 1.368922F, -0.2517986F, 0.431845F, 0.8003478F, 0.5317148F, 0.1734875F,
                        0.02146116F})}},
      // Every gate is x, so c goes from 0 to 2·2 = 4, and then to 3·4 + 3·3, which is clipped.
      op_case("lstm_clips_its_cell", "lstm", {f32({2, 1, 1}, {2, 3})},
              {f32({1, 4}, {1, 1, 1, 1}), f32({1, 4}, {0, 0, 0, 0})},
              {{"activations", Texts{"identity", "identity", "identity"}}, {"cell_clip", 10.0}},
              {f32({2, 1, 1}, {8, 30})}),
      half_lstm_case(),
      // Each h is the cube of its sums. Beside 1, an x or an h of 0.001 rounds to 0.
      op_case("lstm_rounds_its_factors", "lstm", {f32({2, 1, 2}, {1, 0.2F, 0.001F, 0})},
              {f32({2, 8}, {1, 0, 1, 0, 1, 0, 1, 0, 0, 0.5, 0, 0.5, 0, 0.5, 0, 0.5}),
               f32({2, 8}, {1, 0, 0, 0, 1, 0, 1, 0, 0, 1000, 0, 0, 0, 1000, 0, 1000})},
              {{"activations", Texts{"identity", "identity", "identity"}}, {"round_factors", true}},
              {f32({2, 1, 2}, {1, 0.001F, 1, 0})}),
      resident_case("lstm", {"lstm", 20, 3}),
      resident_case("lstm_of_odd_width_backward", {"lstm", 37, 1}, {{"direction", "backward"}}),
      resident_case("lstm_both_ways_f16", {"lstm", 24, 3, DType::F16}, {{"direction", "both"}}),
      resident_case("lstm_partly_in_shared_memory", {"lstm", 112, 1}),
      resident_case("gru_bf16", {"gru", 50, 3, DType::BF16}, {{"reset_after", true}}),
      resident_case("gru_of_three_products", {"gru", 33, 3}),
      resident_case("cluster_lstm", {"lstm", 150, 2}),
      resident_case("cluster_gru", {"gru", 190, 1}),
      resident_case("cluster_rnn", {"rnn", 270, 2, DType::F32, 33}),
      resident_case("rnn_in_large_teams", {"rnn", 128, 1}),
      resident_case("rnn_in_two_launches", {"rnn", 3, 1, DType::F32, 16'390}, {{"direction", "backward"}}),
      resident_case("tiles_lstm", {"lstm", 32, 150, DType::F16, 5}),
      resident_case("tiles_lstm_in_slices", {"lstm", 200, 11, DType::F16, 5}),
      resident_case("tiles_lstm_of_odd_width_backward", {"lstm", 171, 9, DType::F16, 5},
                    {{"direction", "backward"}}),
      resident_case("tiles_lstm_in_split_floats", {"lstm", 100, 40, DType::F32, 5}),
      resident_case("tiles_gru_both_ways_bf16", {"gru", 168, 17, DType::BF16, 5},
                    {{"direction", "both"}, {"reset_after", true}}),
      resident_case("tiles_gru_of_three_products", {"gru", 190, 20, DType::F16, 5}),
      resident_case("tiles_rnn", {"rnn", 300, 24, DType::F16, 33}),
      state_of_all_bits_case(DType::F16),
      state_of_all_bits_case(DType::F32),
      gru_case("gru", false, {0.8180833F, 0.9001046F, 0.5932479F, 0.770156F, 0.5663459F, 0.7598454F}),
      gru_case("gru_reset_after", true,
               {0.818081F, 0.9006497F, 0.6156245F, 0.81868F, 0.5896689F, 0.8091694F}),
      {"rnn_backward_with_mask",
       {f32({4, 1, 1}, {1, 2, 3, 4}), f32({4, 1}, {1, 1, 0, 1})},
       [](GraphBuilder& g, const Vars& x) {
         const Var one = g.constant(f32({1, 1}, {1}));
         return Vars{g.op("rnn", {x[0], one, one, {}, {}, x[1]},
                          {{"direction", "backward"},
                           {"activations", Texts{"affine"}},
                           {"alphas", Reals{2}},
                           {"betas", Reals{1}}})};
       },
       {f32({4, 1, 1}, {13, 5, 0, 9})}},
  };
}

}  // namespace graphrun::test
