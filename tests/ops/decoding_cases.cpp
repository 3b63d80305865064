// Products of one row with what a decoder has around them, which a GPU does in the same launch.
#include "graph/random.h"
#include "tests/ops/op_case.h"

namespace graphrun::test {
namespace {

constexpr int64_t kRowDepth = 512;
constexpr int64_t kHeadWidth = 32;

enum class Weights : uint8_t { Dense, Packed };

Var project(GraphBuilder& g, Var x, DType dtype, int64_t columns, Weights weights, uint64_t seed = 2) {
  if (weights == Weights::Dense)
    return matmul(x, g.constant(random_tensor({dtype, {kRowDepth, columns}}, seed, -0.05, 0.05)));
  const Var codes = g.constant(random_tensor({DType::U8, {columns, kRowDepth / 2}}, seed, 0, 256));
  return g.op("packed_matmul",
              {x, codes, g.constant(random_tensor({dtype, {columns, kRowDepth / 32}}, 3, 0.004, 0.008))});
}

Var normed(GraphBuilder& g, const char* norm, Var x, DType dtype) {
  return g.op(norm, {x, g.constant(noise({kRowDepth}, dtype, 4)), g.constant(noise({kRowDepth}, dtype, 5))});
}

/// Queries, keys and values from one product. The first `turned` elements of a head are rotated.
OpCase rotary_case(const std::string& name, DType dtype, Weights weights, bool is_interleaved,
                   int64_t turned = kHeadWidth) {
  const auto build = [=](GraphBuilder& g, const Vars& x) {
    const Var all = project(g, normed(g, "rms_norm", x[0], dtype), dtype, 10 * kHeadWidth, weights);
    Vars parts =
        g.op_with_outputs("split", 3, {all, g.integers({6 * kHeadWidth, 2 * kHeadWidth, -1})}, {{"axis", 2}});
    for (const int part : {0, 1}) {
      parts[part] = g.op("rotary_embedding", {parts[part], x[1], x[2], x[3]},
                         {{"heads", part == 0 ? 6 : 2}, {"width", turned}, {"interleaved", is_interleaved}});
    }
    return parts;
  };
  return {"token_" + name,
          {noise({1, 1, kRowDepth}, dtype), noise({5, turned / 2}, dtype, 6),
           noise({5, turned / 2}, dtype, 7), i64({1, 1}, {3})},
          build};
}

OpCase gate_case(const std::string& name, const char* norm, DType dtype, Weights weights, int64_t columns) {
  const auto build = [=](GraphBuilder& g, const Vars& x) {
    const Var sum = x[0] + x[1];
    const Var row = normed(g, norm, sum, dtype);
    return Vars{
        apply("silu", project(g, row, dtype, columns, weights)) * project(g, row, dtype, columns, weights, 8),
        sum};
  };
  return {"token_" + name, {noise({1, kRowDepth}, dtype), noise({1, kRowDepth}, dtype, 9)}, build};
}

/// `after` gets the product and its row.
OpCase near_miss_case(const std::string& name, const std::function<Vars(GraphBuilder&, Var, Var)>& after) {
  const auto build = [=](GraphBuilder& g, const Vars& x) {
    const Var row = normed(g, "layer_norm", x[0], DType::F32);
    return after(g, project(g, row, DType::F32, kRowDepth, Weights::Dense), row);
  };
  return {"token_" + name, {noise({1, kRowDepth})}, build};
}

Var columns_of(GraphBuilder& g, Var x, int64_t first, int64_t count) {
  return g.op("slice", {x, g.integers({first}), g.integers({first + count}), g.integers({1})});
}

}  // namespace

OpCases decoding_cases() {
  return {
      rotary_case("rotates_halves", DType::F16, Weights::Dense, false),
      rotary_case("rotates_neighbours", DType::F32, Weights::Dense, true),
      rotary_case("rotates_part_of_each_head", DType::F32, Weights::Dense, false, 12),
      rotary_case("rotates_halves_of_packed_product", DType::F16, Weights::Packed, false),
      rotary_case("rotates_neighbours_of_packed_product", DType::F32, Weights::Packed, true),
      gate_case("is_gated", "rms_norm", DType::BF16, Weights::Dense, 131),
      gate_case("is_gated_after_layer_norm", "layer_norm", DType::F32, Weights::Dense, 160),
      gate_case("is_gated_after_packed_products", "rms_norm", DType::F16, Weights::Packed, 40),
      gate_case("is_gated_in_several_tiles", "rms_norm", DType::F16, Weights::Dense, 3208),
      near_miss_case("adds_its_own_norm", [](GraphBuilder&, Var y, Var row) { return Vars{y + row}; }),
      near_miss_case("reads_the_next_column",
                     [](GraphBuilder& g, Var y, Var) {
                       return Vars{columns_of(g, y, 0, 300) * columns_of(g, y, 1, 300)};
                     }),
      near_miss_case("has_partners_at_two_distances",
                     [](GraphBuilder& g, Var y, Var) {
                       const Var first = columns_of(g, y, 0, 64);
                       return Vars{first * columns_of(g, y, 64, 64),
                                   columns_of(g, y, 256, 128) - columns_of(g, y, 384, 128)};
                     }),
  };
}

}  // namespace graphrun::test
