#include <cmath>

#include "tests/ops/op_case.h"

namespace graphrun::test {

OpCases numeric_cases() {
  const float ln2 = std::log(2.0F);
  return {
      op_case("widen", "widen", {f32({1}, {1.5}).cast(DType::BF16)}, {}, {}, {f32({1}, {1.5})}),
      op_case("bitcast_bools", "bitcast", {bools({2}, {1, 0})}, {}, {{"to", DType::I8}},
              {ints({1, 0}).cast(DType::I8)}),
      op_case("softmax_over_trailing_axes", "softmax", {f32({1, 2, 2}, {0, 0, ln2, 2 * ln2})}, {},
              {{"axis", 1}, {"trailing", true}}, {f32({1, 2, 2}, {0.125, 0.125, 0.25, 0.5})}),
      op_case("log_softmax_with_ties", "log_softmax", {f32({3}, {5, 5, -INFINITY})}, {}, {},
              {f32({3}, {-ln2, -ln2, -INFINITY})}),
      {"log_softmax_near_zero",  // −ln(1 + e⁻²⁰), scaled so that it cannot hide within the tolerance
       {f32({2}, {0, -20})},
       [](GraphBuilder& g, const Vars& x) {
         return Vars{apply("log_softmax", x[0]) * g.constant(f32({2}, {1e9, 1}))};
       },
       {f32({2}, {-2.0611536F, -20})}},
      op_case("cumlogsumexp", "cumlogsumexp", {f32({5}, {-INFINITY, -INFINITY, -200, -200, 100})}, {}, {},
              {f32({5}, {-INFINITY, -INFINITY, -200, -200 + ln2, 100})}),
      op_case("quantize", "quantize", {f32({4}, {1, 3, -1000, 1000})},
              {f32({}, {2}), i64({}, {10}).cast(DType::I8)}, {}, {ints({10, 12, -128, 127}).cast(DType::I8)}),
      op_case("dequantize_blocks", "dequantize", {i64({1, 3}, {1, 2, 3}).cast(DType::U8)},
              {f32({1, 2}, {10, 100}), i64({1, 2}, {2, 1}).cast(DType::U8)}, {{"block", 2}},
              {f32({1, 3}, {-10, 0, 200})}),
  };
}

}  // namespace graphrun::test
