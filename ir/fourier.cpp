#include "ir/fourier.h"

#include <algorithm>
#include <bit>
#include <numbers>

#include "ir/math.h"
#include "ir/movement.h"

namespace graphrun::ir {
namespace {

/// With so few samples or bins, the defining sums cost no more than passes over the whole length.
constexpr int64_t kMostSummedPoints = 8;

/// A convolution by chirps takes about as long as so many multiply-adds for each sample and bin.
constexpr double kChirpCostInOneKernel = 64;
constexpr double kChirpCost = 256;

/// Fewer neighbouring lines would leave most of a vector, or of a GPU's sector, unused.
constexpr int64_t kFewestNeighbouringLines = 16;

/// From the largest down. Empty if the count has a prime factor above `largest`.
Integers radices_of(int64_t count, int64_t largest) {
  Integers radices;
  const auto take = [&](int64_t radix) {
    for (; count > 1 && count % radix == 0; count /= radix) radices.push_back(radix);
  };
  for (int64_t radix = FourierPasses::kLargestUsualRadix; radix > 1; --radix) take(radix);
  for (int64_t radix = FourierPasses::kLargestUsualRadix + 1; radix <= largest; ++radix) take(radix);
  std::ranges::sort(radices, std::greater());
  return count == 1 ? radices : Integers{};
}

/// A length with small factors, over which a convolution does not wrap round onto its bins.
int64_t period_of_chirps(int64_t samples, int64_t bins) {
  const int64_t least = samples + bins - 1;
  return round_up(least, static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(least)) / 4));
}

/// The largest factor that is no more than the root, or than `most`.
int64_t middle_factor(int64_t length, int64_t most) {
  int64_t best = 1;
  for (int64_t factor = 2; factor <= std::min(length / factor, most); ++factor) {
    if (length % factor == 0) best = factor;
  }
  return best;
}

/// Folding leaves what grows out of an iota to kernels, but these sines take longer than a transform.
Value tabulated(Value table) {
  Builder& builder = *table.builder;
  return builder.is_cheap_to_fold(table) ? builder.constant(builder.fold(table)) : table;
}

/// exp(-2πi power / order), or its conjugate, with the parts along a new last axis.
Value unit_roots(DType dtype, Value powers, int64_t order, bool conjugate) {
  const Value reduced = powers % order;
  const Value angles = convert(reduced, DType::F64) * ((conjugate ? 2 : -2) * std::numbers::pi) / order;
  // Exactly 0 at half a turn, so that the middle bin of a real signal is real.
  const Value sines = select(equal(reduced * 2, order), 0, unary(Primitive::Sin, angles));
  return convert(stack({unary(Primitive::Cos, angles), sines}, -1), dtype);
}

Value products_of_positions(Builder& builder, int64_t rows, int64_t columns) {
  return expand_dims(builder.iota(rows), {1}) * builder.iota(columns);
}

Value real_part(Value z) { return slice_axis(z, -1, 0, 1); }
Value imaginary_part(Value z) { return slice_axis(z, -1, 1, 1); }
Value times_i(Value z) { return concat({-imaginary_part(z), real_part(z)}, -1); }

/// Of real or complex z, and a complex table.
Value complex_product(Value z, Value table) {
  const Value partial = real_part(z) * tabulated(table);
  return z.dim(-1) == 1 ? partial : partial + imaginary_part(z) * tabulated(times_i(table));
}

Value zero_filled(Value x, int64_t axis, int64_t length) {
  return pad_axes(x, {axis}, {0}, {length - x.dim(axis)}, x.builder->scalar(x.dtype(), 0));
}

/// Calls `transform` on the lines as rows: [outer * inner, samples, 1, parts].
template <class Transform>
Value along_rows(Value x, const Transform& transform) {
  const Value y = transform(reshape(swap_axes(x, 1, 2), {x.extent(0) * x.extent(2), x.dim(1), 1, x.dim(3)}));
  return swap_axes(reshape(y, {x.extent(0), x.extent(2), y.dim(1), 2}), 1, 2);
}

