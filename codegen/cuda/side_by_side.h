// Each piece of a long concat is written by a kernel of its own. Those that are maps share one launch, in
// which each has blocks of its own. Those come in rounds, each with a share of every piece.
#pragma once

#include <optional>

#include "codegen/cuda/hardware.h"
#include "codegen/cuda/program.h"

namespace graphrun::codegen::cuda {

/// `first` may have parts already. Nothing unless both are plain maps, and one launch has room for them.
std::optional<Kernel> put_side_by_side(const Kernel& first, const Kernel& next);

CudaKernel emit_side_by_side(const Kernel& kernel, const Hardware& hardware);

}  // namespace graphrun::codegen::cuda
