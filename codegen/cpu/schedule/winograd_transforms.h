// Winograd's minimal filtering (Lavin and Gray, 2016). Along one axis, m neighbouring results of r taps are
//
//   A [(G w) * (B x)]
//
// which takes m + r - 1 multiplications. Each axis of an image has such matrices of its own.
#pragma once

#include <cstdint>
#include <vector>

namespace graphrun::codegen::cpu {

using Matrix = std::vector<std::vector<double>>;

/// F(m, r). F(1, 1) leaves its axis as it is.
struct MinimalFilter {
  int size = 1;
  int taps = 1;

  int positions() const { return size + taps - 1; }
};

struct AxisTransforms {
  Matrix input;    // B: positions by positions
  Matrix weights;  // G: positions by r
  Matrix output;   // A: m by positions

  MinimalFilter filter() const {
    return {static_cast<int>(output.size()), static_cast<int>(weights[0].size())};
  }
};

struct WinogradTransforms {
  AxisTransforms down;
  AxisTransforms across;
  int64_t excess = 1;  // the formula gives the result times this
};

/// Each has 1, 4, 6 or 8 positions.
WinogradTransforms winograd_transforms(MinimalFilter down, MinimalFilter across);

/// F(m, 3) both ways for m = 2 or 4, in whole numbers, with which u8 pixels and i8 weights stay within i16.
/// The sums may wrap around in i32. An odd factor of the excess is undone even so, but each factor of 2 takes
/// a bit from the range.
WinogradTransforms integer_winograd_transforms(int size);

}  // namespace graphrun::codegen::cpu
