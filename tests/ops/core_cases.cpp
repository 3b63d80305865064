#include <cmath>

#include "tests/ops/op_case.h"

namespace graphrun::test {

OpCases core_cases() {
  const Tensor matrix = f32({2, 3}, {1, 2, 3, 4, 5, 6});
  const Tensor image = f32({1, 1, 3, 3}, {1, 2, 3, 4, 5, 6, 7, 8, 9});
  const Tensor kernel = f32({1, 1, 2, 2}, {1, 2, 3, 4});
  const Tensor mixed = ints({-7, 7});
  const Tensor divisors = ints({2, -2});
  return {
      op_case("add_broadcasts", "add", {matrix, f32({3}, {10, 20, 30})}, {}, {},
              {f32({2, 3}, {11, 22, 33, 14, 25, 36})}),
      op_case("div_truncates", "div", {mixed, divisors}, {}, {}, {ints({-3, -3})}),
      op_case("floor_div", "floor_div", {mixed, divisors}, {}, {}, {ints({-4, -4})}),
      op_case("mod", "mod", {mixed, divisors}, {}, {}, {ints({1, -1})}),
      op_case("integer_pow", "pow", {ints({3, -2, 2, -1}), ints({4, 3, -1, -3})}, {}, {},
              {ints({81, -8, 0, -1})}),
      op_case("round_away", "round", {f32({4}, {0.5, -2.5, 1.4F, 2.5})}, {}, {{"halves", "away"}},
              {f32({4}, {1, -3, 1, 3})}),
      op_case("gelu", "gelu", {f32({2}, {1, -1})}, {}, {}, {f32({2}, {0.8413447F, -0.1586553F})}),
      op_case("gelu_tanh", "gelu", {f32({2}, {1, -1})}, {}, {{"form", "tanh"}},
              {f32({2}, {0.841192F, -0.158808F})}),
      op_case("softmax", "softmax", {f32({3}, {1, 2, 3})}, {}, {},
              {f32({3}, {0.0900306F, 0.2447285F, 0.665241F})}),
      op_case("reduce_sum", "reduce_sum", {matrix}, {ints({0})}, {}, {f32({3}, {5, 7, 9})}),
      op_case("reduce_variance", "reduce_variance", {matrix}, {}, {{"unbiased", true}}, {f32({}, {3.5})}),
      op_case("reduce_max_of_nothing", "reduce_max", {f32({0, 2}, {})}, {ints({0})}, {},
              {f32({2}, {-INFINITY, -INFINITY})}),
      op_case("arg_max", "arg_max", {f32({2, 3}, {1, 5, 5, NAN, 9, 0})}, {ints({1})}, {}, {ints({1, 0})}),
      op_case("cumsum", "cumsum", {matrix}, {ints({1})}, {{"exclusive", true}, {"reverse", true}},
              {f32({2, 3}, {5, 3, 0, 11, 6, 0})}),
      op_case("top_1_is_the_first_nan_or_largest", "top_k",
              {f32({3, 3}, {1, 3, 3, 6, NAN, NAN, -0.0F, 0, -1})}, {ints({1})}, {},
              {f32({3, 1}, {3, NAN, 0}), i64({3, 1}, {1, 1, 0})}),
      op_case("top_k", "top_k", {f32({2, 3}, {1, 3, 3, 6, 5, 4})}, {ints({2})}, {},
              {f32({2, 2}, {3, 3, 6, 5}), i64({2, 2}, {1, 2, 0, 1})}),
      op_case("range_at_run_time", "range", {i64({}, {5}), i64({}, {0}), i64({}, {-2})}, {}, {},
              {ints({5, 3, 1})}),
      op_case("reshape_at_run_time", "reshape", {matrix, ints({-1, 2})}, {}, {}, {matrix.reshaped({3, 2})}),
      op_case("transpose", "transpose", {matrix}, {}, {}, {f32({3, 2}, {1, 4, 2, 5, 3, 6})}),
      op_case("slice_backwards", "slice", {matrix}, {ints({-1}), ints({-9}), ints({1}), ints({-2})}, {},
              {f32({2, 2}, {3, 1, 6, 4})}),
      op_case("split", "split", {matrix}, {}, {{"axis", 1}},
              {f32({2, 2}, {1, 2, 4, 5}), f32({2, 1}, {3, 6})}),
      op_case("pad_reflect", "pad", {ints({1, 2, 3})}, {ints({2, 1})}, {{"mode", "reflect"}},
              {ints({3, 2, 1, 2, 3, 2})}),
      op_case("pad_symmetric", "pad", {ints({1, 2, 3})}, {ints({2, 1})}, {{"mode", "symmetric"}},
              {ints({2, 1, 1, 2, 3, 3})}),
      op_case("tile", "tile", {ints({1, 2})}, {ints({2})}, {}, {ints({1, 2, 1, 2})}),
      op_case("repeat", "repeat", {ints({1, 2})}, {ints({2})}, {}, {ints({1, 1, 2, 2})}),
      op_case("gather", "gather", {matrix, ints({-1, 0})}, {}, {{"axis", 1}}, {f32({2, 2}, {3, 1, 6, 4})}),
      op_case("gather_nd", "gather_nd", {matrix, i64({2, 2}, {1, 2, 0, 1})}, {}, {}, {f32({2}, {6, 2})}),
      op_case("scatter_last_wins", "scatter", {ints({0, 0, 0}), ints({1, 1}), ints({5, 6})}, {}, {},
              {ints({0, 6, 0})}),
      op_case("scatter_elements", "scatter_elements", {matrix, i64({2, 1}, {2, 0}), f32({2, 1}, {10, 20})},
              {}, {{"axis", 1}, {"combine", "sum"}}, {f32({2, 3}, {1, 2, 13, 24, 5, 6})}),
      op_case("matrix_by_a_batch_of_vectors", "matmul",
              {f32({1, 3, 2}, {1, 2, 3, 4, 5, 6}), f32({2, 1, 2, 1}, {1, 0, 1, -2})}, {}, {},
              {f32({2, 1, 3, 1}, {1, 3, 5, -3, -5, -7})}),
      op_case("nonzero", "nonzero", {i64({2, 2}, {0, 3, 4, 0})}, {}, {}, {i64({2, 2}, {0, 1, 1, 0})}),
      op_case("matmul", "matmul", {matrix, matrix}, {}, {{"transpose_b", true}},
              {f32({2, 2}, {14, 32, 32, 77})}),
      op_case("integer_matmul", "matmul", {matrix.cast(DType::I64), ints({1, 0, -1})}, {}, {},
              {ints({-2, -2})}),
      op_case("conv", "conv", {image}, {kernel, f32({1}, {1})}, {}, {f32({1, 1, 2, 2}, {38, 48, 68, 78})}),
      op_case("integer_conv", "conv", {image.cast(DType::I64)}, {kernel.cast(DType::I64)}, {},
              {i64({1, 1, 2, 2}, {37, 47, 67, 77})}),
      op_case("conv_transpose", "conv_transpose", {f32({1, 1, 2}, {1, 10})}, {f32({1, 1, 3}, {1, 2, 3})},
              {{"strides", Integers{2}}}, {f32({1, 1, 5}, {1, 2, 13, 20, 30})}),
      op_case("conv_transpose_by_phases", "conv_transpose", {f32({1, 1, 1, 2}, {1, 10})},
              {f32({1, 2, 2, 4}, {1, 2, 3, 4, 5, 6, 7, 8, -1, -2, -3, -4, 0, 0, 0, 9})},
              {{"strides", Integers{2, 2}}, {"pads", Integers{0, 1, 0, 0}}},
              {f32({1, 2, 2, 5},
                   {2, 13, 24, 30, 40, 6, 57, 68, 70, 80, -2, -13, -24, -30, -40, 0, 0, 9, 0, 90})}),
      op_case("max_pool_ceil", "max_pool", {image}, {},
              {{"window", Integers{2, 2}}, {"strides", Integers{2, 2}}, {"ceil_mode", true}},
              {f32({1, 1, 2, 2}, {5, 6, 8, 9})}),
      op_case("average_pool_same", "average_pool", {image}, {},
              {{"window", Integers{2, 2}}, {"strides", Integers{2, 2}}, {"padding", "same_upper"}},
              {f32({1, 1, 2, 2}, {3, 4.5, 7.5, 9})}),
      {"branch",
       {bools({}, {0}), mixed},
       [](GraphBuilder& g, const Vars& x) {
         return g.if_else(x[0], [&] { return Vars{x[1]}; }, [&] { return Vars{x[1] * 2}; });
       },
       {ints({-14, 14})}},
      {"lists",
       {matrix},
       [](GraphBuilder& g, const Vars& x) {
         const Var rows = g.op("list_scatter", {g.op("list_create", {}), x[0], g.integers({1, 0})});
         return Vars{
             g.op("list_stack", {g.op("list_append", {rows, -g.op("list_read", {rows, g.integers({1})})})})};
       },
       {f32({3, 3}, {4, 5, 6, 1, 2, 3, -1, -2, -3})}},
  };
}

}  // namespace graphrun::test
