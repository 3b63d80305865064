// Rows and planes that fill vectors badly, and lines that a concat or a padding cuts into pieces.
#include <array>
#include <cmath>

#include "graph/format.h"
#include "graph/random.h"
#include "tests/ops/op_case.h"

namespace graphrun::test {
namespace {

void add_short_row_cases(OpCases& cases) {
  for (const int64_t length : {11, 45}) {
    cases.push_back(unary_case(format("log_softmax_of_many_rows_of_{}", length), noise({2, 19, length}),
                               [](Var x) { return apply("log_softmax", x * 9); }));
  }
  cases.push_back({"softmax_and_sums_of_many_rows",
                   {noise({37, 70}), noise({37, 1}, DType::F32, 2)},
                   [](GraphBuilder&, const Vars& x) {
                     return Vars{softmax(x[0] * x[1]), reduce_sum(x[0], {1}, true) + x[1]};
                   }});
  cases.push_back(op_case("arg_max_of_many_rows", "arg_max", {noise({37, 70})}, {ints({1})}, {}, {}));
  cases.push_back(unary_case("sums_of_forty_long_columns", noise({2, 300, 41}),
                             [](Var x) { return reduce_sum(x, {1}); }));
  for (const int64_t length : {9, 41}) {
    cases.push_back(op_case(format("cumsum_of_many_rows_of_{}", length), "cumsum", {noise({23, length})},
                            {ints({1})}, {}, {}));
  }
  cases.push_back(
      op_case("cumsum_of_many_small_planes", "cumsum", {noise({45, 11, 3})}, {ints({1})}, {}, {}));
  for (const int64_t picks : {3, 4, 13}) {
    const Tensor places = noise({70, picks}, DType::I64);
    cases.push_back(op_case(format("{}_picks_from_each_short_row", picks), "gather_elements",
                            {noise({70, 25}), places}, {}, {{"axis", 1}}, {}));
  }
  for (const int64_t length : {7, 16, 33, 89, 256}) {
    cases.push_back(
        op_case(format("picks_from_rows_of_{}", length), "gather_elements",
                {noise({5, 14, length}), random_tensor({DType::I64, {5, 13, 37}}, 1, -length, length)}, {},
                {{"axis", 2}}, {}));
  }
  cases.push_back(op_case("lookups_in_a_short_table", "gather",
                          {noise({75}, DType::I32), random_tensor({DType::I64, {301}}, 1, 0, 75)}, {}, {},
                          {}));
  cases.push_back(op_case("sums_of_rows_of_nine", "reduce_sum", {noise({203, 9})}, {ints({1})}, {}, {}));
  cases.push_back(op_case("deep_matmul_of_few_columns", "matmul",
                          {noise({2, 1, 1003}), noise({2, 1003, 7}, DType::F32, 2)}, {}, {}, {}));
  cases.push_back(op_case("many_rows_by_a_tiny_matrix", "matmul", {noise({301, 5})},
                          {noise({5, 7}, DType::F32, 2)}, {}, {}));
  for (const int64_t rows : {13, 38}) {
    cases.push_back(op_case(format("shallow_matmul_of_{}_long_rows", rows), "matmul",
                            {noise({2, rows, 3}), noise({2, 3, 4501}, DType::F32, 2)}, {}, {}, {}));
  }
  for (const int64_t depth : {2, 5, 40}) {
    cases.push_back(op_case(format("matmul_of_{}_terms_and_odd_columns", depth), "matmul",
                            {noise({9, 6, depth}, DType::F16), noise({9, depth, 1301}, DType::F16, 2)}, {},
                            {}, {}));
  }
  for (const int64_t step : {-1, -2, -3}) {
    cases.push_back(unary_case(format("padded_lines_backwards_by_{}", -step), noise({3, 131}), [step](Var x) {
      GraphBuilder& g = *x.builder;
      const Var padded = g.op("pad", {x, g.integers({0, 4, 0, 19})});
      return g.op("slice",
                  {padded, g.integers({-1}), g.integers({INT64_MIN}), g.integers({1}), g.integers({step})});
    }));
  }
  cases.push_back({"matmuls_of_few_rows_by_small_matrices",
                   {noise({21, 3, 19}), noise({21, 19, 27}, DType::F32, 2)},
                   [](GraphBuilder&, const Vars& x) { return Vars{relu(matmul(x[0], x[1]))}; }});
  cases.push_back(
      op_case("cumsum_of_thousands_of_columns", "cumsum", {noise({6, 4503})}, {ints({0})}, {}, {}));
}

void add_small_plane_cases(OpCases& cases) {
  Tensor planes = noise({1, 21, 7, 6});
  planes.set(100, NAN);
  for (const int64_t stride : {1, 2}) {
    cases.push_back(op_case(
        format("pool_of_small_planes_by_{}", stride), "max_pool", {planes}, {},
        {{"window", Integers{3, 3}}, {"strides", Integers(2, stride)}, {"pads", Integers{1, 1, 1, 0}}}, {}));
  }
  Tensor wider = noise({1, 21, 27, 27});
  wider.set(1000, NAN);
  for (const int64_t stride : {1, 2}) {
    cases.push_back(op_case(
        format("pool_of_planes_that_share_masks_by_{}", stride), "max_pool", {wider}, {},
        {{"window", Integers{3, 3}}, {"strides", Integers(2, stride)}, {"pads", Integers(4, 1)}}, {}));
  }
  for (const int64_t before : {0, 1, 2}) {
    cases.push_back(op_case(format("pool_of_pairs_padded_by_{}", before), "max_pool",
                            {noise({1, 2, 47, 69 + before})}, {},
                            {{"window", Integers{3, 3 + before}},
                             {"strides", Integers{2, 2}},
                             {"pads", Integers{1, before, 1, 1}}},
                            {}));
  }
  cases.push_back(op_case("lone_depthwise_of_small_planes", "conv", {noise({2, 19, 5, 5})},
                          {noise({19, 1, 3, 3}, DType::F32, 2), noise({19}, DType::F32, 3)},
                          {{"groups", 19}, {"pads", Integers(4, 1)}}, {}));
}

/// Padded or not, with lines that end within a vector, and with a NaN that only some windows meet.
void add_strided_window_cases(OpCases& cases) {
  Tensor planes = noise({1, 3, 11, 149});
  planes.set(700, NAN);
  for (const auto& [taps, stride, padding] :
       {std::array<int64_t, 3>{3, 3, 1}, {5, 5, 0}, {7, 3, 3}, {9, 4, 4}, {7, 6, 2}, {8, 8, 0}}) {
    for (const std::string op : {"max_pool", "average_pool"}) {
      cases.push_back(op_case(
          format("{}_of_{}_by_{}", op, taps, stride), op, {planes}, {},
          {{"window", Integers(2, taps)}, {"strides", Integers(2, stride)}, {"pads", Integers(4, padding)}},
          {}));
    }
  }
  for (const std::string op : {"max_pool", "average_pool"}) {
    cases.push_back(op_case(
        op + "_of_many_windows_by_lines", op, {noise({1, 34, 120, 123}, DType::F16)}, {},
        {{"window", Integers{7, 7}}, {"strides", Integers{3, 3}}, {"pads", Integers{3, 2, 3, 1}}}, {}));
  }
  cases.push_back(op_case("pool_of_volumes_by_lines", "max_pool", {noise({1, 19, 5, 6, 12})}, {},
                          {{"window", Integers(3, 3)}, {"strides", Integers(3, 2)}, {"pads", Integers(6, 1)}},
                          {}));
  cases.push_back(unary_case("pool_by_lines_of_zero_padding", noise({1, 2, 9, 40}), [](Var x) {
    return apply("max_pool", with_integers("pad", -(x * x), {{0, 0, 4, 5, 0, 0, 1, 2}}),
                 {{"window", Integers{4, 4}}, {"strides", Integers{3, 3}}});
  }));
}

void add_cut_line_cases(OpCases& cases) {
  cases.push_back(
      op_case("concat_of_odd_lines", "concat",
              {noise({3, 11, 7}), noise({3, 2, 7}, DType::F32, 2), noise({3, 9, 7}, DType::F32, 3)}, {},
              {{"axis", 1}}, {}));
  cases.push_back(
      {"pool_of_a_concat_of_channels",
       {noise({1, 6, 7, 37}), noise({1, 6, 7, 50}, DType::F32, 2)},
       [](GraphBuilder& g, const Vars& x) {
         return Vars{g.op("max_pool", {g.op("concat", x, {{"axis", 3}})},
                          {{"channels_last", true}, {"window", Integers{3, 3}}, {"pads", Integers(4, 1)}})};
       }});
  for (const std::string mode : {"constant", "edge", "reflect", "wrap"}) {
    cases.push_back(op_case("long_lines_padded_by_" + mode, "pad", {noise({2, 5, 67})},
                            {ints({0, 2, 3, 0, 1, 6})}, {{"mode", mode}}, {}));
  }
  cases.push_back({"statistics_of_groups_along_long_lines",
                   {noise({37, 110, 10}), noise({110, 1}, DType::F32, 2)},
                   [](GraphBuilder&, const Vars& x) { return Vars{x[0] * x[1]}; }});
}

/// Long lines that are only moved, some of them beside short or computed ones.
void add_copied_line_cases(OpCases& cases) {
  for (const DType dtype : {DType::F32, DType::F16, DType::I64}) {
    cases.push_back(op_case(format("concat_of_long_lines_of_{}", dtype), "concat",
                            {noise({3, 2501}, dtype), noise({3, 7}, dtype, 2), noise({3, 4300}, dtype, 3)},
                            {}, {{"axis", 1}}, {}));
  }
  cases.push_back(unary_case("concat_of_copied_and_computed_lines", noise({2, 1500}), [](Var x) {
    return x.builder->op("concat", {x * x, x, cast(cast(x, DType::F16), DType::F32)}, {{"axis", 1}});
  }));
  cases.push_back(
      op_case("very_long_lines_padded", "pad", {noise({3, 4500})}, {ints({1, 3, 2, 1100})}, {}, {}));
  cases.push_back(op_case("slice_of_very_long_lines", "slice", {noise({3, 4500})},
                          {ints({5}), ints({4400}), ints({1}), ints({1})}, {}, {}));
  cases.push_back(
      op_case("gather_of_very_long_rows", "gather", {noise({5, 1203}), ints({4, -5, 2, 2})}, {}, {}, {}));
}

/// An axis too short for square tiles goes outermost, or innermost.
void add_short_axis_cases(OpCases& cases) {
  for (const int64_t colours : {2, 3, 4, 6, 7}) {
    cases.push_back(unary_case(format("planes_of_{}_colours", colours), noise({2, 531, colours}),
                               [](Var x) { return transpose(x * 2, {0, 2, 1}); }));
    cases.push_back(unary_case(format("pixels_of_{}_colours", colours), noise({2, colours, 45}),
                               [](Var x) { return transpose(x * 2, {0, 2, 1}); }));
  }
  for (const int64_t colours : {2, 3, 4}) {
    cases.push_back(unary_case(format("transposed_image_of_{}_colours", colours),
                               noise({2, 37, 275, colours}),
                               [](Var x) { return transpose(x * 2, {0, 2, 1, 3}); }));
  }
  cases.push_back(unary_case("planes_of_an_image_of_bytes", noise({37, 3}, DType::U8),
                             [](Var x) { return transpose(cast(x, DType::F32) / 255, {1, 0}); }));
  cases.push_back(unary_case("transpose_of_several_items", noise({523, 261}),
                             [](Var x) { return transpose(x, {1, 0}); }));
}

/// The elements of a few rows lie in turn.
void add_interleaved_row_cases(OpCases& cases) {
  for (const int64_t rows : {2, 3, 7, 12}) {
    Tensor x = noise({3, 101, rows});
    x.set(50, -INFINITY);
    cases.push_back(
        {format("softmax_and_totals_of_{}_interleaved_rows", rows), {x}, [](GraphBuilder& g, const Vars& x) {
           return Vars{g.op("softmax", {x[0]}, {{"axis", 1}}), reduce_sum(x[0] * x[0] + 1, {1})};
         }});
  }
  for (const int64_t rows : {3, 6}) {
    cases.push_back({format("many_bundles_of_{}_interleaved_rows", rows),
                     {noise({1100, 27, rows}, DType::F16)},
                     [](GraphBuilder& g, const Vars& x) {
                       return Vars{g.op("softmax", {x[0]}, {{"axis", 1}}),
                                   g.op("arg_max", {x[0], g.integers({1})})};
                     }});
  }
  cases.push_back(unary_case("sums_of_interleaved_rows_in_padded_parts", noise({70'001, 3}),
                             [](Var x) { return reduce_sum(x, {0}); }));
}

}  // namespace

OpCases short_line_cases() {
  OpCases cases;
  add_short_row_cases(cases);
  add_small_plane_cases(cases);
  add_strided_window_cases(cases);
  add_cut_line_cases(cases);
  add_copied_line_cases(cases);
  add_short_axis_cases(cases);
  add_interleaved_row_cases(cases);
  for (const int64_t channels : {4, 6, 11}) {
    cases.push_back(unary_case(format("planes_of_{}_channels", channels),
                               noise({2, 9, 23, channels}, DType::F16),
                               [](Var x) { return transpose(x * x, {0, 3, 1, 2}); }));
  }
  for (const int64_t axis : {0, 1, 2}) {
    cases.push_back(unary_case(format("transposed_pieces_along_{}", axis), noise({3, 21, 19}), [axis](Var x) {
      GraphBuilder& g = *x.builder;
      const Var padded = g.op("pad", {x, g.integers({0, 2, 1, 0, 1, 3})});
      return transpose(g.op("concat", {padded, -padded}, {{"axis", axis}}), {0, 2, 1});
    }));
  }
  cases.push_back(unary_case("pieces_that_end_within_vectors", noise({70, 9, 36}, DType::F16), [](Var x) {
    return x.builder->op("concat", {x, apply("elu", x), x * x}, {{"axis", 2}});
  }));
  for (const auto& [depth, columns] : {std::pair<int64_t, int64_t>{3, 3}, {4, 2}, {1, 4}}) {
    cases.push_back(op_case(format("points_by_{}_by_{}", depth, columns), "matmul",
                            {noise({2, 77, depth}), noise({2, depth, columns}, DType::F32, 2)}, {}, {}, {}));
  }
  for (const int64_t axis : {0, 2, 3}) {
    cases.push_back(op_case(format("elements_gathered_along_{}", axis), "gather_elements",
                            {noise({11, 5, 10, 19}), noise({7, 5, 10, axis == 2 ? 19 : 17}, DType::I64)}, {},
                            {{"axis", axis}}, {}));
  }
  cases.push_back(op_case("elements_gathered_from_many_rows", "gather_elements",
                          {noise({3000, 23}), noise({3000, 9}, DType::I64)}, {}, {{"axis", 1}}, {}));
  for (const int64_t inner : {8200, 8199}) {
    cases.push_back(op_case(format("short_scans_{}_apart", inner), "cumsum", {noise({2, 3, inner})},
                            {ints({1})}, {}, {}));
  }
  cases.push_back(op_case("edges_of_pixels", "pad", {noise({2, 3, 71, 3}, DType::U8)},
                          {ints({0, 1, 4, 0, 0, 2, 3, 0})}, {{"mode", "edge"}}, {}));
  cases.push_back(op_case("scans_down_small_planes", "cumsum", {noise({9, 21, 23})}, {ints({1})}, {}, {}));
  cases.push_back(unary_case("many_copied_pieces", noise({5, 60}), [](Var x) {
    GraphBuilder& g = *x.builder;
    Vars pieces;
    for (int64_t i = 0; i < 23; ++i) {
      const Var piece = g.op("slice", {x, g.integers({i}), g.integers({2 * i + 1}), g.integers({1})});
      pieces.push_back(i == 18 ? exp(piece) : piece);
    }
    return g.op("concat", pieces, {{"axis", 1}});
  }));
  cases.push_back(unary_case("many_computed_pieces", noise({90, 16, 7}, DType::F16), [](Var x) {
    Vars pieces;
    for (int i = 0; i < 37; ++i) pieces.push_back(i % 9 == 4 ? apply("softmax", x * i) : x + i);
    return x.builder->op("concat", pieces, {{"axis", 1}});
  }));
  cases.push_back({"thin_pieces_in_turns",
                   {noise({21001, 1}), noise({21001, 3}, DType::F32, 2), noise({21001, 7}, DType::F32, 3)},
                   [](GraphBuilder& g, const Vars& x) {
                     return Vars{g.op("concat", {x[1], x[0], -x[2], x[1] * x[0], x[2]}, {{"axis", 1}})};
                   }});
  for (const DType dtype : {DType::F32, DType::U8, DType::I64}) {
    cases.push_back(op_case(format("reversed_lines_of_{}", dtype), "slice", {noise({3, 75}, dtype)},
                            {ints({-1}), ints({-76}), ints({1}), ints({-1})}, {}, {}));
  }
  return cases;
}

}  // namespace graphrun::test
