// Exact products of 8-bit integers from which zero points are taken off. Kernels multiply u8 by i8 and know
// no zero points, so those become sums of rows and columns, which fuse into the epilogue:
//
//   Σ (a − za)(b − zb) = Σ ab − za Σ b − zb Σ (a − za)
#pragma once

#include "ir/builder.h"

namespace graphrun::ir {

/// Stands for codes − zero. The codes are u8 or i8. The zero point is of their dtype, broadcasts against
/// them, and is the same for all the terms of one sum.
struct Offset {
  Value codes;
  Value zero;
};

/// As matmul() of matrices, in i32.
Value integer_matmul(Offset a, Offset b);

/// As conv(), in i32. The padding holds the zero point of x, of which there is only one.
Value integer_conv(Offset x, Offset w, ConvSettings geometry);

}  // namespace graphrun::ir
