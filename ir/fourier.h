// The discrete Fourier transform of any length, built on a primitive for short lengths with small factors.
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

/// How a kernel transforms one line.
struct FourierPasses {
  /// A line of points lies in a GPU's shared memory, and between its passes in a block's registers. Every
  /// device takes the first size.
  static constexpr int64_t kUsualLineBytes = 32 << 10;
  static constexpr int64_t kMostLineBytes = 128 << 10;
  static constexpr int64_t kLargestRadix = 8;

  /// Nothing unless the primitive takes such an operand.
  static std::optional<FourierPasses> of(const TensorType& x, int64_t most_bytes = kMostLineBytes);

  /// Whether two neighbouring real samples make one complex point, which halves the work.
  bool pairs_samples = false;
  int64_t points = 0;
  Integers radices;  // whose product is `points`
};

}  // namespace graphrun::ir