Value by_defining_sums(Value x, int64_t length, FourierSettings settings) {
  const int64_t depth = x.dim(1) * x.dim(3);
  const Value roots = unit_roots(x.dtype(), products_of_positions(*x.builder, x.dim(1), settings.bins),
                                 length, settings.inverse);
  const Value matrix =
      reshape(x.dim(3) == 1 ? roots : stack({roots, times_i(roots)}, 1), {depth, 2 * settings.bins});
  return along_rows(x, [&](Value rows) {
    return reshape(matmul(reshape(rows, {rows.extent(0), depth}), tabulated(matrix)),
                   {rows.extent(0), settings.bins, 1, 2});
  });
}

bool are_taken_as_rows(Value lines) { return lines.extent(2).typical() < kFewestNeighbouringLines; }

/// exp(-πi times² / length), or its conjugate.
Value chirp(DType dtype, Value times, int64_t length, bool conjugate) {
  return unit_roots(dtype, times * times, 2 * length, conjugate);
}

/// The spectrum [period, 2] of the filter by which chirps convolve, scaled for the inverse transform.
Value chirp_response(Builder& builder, int64_t length, int64_t period, FourierSettings settings) {
  const Value places = builder.iota(period);
  const Value lags = select(less(places, settings.bins), places, period - places);
  const Value filter = expand_dims(chirp(DType::F64, lags, length, !settings.inverse), {0, 2});
  return reshape(fourier_transform(filter, period, {period}), {period, 2}) / period;
}

Value twiddles(Value like, int64_t rows, int64_t columns, bool conjugate) {
  return unit_roots(like.dtype(), products_of_positions(*like.builder, rows, columns), rows * columns,
                    conjugate);
}

Value table_of(const FourierPasses& passes, Value x, FourierSettings settings) {
  Builder& builder = *x.builder;
  const auto roots = [&](int64_t order) { return unit_roots(x.dtype(), builder.iota(order), order, false); };
  Values parts{roots(passes.length)};
  if (passes.uses_chirps()) {
    const int64_t bins = passes.pairs_samples() ? passes.points : settings.bins;
    parts.push_back(roots(passes.period));
    parts.push_back(convert(chirp_response(builder, passes.points, passes.period, {bins}), x.dtype()));
    parts.push_back(chirp(x.dtype(), builder.iota(passes.points), passes.points, false));
  }
  if (settings.turns)
    parts.push_back(
        reshape(tabulated(twiddles(x, x.dim(2), x.dim(1), settings.inverse)), {x.dim(2) * x.dim(1), 2}));
  return tabulated(concat(parts, 0));
}

Value by_primitive(Value x, FourierSettings settings) {
  const Value table = table_of(FourierPasses::of(x.definition().type, settings.bins).value(), x, settings);
  const auto transform = [&](Value lines) {
    return x.builder->add({Primitive::Fourier, {}, {}, settings}, {lines, table});
  };
  return are_taken_as_rows(x) && !settings.turns ? along_rows(x, transform) : transform(x);
}

/// Cooley and Tukey's method. The samples are a matrix, whose columns are transformed, and then its rows.
Value in_two_steps(Value x, FourierSettings settings) {
  const int64_t rows = middle_factor(x.dim(1), FourierPasses::kUsualLineBytes / (2 * size_of(x.dtype())));
  const int64_t columns = x.dim(1) / rows;
  const int64_t wanted = ceil_div(settings.bins, rows);
  return along_rows(x, [&](Value lines) {
    const Dim count = lines.extent(0);
    const Value first = by_primitive(reshape(lines, {count, rows, columns, x.dim(3)}),
                                     {.bins = rows, .inverse = settings.inverse, .turns = true});
    const Value second = fourier_transform(first, columns, {wanted, settings.inverse});
    return slice_axis(reshape(second, {count, wanted * rows, 1, 2}), 1, 0, settings.bins);
  });
}

