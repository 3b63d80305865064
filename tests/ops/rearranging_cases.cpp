#include "tests/ops/op_case.h"

namespace graphrun::test {

OpCases rearranging_cases() {
  const Tensor matrix = f32({2, 3}, {1, 2, 3, 4, 5, 6});
  const Tensor image = i64({1, 2, 2, 2}, {1, 2, 3, 4, 5, 6, 7, 8});
  const Tensor deep = i64({1, 8, 1, 1}, {1, 5, 2, 6, 3, 7, 4, 8});
  return {
      op_case("triu", "trilu", {matrix, i64({}, {1})}, {}, {}, {f32({2, 3}, {0, 2, 3, 0, 0, 6})}),
      op_case("tril", "trilu", {matrix}, {}, {{"upper", false}}, {f32({2, 3}, {1, 0, 0, 4, 5, 0})}),
      op_case("reverse_sequence", "reverse_sequence", {matrix, ints({2, 3})}, {}, {},
              {f32({2, 3}, {2, 1, 3, 6, 5, 4})}),
      op_case("space_to_depth", "space_to_depth", {image}, {}, {{"block", 2}}, {deep}),
      op_case("depth_to_space", "depth_to_space", {deep}, {}, {{"block", 2}}, {image}),
      op_case("depth_to_space_channel_major", "depth_to_space", {image.reshaped({1, 8, 1, 1})}, {},
              {{"block", 2}, {"order", "channel_major"}}, {image}),
      op_case("col2im_dilated", "col2im", {f32({1, 2, 3}, {1, 2, 3, 10, 20, 30})}, {ints({6}), ints({2})},
              {{"strides", Integers{2}}, {"dilations", Integers{3}}, {"pads", Integers{1, 1}}},
              {f32({1, 1, 6}, {0, 2, 10, 3, 20, 0})}),
      op_case("col2im", "col2im", {f32({1, 2, 3}, {1, 2, 3, 10, 20, 30})}, {ints({3}), ints({2})},
              {{"pads", Integers{1, 0}}}, {f32({1, 1, 3}, {12, 23, 30})}),
      op_case("pad_crops_before_it_wraps", "pad", {ints({0, 1, 2, 3})}, {ints({-1, 2})}, {{"mode", "wrap"}},
              {ints({1, 2, 3, 1, 2})}),
      unary_case("transpose_pairs", noise({3, 45, 70, 2}), [](Var x) { return transpose(x, {0, 2, 1, 3}); }),
      unary_case("transpose_pairs_of_halves_and_add", noise({37, 37, 2}, DType::F16),
                 [](Var x) { return x + transpose(x, {1, 0, 2}); }),
      op_case("einsum_product", "einsum", {matrix, matrix}, {}, {{"equation", "ik, jk"}},
              {f32({2, 2}, {14, 32, 32, 77})}),
      op_case("einsum_diagonal", "einsum", {image}, {}, {{"equation", "...iji->j..."}},
              {i64({2, 1}, {7, 11})}),
      op_case("einsum_from_the_right", "einsum",
              {f32({3, 2}, {1, 0, 0, 1, 1, 1}), f32({2, 2}, {1, 2, 3, 4}), f32({2}, {1, 10})}, {},
              {{"equation", "ij,jk,k->i"}}, {f32({3}, {21, 43, 64})}),
      op_case("einsum_three_terms", "einsum", {f32({2}, {1, 10}), matrix, f32({1, 3}, {1, 0, 2})}, {},
              {{"equation", "i,ij,ij->j"}}, {f32({3}, {41, 0, 126})}),
  };
}

}  // namespace graphrun::test
