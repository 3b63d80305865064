// The passes of a fast Fourier transform, in place and by decimation in time. Each number is a vector, with a
// line in each lane, so no pass shuffles.
#pragma once

#include <cstdint>

#include "ir/fourier.h"

namespace graphrun::cpu::fourier {

template <class V>
struct Complex {
  V re;
  V im;

  Complex operator+(const Complex& z) const { return {re + z.re, im + z.im}; }
  Complex operator-(const Complex& z) const { return {re - z.re, im - z.im}; }
  Complex over_i() const { return {im, -re}; }
  Complex conjugate() const { return {re, -im}; }

  template <class T>
  Complex operator*(const Complex<T>& z) const {
    return {re * z.re - im * z.im, re * z.im + im * z.re};
  }

  template <class T>
  Complex scaled(T x) const {
    return {re * x, im * x};
  }
};

/// The transform of a few points. roots[step] turns back by one of them.
template <int kRadix, class V, class T>
void butterfly(Complex<V> (&z)[kRadix], const Complex<T>* roots, int64_t step) {
  constexpr int kHalf = kRadix / 2;
  if constexpr (kRadix % 2 == 0) {
    Complex<V> even[kHalf];
    Complex<V> odd[kHalf];
#pragma GCC unroll 4
    for (int k = 0; k < kHalf; ++k) {
      even[k] = z[2 * k];
      odd[k] = z[2 * k + 1];
    }
    butterfly(even, roots, 2 * step);
    butterfly(odd, roots, 2 * step);
#pragma GCC unroll 4
    for (int k = 0; k < kHalf; ++k) {
      if (k > 0) odd[k] = 4 * k == kRadix ? odd[k].over_i() : odd[k] * roots[k * step];
      z[k] = even[k] + odd[k];
      z[k + kHalf] = even[k] - odd[k];
    }
  } else if constexpr (kRadix > 1) {
    Complex<V> sums[kHalf];
    Complex<V> differences[kHalf];
#pragma GCC unroll 4
    for (int k = 0; k < kHalf; ++k) {
      sums[k] = z[k + 1] + z[kRadix - 1 - k];
      differences[k] = z[k + 1] - z[kRadix - 1 - k];
    }
#pragma GCC unroll 4
    for (int bin = 1; bin <= kHalf; ++bin) {
      Complex<V> cosines = z[0];
      Complex<V> sines{};
#pragma GCC unroll 4
      for (int k = 0; k < kHalf; ++k) {
        const Complex<T>& root = roots[bin * (k + 1) % kRadix * step];
        cosines = cosines + sums[k].scaled(root.re);
        sines = sines + differences[k].scaled(root.im);
      }
      z[bin] = cosines - sines.over_i();
      z[kRadix - bin] = cosines + sines.over_i();
    }
#pragma GCC unroll 4
    for (int k = 0; k < kHalf; ++k) z[0] = z[0] + sums[k];
  }
}

/// As join_transforms(), in loops that are too long to unroll for each prime.
template <class V, class T>
void join_by_prime(Complex<V>* line, int64_t points, int64_t done, int64_t prime, const Complex<T>* roots,
                   int64_t order) {
  constexpr int64_t kMostPairs = ir::FourierPasses::kLargestPrimeRadix / 2;
  const int64_t pairs = prime / 2;
  const int64_t step = order / prime;
  Complex<T> factors[kMostPairs][kMostPairs];
  for (int64_t k = 1; k <= pairs; ++k) {
    for (int64_t j = 1, power = k; j <= pairs; ++j, power += power + k < prime ? k : k - prime)
      factors[k - 1][j - 1] = roots[power * step];
  }
  for (Complex<V>* joined = line; joined < line + points; joined += done * prime) {
    for (int64_t bin = 0; bin < done; ++bin) {
      Complex<V>* const z = joined + bin;
      const int64_t turn = bin * (step / done);
      const Complex<V> first = z[0];
      Complex<V> sums[kMostPairs];
      Complex<V> differences[kMostPairs];
      Complex<V> total = first;
      for (int64_t k = 1; k <= pairs; ++k) {
        const Complex<V> low = z[k * done] * roots[k * turn];
        const Complex<V> high = z[(prime - k) * done] * roots[(prime - k) * turn];
        sums[k - 1] = low + high;
        differences[k - 1] = low - high;
        total = total + sums[k - 1];
      }
      z[0] = total;
      for (int64_t k = 1; k <= pairs; ++k) {
        Complex<V> cosines = first;
        Complex<V> sines{};
        for (int64_t j = 0; j < pairs; ++j) {
          cosines = cosines + sums[j].scaled(factors[k - 1][j].re);
          sines = sines + differences[j].scaled(factors[k - 1][j].im);
        }
        z[k * done] = cosines - sines.over_i();
        z[(prime - k) * done] = cosines + sines.over_i();
      }
    }
  }
}

/// Joins neighbouring transforms of `done` points, `radix` at a time. `roots` go once round in `order` steps.
template <int kRadix = ir::FourierPasses::kLargestUsualRadix, class V, class T>
void join_transforms(Complex<V>* line, int64_t points, int64_t done, int64_t radix, const Complex<T>* roots,
                     int64_t order) {
  if constexpr (kRadix > 2) {
    if (radix < kRadix) return join_transforms<kRadix - 1>(line, points, done, radix, roots, order);
  }
  const int64_t step = order / kRadix;
  const int64_t twiddle_step = step / done;
  for (Complex<V>* joined = line; joined < line + points; joined += done * kRadix) {
    for (int64_t bin = 0; bin < done; ++bin) {
      Complex<V> z[kRadix];
#pragma GCC unroll 8
      for (int k = 0; k < kRadix; ++k) z[k] = joined[bin + k * done];
      if (bin > 0) {
#pragma GCC unroll 8
        for (int k = 1; k < kRadix; ++k) z[k] = z[k] * roots[bin * twiddle_step * k];
      }
      butterfly(z, roots, step);
#pragma GCC unroll 8
      for (int k = 0; k < kRadix; ++k) joined[bin + k * done] = z[k];
    }
  }
}

/// From the transform of real samples taken in pairs, makes the first `bins` of their own, and at least one
/// more than `points`. Symmetry parts the spectrum of the even samples from that of the odd ones.
template <class V, class T>
void unpair(Complex<V>* line, int64_t points, int64_t bins, const Complex<T>* roots) {
  line[points] = {line[0].re - line[0].im, V{}};
  line[0] = {line[0].re + line[0].im, V{}};
  for (int64_t bin = 1; 2 * bin <= points; ++bin) {
    const Complex<V> mirrored = line[points - bin].conjugate();
    const Complex<V> even = (line[bin] + mirrored).scaled(T{0.5});
    const Complex<V> odd = (line[bin] - even).over_i() * roots[bin];
    line[bin] = even + odd;
    line[points - bin] = (even - odd).conjugate();
  }
  for (int64_t bin = points + 1; bin < bins; ++bin) line[bin] = line[2 * points - bin].conjugate();
}

}  // namespace graphrun::cpu::fourier
