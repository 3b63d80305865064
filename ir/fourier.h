// The discrete Fourier transform of any length, built on a primitive for short lines.
#pragma once

#include "ir/builder.h"

namespace graphrun::ir {

/// Unscaled, along axis 1 of x [outer, samples, inner, parts], which zeros fill to `length`. x is f32 or
/// f64, and real or complex: it has 1 part or 2. The result is [outer, bins, inner, 2]. One kernel of the
/// device takes rows of f32 of up to `most_row_bytes`.
Value fourier_transform(Value x, int64_t length, FourierSettings settings, int64_t most_row_bytes = 0);

/// The real signal [outer, length, inner, 1] whose spectrum starts with `half`, of at most length / 2 + 1
/// bins.
Value real_signal_of(Value half, int64_t length, int64_t most_row_bytes);

/// What lies between Cooley and Tukey's two steps, which the primitive does to its result if it `turns`.
/// Point [j, k] of z [outer, rows, columns, 2] goes to [k, j], times exp(-2πi jk / (rows columns)) or its
/// conjugate.
Value turned(Value z, bool conjugate);

/// How a kernel transforms one line.
struct FourierPasses {
  /// A line of points lies in a GPU's shared memory, and between its passes in a block's registers. Every
  /// device takes the first size.
  static constexpr int64_t kUsualLineBytes = 32 << 10;
  static constexpr int64_t kMostLineBytes = 128 << 10;
  static constexpr int64_t kLargestUsualRadix = 8;
  static constexpr int64_t kLargestPrimeRadix = 31;

  /// Nothing unless the primitive takes such an operand.
  static std::optional<FourierPasses> of(const TensorType& x, int64_t bins,
                                         int64_t most_bytes = kMostLineBytes);

  int64_t length = 0;
  int64_t points = 0;
  int64_t period = 0;  // what the passes transform
  Integers radices;    // whose product is `period`, from the largest down

  /// Whether two neighbouring real samples make one complex point, which halves the work.
  bool pairs_samples() const { return points < length; }

  /// Whether the points are convolved with a chirp, by Bluestein's method: see fourier.cpp.
  bool uses_chirps() const { return period > points; }

  /// The primitive's table starts with exp(-2πi k / length). For chirps, three more parts follow: the same of
  /// the period; the spectrum of the convolution's filter, over the period; and exp(-πi k² / points). The
  /// factors of a result that turns come after all of that.
  int64_t first_root_of_period() const { return uses_chirps() ? length : 0; }
  int64_t first_of_response() const { return length + period; }
  int64_t first_of_chirp() const { return length + 2 * period; }
  int64_t table_length() const { return uses_chirps() ? first_of_chirp() + points : length; }
};

}  // namespace graphrun::ir
