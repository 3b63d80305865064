// A matmul or a convolution as a kernel without a head.
#pragma once

#include "codegen/kernel.h"

namespace graphrun::codegen {

struct SumOfProducts {
  Kernel kernel;  // not canonical: it keeps the head's axes, and adds the inner axis or the taps and channels
  int left = 0;   // the expressions of the two factors, and of their sum
  int right = 0;
  int sum = 0;
};

/// The head spelled out, for tiled kernels that load the factors themselves.
SumOfProducts as_sum_of_products(Kernel kernel);

/// The same as a canonical reduction over the same buffers, which suits products with little reuse.
Kernel as_reduction(Kernel kernel);

/// A matmul of a few terms as a canonical map, in which each of them is written out.
Kernel as_map(Kernel matmul);

/// The canonical epilogue alone. It reads the head's result from one more buffer, after all others.
Kernel epilogue_of(Kernel kernel);

}  // namespace graphrun::codegen
