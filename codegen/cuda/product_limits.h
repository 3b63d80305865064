// Which products are generated tiles, and which are left to cuBLASLt or cuDNN.
#pragma once

#include "codegen/cuda/hardware.h"
#include "codegen/cuda/little_reuse.h"
#include "codegen/kernel.h"

namespace graphrun::codegen::cuda {

/// Whether a library is faster by itself. Generated kernels win where latency counts.
bool is_library_sized(const Kernel& kernel, const Hardware& hardware);

/// Whether it is faster within a model too. That is asked of fixed sizes alone: for sizes that vary, the gain
/// would not repay compiling for each.
bool wants_library(const Kernel& kernel, const Hardware& hardware);

/// Whether it is of f32, which the libraries multiply without tensor cores unless they may round to TF32.
bool beats_libraries_in_floats(const Kernel& product, const Hardware& hardware);

/// Whether Hopper's persistent kernel is likely to beat both the libraries and the other generated kernels.
bool prefers_persistence(const Kernel& product, const Hardware& hardware);

/// Whether it beats tiles that were made for fewer rows.
bool fills_persistent_tiles(const Kernel& product, const Hardware& hardware);

/// Whether it could, with another number of rows.
bool may_prefer_persistence(const Kernel& product, const Hardware& hardware);

}  // namespace graphrun::codegen::cuda
