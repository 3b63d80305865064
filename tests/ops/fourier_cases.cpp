// Each way of taking a Fourier transform, against the sums that define it.
#include <algorithm>
#include <complex>
#include <numbers>

#include "graph/format.h"
#include "tests/ops/op_case.h"

namespace graphrun::test {
namespace {

struct Transform {
  Shape shape;  // [outer, samples, inner, parts]
  int64_t length = 0;
  bool onesided = false;
  bool inverse = false;
};

/// The sums skip zeros, so a large signal has few other samples.
Tensor sparse_noise(const Shape& shape) {
  constexpr int64_t kNumbers = 200;
  const Tensor values = noise({2 * kNumbers});
  Tensor signal = Tensor::full({DType::F32, shape}, 0);
  const int64_t step = signal.size() < 2 * kNumbers ? 1 : signal.size() / kNumbers | 1;
  for (int64_t i = 0; i < signal.size(); i += step) signal.set(i, values.at(i / step).as<double>() / 16);
  return signal;
}

OpCase dft_case(const std::string& name, const Transform& transform) {
  const auto& [shape, length, onesided, inverse] = transform;
  const Tensor signal = sparse_noise(shape);
  const int64_t inner = shape[2];
  const int64_t bins = onesided ? length / 2 + 1 : length;
  const double angle = (inverse ? 2 : -2) * std::numbers::pi / static_cast<double>(length);
  std::vector<std::complex<double>> roots(length);
  for (int64_t power = 0; power < length; ++power)
    roots[power] =
        std::polar(inverse ? 1 / static_cast<double>(length) : 1, angle * static_cast<double>(power));
  std::vector<double> sums(shape[0] * bins * inner * 2);
  const std::vector<double> numbers = signal.to_reals();
  for (int64_t i = 0; i < signal.size(); ++i) {
    const int64_t point = i / shape[3];
    const int64_t time = point / inner % shape[1];
    for (int64_t bin = 0; numbers[i] != 0 && bin < bins; ++bin) {
      const std::complex<double>& root = roots[time * bin % length];
      const int64_t place = ((point / inner / shape[1] * bins + bin) * inner + point % inner) * 2;
      sums[place] += numbers[i] * (i % shape[3] == 0 ? root.real() : -root.imag());
      sums[place + 1] += numbers[i] * (i % shape[3] == 0 ? root.imag() : root.real());
    }
  }
  return op_case("dft_" + name, "dft", {signal}, {i64({}, {length}), i64({}, {1})},
                 {{"onesided", onesided}, {"inverse", inverse}},
                 {Tensor::of({shape[0], bins, inner, 2}, sums).cast(DType::F32)});
}

/// The phase of a negative real number is π only if its imaginary part is +0.
OpCase real_ends_case(int64_t lines, int64_t length) {
  Tensor signal = noise({lines, length, 1});
  for (int64_t line = 0; line < lines; ++line) signal.set(line * length, -1e4);
  const auto phases = [length](GraphBuilder& g, const Vars& x) {
    const Var ends = g.op("gather", {g.op("dft", x), g.integers({0, length / 2})}, {{"axis", 1}});
    const auto part = [&](int64_t index) {
      return g.op("gather", {ends, g.integers({index})}, {{"axis", 2}});
    };
    return Vars{g.op("atan2", {part(1), part(0)})};
  };
  return {format("dft_of_{}_has_real_ends", length),
          {signal},
          phases,
          {Tensor::full({DType::F32, {lines, 2, 1}}, std::numbers::pi)}};
}

OpCase round_trip_case(int64_t outer, int64_t length, int64_t inner = 1) {
  const Tensor signal = noise({outer, length, inner, 1});
  const auto there_and_back = [length](GraphBuilder& g, const Vars& x) {
    const auto with_settings = [&](Var z) {
      return Vars{z, g.constant(i64({}, {length})), g.constant(i64({}, {1}))};
    };
    const Var half = g.op("dft", with_settings(x[0]), {{"onesided", true}});
    return Vars{g.op("dft", with_settings(half), {{"onesided", true}, {"inverse", true}})};
  };
  return {format("dft_of_{}_there_and_back", length), {signal}, there_and_back, {signal}};
}

/// The first and middle bins of a half spectrum count by their real parts alone.
OpCase ignored_imaginary_ends_case() {
  Tensor half = Tensor::full({DType::F32, {17, 2}}, 0);
  half.set(0, 32);
  half.set(1, 5);
  half.set(33, 7);
  return op_case("dft_ignores_imaginary_ends", "dft", {half}, {}, {{"inverse", true}, {"onesided", true}},
                 {Tensor::full({DType::F32, {32, 1}}, 1)});
}

}  // namespace

OpCases fourier_cases() {
  return {
      op_case("dft", "dft", {f32({4, 1}, {1, 2, 3, 4})}, {}, {},
              {f32({4, 2}, {10, 0, -2, 2, -2, 0, -2, -2})}),
      op_case("dft_inverse_from_half", "dft", {f32({3, 2}, {10, 0, -2, 2, -2, 0})}, {},
              {{"inverse", true}, {"onesided", true}}, {f32({4, 1}, {1, 2, 3, 4})}),
      dft_case("by_sums", {{2, 11, 3, 2}, 11}),
      dft_case("of_few_real_rows", {{3, 60, 1, 1}, 60}),
      dft_case("of_few_complex_rows", {{2, 24, 3, 2}, 28}),
      dft_case("inverse_of_few_rows", {{2, 18, 1, 2}, 18, false, true}),
      dft_case("inverse_of_real_rows", {{2, 32, 1, 1}, 32, false, true}),
      dft_case("of_odd_length", {{1, 525, 1, 1}, 525}),
      dft_case("of_few_columns", {{2, 20, 19, 1}, 20, true}),
      dft_case("of_many_real_rows", {{43, 400, 1, 1}, 400, true}),
      dft_case("of_many_complex_rows", {{19, 1024, 1, 2}, 1024}),
      dft_case("of_many_real_columns", {{3, 126, 45, 1}, 126}),
      dft_case("of_many_odd_columns", {{2, 243, 37, 1}, 243, true}),
      dft_case("inverse_of_many_columns", {{2, 256, 33, 2}, 256, false, true}),
      dft_case("of_the_longest_rows", {{3, 8192, 1, 1}, 8192, true}),
      dft_case("of_rows_in_two_rounds", {{2, 14000, 1, 1}, 14000, true}),
      dft_case("of_rows_in_four_rounds", {{5, 7000, 1, 2}, 7000}),
      dft_case("in_two_steps", {{1, 33600, 1, 1}, 33600, true}),
      dft_case("of_real_columns_in_two_steps", {{1, 33600, 1, 1}, 33600}),
      dft_case("of_odd_length_in_two_steps", {{1, 19683, 1, 1}, 19683, true}),
      dft_case("inverse_in_two_steps", {{1, 2400, 2, 2}, 2500, false, true}),
      dft_case("of_two_large_primes", {{17, 1102, 1, 1}, 1102, true}),
      dft_case("of_large_primes_in_columns", {{2, 286, 33, 2}, 286, false, true}),
      dft_case("of_few_rows_with_the_largest_prime", {{2, 992, 1, 2}, 992}),
      dft_case("of_large_primes_in_two_steps", {{1, 31 * 29 * 11, 1, 2}, 31 * 29 * 11}),
      dft_case("by_chirps", {{1, 700, 1, 1}, 1030, true}),
      dft_case("by_chirps_of_odd_rows", {{19, 1021, 1, 1}, 1021, true}),
      dft_case("by_chirps_of_paired_columns", {{2, 274, 35, 1}, 274}),
      dft_case("by_chirps_of_long_rows", {{5, 4099, 1, 1}, 4099, true}),
      dft_case("by_chirps_in_two_steps", {{1, 20014, 1, 1}, 20014, true}),
      dft_case("inverse_by_chirps", {{29, 601, 1, 2}, 601, false, true}),
      dft_case("inverse_by_chirps_in_two_steps", {{1, 3000, 1, 2}, 3001, false, true}),
      real_ends_case(50, 400),
      real_ends_case(2, 10'000),
      real_ends_case(1, 1030),
      round_trip_case(35, 512),
      round_trip_case(3, 50, 5),
      ignored_imaginary_ends_case(),
      round_trip_case(2, 45),
      round_trip_case(70, 257),
  };
}

}  // namespace graphrun::test
