// Padded copies of a convolution's input, for plans whose sizes vary: no code is generated for them.
#pragma once

#include "runtime/cpu/routine.h"

namespace graphrun::cpu {

/// Fills `to` with zeros and what of `from` falls in it when it starts at `shift`, which may be negative.
void copy_padded_line(const std::byte* from, int64_t from_bytes, int64_t shift, std::byte* to,
                      int64_t to_bytes);

/// Copies buffer 0 to buffer 1.
std::unique_ptr<Routine> make_padding_routine(const Padding& padding, int64_t element_bytes);

}  // namespace graphrun::cpu
