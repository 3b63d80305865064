// Fourier transforms of the lines of [outer, length, inner, parts], by Stockham's method. A pass takes its
// butterflies in registers, and exchanges them with the next through shared memory. The first pass reads the
// samples, and the last stores the bins, unless real samples were paired. With chirps, the passes go to
// the spectrum of a longer period and back: see ir/fourier.h.
//
// `Line` has the type Real, the sizes kLength, kParts, kPoints, kPeriod and kBins, where the parts of the
// table start, kInverse and kTurns. A block has kLines and kThreads. kAcross says that neighbouring lines
// interleave, and kAligned that a point is one access.
#pragma once

#include "async_copy.cuh"

template <class T>
struct __align__(2 * sizeof(T)) Complex {
  T re, im;
  INLINE Complex operator+(Complex z) const { return {re + z.re, im + z.im}; }
  INLINE Complex operator-(Complex z) const { return {re - z.re, im - z.im}; }
  INLINE Complex operator*(T x) const { return {re * x, im * x}; }
  INLINE Complex operator*(Complex z) const { return {re * z.re - im * z.im, re * z.im + im * z.re}; }
  INLINE Complex over_i() const { return {im, -re}; }
  INLINE Complex conjugate() const { return {re, -im}; }

  // An inverse transform is a forward one with the parts swapped, before and after.
  INLINE Complex swapped() const { return {im, re}; }
};

// The transform of a few points. roots[step] turns back by one of them.
template <int kRadix, class T>
INLINE void butterfly(Complex<T> (&z)[kRadix], const Complex<T>* roots, u32 step) {
  constexpr int kHalf = kRadix / 2;
  if constexpr (kRadix % 2 == 0) {
    Complex<T> even[kHalf], odd[kHalf];
    LANES(kHalf) even[l] = z[2 * l], odd[l] = z[2 * l + 1];
    butterfly(even, roots, 2 * step);
    butterfly(odd, roots, 2 * step);
    LANES(kHalf) {
      const Complex<T> turned = l == 0            ? odd[l]
                                : 4 * l == kRadix ? odd[l].over_i()
                                                  : odd[l] * roots[l * step];
      z[l] = even[l] + turned, z[l + kHalf] = even[l] - turned;
    }
  } else if constexpr (kRadix > 1) {
    Complex<T> sums[kHalf], differences[kHalf];
    LANES(kHalf) sums[l] = z[l + 1] + z[kRadix - 1 - l], differences[l] = z[l + 1] - z[kRadix - 1 - l];
    UNROLL for (u32 bin = 1; bin <= kHalf; ++bin) {
      Complex<T> cosines = z[0], sines = {};
      LANES(kHalf) {
        const Complex<T> root = roots[bin * (l + 1) % kRadix * step];
        cosines = cosines + sums[l] * root.re, sines = sines + differences[l] * root.im;
      }
      z[bin] = cosines - sines.over_i(), z[kRadix - bin] = cosines + sines.over_i();
    }
    LANES(kHalf) z[0] = z[0] + sums[l];
  }
}

template <class Line>
struct FourierBlock {
  typedef typename Line::Real T;
  typedef Complex<T> Point;
  static constexpr u32 kLength = Line::kLength, kPoints = Line::kPoints, kPeriod = Line::kPeriod,
                       kLines = Line::kLines;
  static constexpr bool kPairsSamples = kPoints<kLength, kUsesChirps = kPeriod> kPoints;
  static constexpr u32 kOrder = kUsesChirps ? kPeriod : kLength;  // of the passes' roots

  // The gaps spread the strided stores of the early passes over the banks.
  static constexpr u32 kPointsBetweenGaps = 128 / sizeof(Point);

  const T* samples;
  const Point* table;
  T* bins;
  Point* shared;
  i64 lines, inner;

  // A thread's share of the work in one round, when each line has kCount pieces of it.
  template <u32 kCount, bool kWrites>
  struct Task {
    static constexpr bool kAcross = Line::kAcross && !(kWrites && Line::kTurns);
    static constexpr u32 kRounds = (kLines * kCount + Line::kThreads - 1) / Line::kThreads;
    u32 line, piece;
    bool exists;

    INLINE explicit Task(u32 round) {
      const u32 number = round * Line::kThreads + threadIdx.x;
      line = kAcross ? number % kLines : number / kCount;
      piece = kAcross ? number / kLines : number % kCount;
      exists = (round + 1) * Line::kThreads <= kLines * kCount || number < kLines * kCount;
    }
  };

  INLINE Point& slot(u32 line, u32 point) const {
    const u32 place = Line::kAcross ? point * kLines + line : line * kPeriod + point;
    return shared[place + place / kPointsBetweenGaps];
  }

  INLINE i64 number_of(u32 line) const { return (i64)blockIdx.x * kLines + line; }

  INLINE i64 place_of(i64 number, u32 length, u32 point) const {
    return Line::kAcross ? (number / inner * length + point) * inner + number % inner
                         : number * length + point;
  }

  INLINE Point read(u32 line, u32 point) const {
    const i64 number = minimum(number_of(line), lines - 1);
    const T* from = samples + place_of(number, kLength, kPairsSamples ? 2 * point : point) * Line::kParts;
    if (Line::kParts == 1 && !kPairsSamples) return {from[0], 0};
    if (kPairsSamples && Line::kAcross) return {from[0], from[inner]};
    const Point z = Line::kAligned ? *(const Point*)from : Point{from[0], from[1]};
    return Line::kInverse ? z.swapped() : z;
  }

