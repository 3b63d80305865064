#include <cmath>
#include <complex>
#include <numbers>

#include "tests/ops/op_case.h"

namespace graphrun::test {

namespace {

/// Of a real signal, against the sums that define it.
OpCase long_dft_case(std::string name, int64_t samples, int64_t length, bool onesided) {
  const Tensor signal = noise({samples, 1});
  const int64_t bins = onesided ? length / 2 + 1 : length;
  std::vector<float> expected;
  for (int64_t bin = 0; bin < bins; ++bin) {
    const double angle = -2 * std::numbers::pi * static_cast<double>(bin) / static_cast<double>(length);
    std::complex<double> sum;
    for (double time = 0; const float x : signal.values<float>())
      sum += std::polar(1.0, angle * time++) * double{x};
    expected.push_back(static_cast<float>(sum.real()));
    expected.push_back(2 * bin == length ? 0 : static_cast<float>(sum.imag()));
  }
  return op_case(std::move(name), "dft", {signal}, {i64({}, {length})}, {{"onesided", onesided}},
                 {f32({bins, 2}, expected)});
}

}  // namespace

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
      op_case("dft", "dft", {f32({4, 1}, {1, 2, 3, 4})}, {}, {},
              {f32({4, 2}, {10, 0, -2, 2, -2, 0, -2, -2})}),
      op_case("dft_inverse_from_half", "dft", {f32({3, 2}, {10, 0, -2, 2, -2, 0})}, {},
              {{"inverse", true}, {"onesided", true}}, {f32({4, 1}, {1, 2, 3, 4})}),
      long_dft_case("dft_in_factors", 600, 600, false),
      long_dft_case("dft_of_padded_signal_to_half", 700, 1030, true),
      long_dft_case("dft_in_f32", 150, 16800, true),
      long_dft_case("dft_of_odd_length", 525, 525, false),
  };
}

}  // namespace graphrun::test
