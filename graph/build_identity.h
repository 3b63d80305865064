// What all processes that run this build of the library agree on, wherever it is loaded.
#pragma once

#include <cstdint>

#include "graph/hash.h"

namespace graphrun {

/// From the linker's hash of the file that holds this code.
Hash build_identity();

/// Tells the library's functions apart, as their addresses do within one process.
template <class Function>
uintptr_t place_in_build(Function* function) {
  return reinterpret_cast<uintptr_t>(function) - reinterpret_cast<uintptr_t>(&build_identity);
}

}  // namespace graphrun