  INLINE void write(u32 line, u32 bin, Point z) const {
    const i64 number = number_of(line);
    if (number >= lines || bin >= Line::kBins) return;
    T* to = bins + (Line::kTurns ? number * kLength + bin : place_of(number, Line::kBins, bin)) * 2;
    if (Line::kInverse) z = z.swapped();
    if (Line::kTurns) z = z * table[Line::kTwiddles + number % inner * kLength + bin];
    if (Line::kAligned) {
      *(Point*)to = z;
    } else {
      to[0] = z.re, to[1] = z.im;
    }
  }

  INLINE Point first_point(u32 line, u32 point) const {
    if (!kUsesChirps) return read(line, point);
    const u32 inside = min(point, kPoints - 1);
    const Point z = read(line, inside) * table[Line::kChirp + inside];
    return point < kPoints ? z : Point{};
  }

  INLINE void keep_last_point(u32 line, u32 point, Point z) const {
    if (kUsesChirps) {
      if (point >= (kPairsSamples ? kPoints : Line::kBins)) return;
      z = z.swapped() * table[Line::kChirp + point];
      // Rounding noise there would make the phase of a real signal's first bin ±π at random.
      if (Line::kParts == 1 && !kPairsSamples && point == 0) z.im = 0;
    }
    if (kPairsSamples) {
      slot(line, point) = z;
    } else {
      write(line, point, z);
    }
  }

  // Joins transforms of kDone points, kRadix at a time, and goes on to the later passes.
  template <bool kGoesBack, u32 kDone, int kRadix, int... kLater>
  INLINE void pass() const {
    constexpr u32 kButterflies = kPeriod / kRadix;
    constexpr bool kIsLast = sizeof...(kLater) == 0,
                   kFiltersSpectrum = kUsesChirps && !kGoesBack && kDone == kButterflies;
    constexpr u32 kJoined = kFiltersSpectrum ? 1 : kDone;
    typedef Task<kButterflies, kIsLast && !kPairsSamples> Butterfly;
    const Point* const roots = table + Line::kRootsOfPeriod;
    Point z[Butterfly::kRounds][kRadix];
    UNROLL for (u32 round = 0; round < Butterfly::kRounds; ++round) {
      const Butterfly task(round);
      if (!task.exists) continue;
      LANES(kRadix) {
        const u32 point = task.piece + l * kButterflies;
        z[round][l] = kDone == 1 ? first_point(task.line, point) : slot(task.line, point);
      }
    }
    if (kDone > 1 && (!kIsLast || kPairsSamples)) __syncthreads();
    UNROLL for (u32 round = 0; round < Butterfly::kRounds; ++round) {
      const Butterfly task(round);
      if (!task.exists) continue;
      if (kDone > 1) twiddle(z[round], roots[task.piece % kDone * (kOrder / kDone / kRadix)]);
      butterfly(z[round], roots, kOrder / kRadix);
      if constexpr (kFiltersSpectrum) {
        LANES(kRadix) z[round][l] = (z[round][l] * table[Line::kResponse + task.piece + l * kDone]).swapped();
        butterfly(z[round], roots, kOrder / kRadix);
      }
      const u32 bin = task.piece % kJoined;
      LANES(kRadix) {
        const u32 point = (task.piece - bin) * kRadix + bin + l * kJoined;
        if (kIsLast) {
          keep_last_point(task.line, point, z[round][l]);
        } else {
          slot(task.line, point) = z[round][l];
        }
      }
    }
    if constexpr (!kIsLast) {
      __syncthreads();
      pass<kGoesBack || kFiltersSpectrum, kJoined * kRadix, kLater...>();
    } else if constexpr (kPairsSamples) {
      unpair();
    }
  }

  // Products cost less than scattered loads.
  template <int kRadix>
  static INLINE void twiddle(Point (&z)[kRadix], Point root) {
    Point powers[kRadix];
    UNROLL for (int k = 1; k < kRadix; ++k) {
      powers[k] = k == 1 ? root : powers[k / 2] * powers[k - k / 2];
      z[k] = z[k] * powers[k];
    }
  }

  INLINE void write_with_mirror(u32 line, u32 bin, Point z) const {
    write(line, bin, z);
    if (Line::kBins > kPoints + 1 && bin % kPoints != 0) write(line, kLength - bin, z.conjugate());
  }

  // Parts the spectrum of the even samples from that of the odd ones, by their symmetry, and joins the two.
  INLINE void unpair() const {
    typedef Task<kPoints / 2 + 1, true> Pair;
    Point turns[Pair::kRounds];  // on their way during the wait
    UNROLL for (u32 round = 0; round < Pair::kRounds; ++round) {
      if (Pair(round).exists) turns[round] = table[Pair(round).piece];
    }
    __syncthreads();
    UNROLL for (u32 round = 0; round < Pair::kRounds; ++round) {
      const Pair task(round);
      if (!task.exists) continue;
      const u32 low = task.piece, high = kPoints - low;
      const Point z = slot(task.line, low);
      const Point even = (z + slot(task.line, low == 0 ? 0 : high).conjugate()) * T(0.5);
      const Point odd = (z - even).over_i() * turns[round];
      write_with_mirror(task.line, low, even + odd);
      if (high > low) write_with_mirror(task.line, high, {even.re - odd.re, low == 0 ? 0 : odd.im - even.im});
    }
  }
};
