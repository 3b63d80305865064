// Padded copies of a convolution's input, for plans whose sizes vary: no code is generated for them.
#pragma once

#include "runtime/cpu/routine.h"

namespace graphrun::cpu {

/// Copies buffer 0 to buffer 1.
std::unique_ptr<Routine> make_padding_routine(const Padding& padding, int64_t element_bytes);

}  // namespace graphrun::cpu
