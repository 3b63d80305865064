// A convolution whose windows lie largely in its padding, as wide dilation makes them. The result is cut into
// regions in which the same taps are inside the input, and only those are multiplied.
#pragma once

#include <vector>

#include "codegen/cpu/schedule/product.h"

namespace graphrun::codegen::cpu {

/// A box of the result, in all images.
struct ConvRegion {
  struct Tap {
    int64_t number;
    int64_t offset;  // in the input, for the region's first pixel
  };

  std::vector<Tap> taps;
  Strided sources;  // of each pixel in the input, from the first's
  Strided rows;     // of each pixel in the result, from `first_row`
  int64_t first_row = 0;
};

/// Whether the kernel's head is a convolution that is quickest this way.
bool is_better_clipped(const Kernel& kernel, Isa isa);

std::vector<ConvRegion> conv_regions(const Kernel& kernel);

}  // namespace graphrun::codegen::cpu
