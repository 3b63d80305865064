// Small planes and short rows fill vectors badly. Each lane can take a whole one instead, if they are
// transposed on their way in and out.
#pragma once

#include <vector>

#include "codegen/kernel.h"

namespace graphrun::codegen::cpu {

/// What the axes after the vector's reach of one buffer.
struct Plane {
  int buffer = 0;
  Index start;  // of the other axes alone
  int64_t length = 0;
};

/// Those of the buffers in which lanes along `axis` would lie apart. None unless all of them are small
/// planes, and those that are written have no gaps.
std::vector<Plane> find_planes(const Kernel& kernel, int axis);

/// The kernel for buffers that hold `lanes` planes each, with `axis` innermost.
Kernel with_transposed_planes(Kernel kernel, const std::vector<Plane>& planes, int axis, int lanes);

}  // namespace graphrun::codegen::cpu
