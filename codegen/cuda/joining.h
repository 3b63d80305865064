// A product of one row lasts a few microseconds, about as long as a launch. So the small kernels on both
// sides of it become part of it: in a decoder, the norm before, and the rotary embedding or the gate after.
#pragma once

#include <optional>

#include "codegen/cuda/hardware.h"
#include "codegen/kernel.h"

namespace graphrun::codegen::cuda {

/// One kernel for both, where `consumer` reads what `producer` writes. It keeps all their stores, which are
/// small beside the matrix. Nothing if they are not such a pair.
std::optional<Kernel> join_with_vector_product(const Kernel& producer, const Kernel& consumer,
                                               const Hardware& hardware);

}  // namespace graphrun::codegen::cuda