/// The even samples of a real line are the real parts of one of half the length, and the odd ones the
/// imaginary. Their spectra are parted again by their symmetry.
Value in_pairs(Value x, int64_t bins, int64_t most_row_bytes) {
  const int64_t points = x.dim(1) / 2;
  const Value pairs =
      fourier_transform(reshape(x, {x.extent(0), points, 1, 2}), points, {points}, most_row_bytes);
  const Value whole_turn = concat({pairs, slice_axis(pairs, 1, 0, 1)}, 1);
  const Value z = slice_axis(whole_turn, 1, 0, bins);
  const Value mirrored = slice_axis(whole_turn, 1, points, bins, -1);
  const Value roots = expand_dims(unit_roots(x.dtype(), x.builder->iota(bins), 2 * points, false), {1});
  const Value conjugating = convert(1 - x.builder->iota(2) * 2, x.dtype());
  return (z + mirrored * conjugating + (imaginary_part(z) + imaginary_part(mirrored)) * tabulated(roots) -
          (real_part(z) - real_part(mirrored)) * tabulated(times_i(roots))) *
         0.5;
}

/// Bluestein's method. Since 2jk = j² + k² − (k − j)², the transform is a convolution between two products
/// with a chirp; and a convolution may be padded to a length with small factors.
Value by_chirps(Value x, int64_t length, FourierSettings settings, int64_t most_row_bytes) {
  Builder& builder = *x.builder;
  const auto times_chirp = [&](Value z) {
    return complex_product(
        z, expand_dims(chirp(x.dtype(), builder.iota(z.dim(1)), length, settings.inverse), {1}));
  };
  const int64_t period = period_of_chirps(x.dim(1), settings.bins);
  const Value response = convert(chirp_response(builder, length, period, settings), x.dtype());
  const Value spectrum = complex_product(fourier_transform(times_chirp(x), period, {period}, most_row_bytes),
                                         expand_dims(response, {1}));
  return times_chirp(fourier_transform(spectrum, period, {settings.bins, true}, most_row_bytes));
}

/// The first and middle bins of a real signal are real. Rounding noise there would make their phase ±π at
/// random.
Value with_real_ends(Value spectrum, int64_t length) {
  const Value is_end = equal(positions_along(spectrum, 1) * 2 % length, 0);
  return select(tabulated(is_end & equal(positions_along(spectrum, 3), 1)), 0, spectrum);
}

/// The even samples are the real parts of a transform of half the length, and the odd ones the imaginary.
Value paired_samples_of(Value half, int64_t length, int64_t most_row_bytes) {
  const int64_t points = length / 2;
  const Value bins = half.builder->iota(points);
  const Value root = expand_dims(unit_roots(DType::F64, bins, length, true), {1});
  const Value one = convert(equal(positions_along(root, 2), 0), DType::F64);
  const Value is_between_ends = expand_dims(less(0, bins), {1, 2});
  const auto term = [&](Value z, Value factor, double sign) {
    const auto scaled = [&](Value table) { return tabulated(convert(table / length, half.dtype())); };
    return real_part(z) * scaled(factor) +
           imaginary_part(z) * scaled(select(is_between_ends, times_i(factor) * sign, 0));
  };
  const Value mixed = term(slice_axis(half, 1, 0, points), one + times_i(root), 1) +
                      term(reverse(slice_axis(half, 1, 1, points), {1}), one - times_i(root), -1);
  const Value pairs = fourier_transform(mixed, points, {points, true}, most_row_bytes);
  return reshape(swap_axes(pairs, 2, 3), {half.extent(0), length, half.extent(2), 1});
}

}  // namespace

