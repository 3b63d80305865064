#include <cmath>

#include "tests/ops/op_case.h"

namespace graphrun::test {

OpCases block_cases() {
  const Tensor cube = ints(axis_range(0, 24)).reshaped({2, 3, 4});
  const Tensor rows = f32({4, 2}, {1, 2, 3, 4, 5, 6, 7, 8});
  const Tensor image = ints(axis_range(1, 7)).reshaped({1, 2, 3, 1});
  const Tensor blocks = i64({4, 1, 2, 1}, {0, 2, 1, 3, 0, 5, 4, 6});
  const Tensor margins = i64({2, 2}, {0, 0, 1, 0});
  const auto segments = [&](const char* combine, const std::vector<float>& expected) {
    return op_case(std::string("segment_") + combine, "segment_reduce", {rows, ints({2, 0, -1, 2})},
                   {ints({3})}, {{"combine", combine}}, {f32({3, 2}, expected)});
  };
  return {
      // x[..., None, ::-2]
      op_case("strided_slice_ellipsis", "strided_slice", {cube},
              {ints({0, 0, 0}), ints({0, 0, 0}), ints({1, 1, -2})},
              {{"ellipsis_mask", 1}, {"new_axis_mask", 2}, {"start_mask", 4}, {"end_mask", 4}},
              {i64({2, 3, 1, 2}, {3, 1, 7, 5, 11, 9, 15, 13, 19, 17, 23, 21})}),
      // x[-1, 1:9]
      op_case("strided_slice_shrinks", "strided_slice", {cube}, {ints({-1, 1}), ints({0, 9})},
              {{"shrink_mask", 1}}, {ints(axis_range(16, 24)).reshaped({2, 4})}),
      op_case("patches", "patches", {i64({1, 1, 3}, {1, 2, 3})}, {},
              {{"window", Integers{2}}, {"padding", "same_upper"}}, {i64({1, 3, 1, 2}, {1, 2, 2, 3, 3, 0})}),
      op_case("windows", "windows", {ints({1, 2, 3, 4, 5})}, {},
              {{"axes", Integers{0}}, {"sizes", Integers{2}}, {"dilations", Integers{3}}},
              {i64({2, 2}, {1, 4, 2, 5})}),
      op_case("space_to_batch", "space_to_batch", {image}, {ints({2, 2}), margins}, {}, {blocks}),
      op_case("batch_to_space", "batch_to_space", {blocks}, {ints({2, 2}), margins}, {}, {image}),
      segments("sum", {3, 4, 0, 0, 8, 10}),
      segments("product", {3, 4, 1, 1, 7, 16}),
      segments("max", {3, 4, -INFINITY, -INFINITY, 7, 8}),
      segments("mean", {3, 4, 0, 0, 4, 5}),
      segments("sum_over_root", {3, 4, 0, 0, 5.656854F, 7.071068F}),
      op_case("tensordot", "tensordot", {cube, i64({4, 2}, {1, 0, 0, 0, 0, 0, 0, 1})},
              {ints({0, -1}), ints({1, 0})}, {}, {ints({15, 23, 31})}),
      op_case("concat_loose", "concat", {i64({}, {1}), i64({0, 3}, {}), ints({2, 3})}, {}, {{"loose", true}},
              {ints({1, 2, 3})}),
      op_case("cumsum_over_two_axes", "cumsum", {ints(axis_range(0, 8)).reshaped({2, 2, 2})}, {ints({0, 2})},
              {}, {i64({2, 2, 2}, {0, 1, 2, 5, 5, 10, 11, 18})}),
      // Positions 0, 2/3 and 4/3 become 0, 1/2 and 3/2.
      op_case("resize_in_phases", "resize", {f32({2}, {0, 8})}, {ints({3})},
              {{"filter", "linear"}, {"coordinates", "asymmetric"}, {"phases", 2}}, {f32({3}, {0, 4, 8})}),
      // The filter is 8/9 at its centre and 1/18 beside it.
      op_case("resize_blurs_at_the_same_size", "resize", {f32({3}, {0, 18, 0})}, {ints({3})},
              {{"filter", "mitchell"}}, {f32({3}, {1, 16, 1})}),
      op_case("max_pool_one_axis_at_a_time", "max_pool",
              {i64({1, 1, 3, 4}, {9, 1, 2, 3, 4, 5, 6, 0, 1, 1, 1, 7})}, {},
              {{"window", Integers{5, 5}}, {"pads", Integers{4, 2, 0, 2}}},
              {i64({1, 1, 3, 4}, {9, 9, 9, 3, 9, 9, 9, 6, 9, 9, 9, 7})}),
      {"indices_repeated_along_rows",
       {f32({1, 2, 2}, {1, 2, 3, 4}), i64({1, 3, 1}, {1, -2, 1}), f32({1, 3, 2}, {10, 20, 30, 40, 50, 60})},
       [](GraphBuilder& g, const Vars& x) {
         const Var indices = g.op("broadcast", {x[1], g.integers({1, 3, 2})});
         return Vars{g.op("scatter_elements", {x[0], indices, x[2]}, {{"axis", 1}, {"combine", "sum"}}),
                     g.op("gather_elements", {x[0], indices}, {{"axis", 1}})};
       },
       {f32({1, 2, 2}, {31, 42, 63, 84}), f32({1, 3, 2}, {3, 4, 1, 2, 3, 4})}},
      op_case("same_padding_that_crops", "max_pool", {f32({1, 1, 8}, {1, 2, 3, 4, 5, 6, 7, 8})}, {},
              {{"window", Integers{1}}, {"strides", Integers{4}}, {"padding", "same_cropping"}},
              {f32({1, 1, 2}, {2, 6})}),
  };
}

}  // namespace graphrun::test