Value fourier_transform(Value x, int64_t length, FourierSettings settings, int64_t most_row_bytes) {
  const int64_t samples = x.dim(1);
  const bool is_real = x.dim(3) == 1;
  const bool has_float_rows = x.dtype() == DType::F32 && are_taken_as_rows(x);
  const int64_t most_bytes = std::clamp(has_float_rows ? most_row_bytes : 0, FourierPasses::kUsualLineBytes,
                                        FourierPasses::kMostLineBytes);
  const std::optional<FourierPasses> passes =
      FourierPasses::of({x.dtype(), {1, length, 1, x.dim(3)}}, settings.bins, most_bytes);
  const double products = static_cast<double>(samples * x.dim(3)) * static_cast<double>(settings.bins);
  const double cost_of_chirps = passes ? kChirpCostInOneKernel * static_cast<double>(length + settings.bins)
                                       : kChirpCost * static_cast<double>(samples + settings.bins);
  if (std::min(samples, settings.bins) <= kMostSummedPoints ||
      (radices_of(length, FourierPasses::kLargestUsualRadix).empty() && products <= cost_of_chirps))
    return by_defining_sums(x, length, settings);
  if (is_real && settings.inverse)
    return with_real_ends(fourier_transform(zero_filled(x, 3, 2), length, settings, most_row_bytes), length);

  const bool has_small_factors = !radices_of(length, FourierPasses::kLargestPrimeRadix).empty();
  if (passes || has_small_factors) x = zero_filled(x, 1, length);
  if (passes) return by_primitive(x, settings);
  const bool pairs_samples = is_real && x.dim(1) == length && length % 2 == 0 && x.extent(2) == 1 &&
                             settings.bins > length / 4 && settings.bins <= length / 2 + 1;
  const Value spectrum = pairs_samples       ? in_pairs(x, settings.bins, most_row_bytes)
                         : has_small_factors ? in_two_steps(x, settings)
                                             : by_chirps(x, length, settings, most_row_bytes);
  return is_real ? with_real_ends(spectrum, length) : spectrum;
}

Value real_signal_of(Value half, int64_t length, int64_t most_row_bytes) {
  if (length % 2 == 0 && half.dim(1) > kMostSummedPoints && half.dim(3) == 2)
    return paired_samples_of(zero_filled(half, 1, length / 2 + 1), length, most_row_bytes);
  const Value counted = select(equal(positions_along(half, 1) * 2 % length, 0), half, half * 2);
  return real_part(fourier_transform(counted, length, {length, true}, most_row_bytes)) *
         (1 / static_cast<double>(length));
}

Value turned(Value z, bool conjugate) {
  return complex_product(swap_axes(z, 1, 2), twiddles(z, z.dim(2), z.dim(1), conjugate));
}

std::optional<FourierPasses> FourierPasses::of(const TensorType& x, int64_t bins, int64_t most_bytes) {
  if (x.rank() != 4 || is_half(x.dtype) || (x.shape[3] != 1 && x.shape[3] != 2)) return std::nullopt;
  const int64_t length = x.shape[1];
  const int64_t points = x.shape[3] == 1 && length % 2 == 0 ? length / 2 : length;
  const int64_t point_bytes = 2 * size_of(x.dtype);
  if (points < 2 || points > most_bytes / point_bytes) return std::nullopt;
  // The threads of a longer line have too few registers for a large butterfly.
  const bool is_usual = points * point_bytes <= kUsualLineBytes;
  if (Integers radices = radices_of(points, is_usual ? kLargestPrimeRadix : kLargestUsualRadix);
      !radices.empty())
    return FourierPasses{length, points, points, std::move(radices)};
  const int64_t period =
      period_of_chirps(points, points < length ? points : std::clamp<int64_t>(bins, 2, points));
  if (period > most_bytes / point_bytes) return std::nullopt;
  return FourierPasses{length, points, period, radices_of(period, kLargestUsualRadix)};
}

}  // namespace graphrun::ir
