// The operands of a matmul or a convolution as Hopper's copy engine addresses them.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "codegen/cuda/tensor_map.h"
#include "codegen/kernel.h"

namespace graphrun::codegen::cuda {

/// A matrix has its depth, its rows or columns, and then `batch_axes`. Images have their channels, their axes
/// from the last back, and their number. Filters have their channels, their number and their taps.
struct OperandMap {
  TensorMap map;
  std::vector<int> batch_axes;  // of the kernel
};

/// Nothing if they pass the engine's limits. Both must come in runs of 16 bytes along the depth.
std::optional<std::array<OperandMap, 2>> operand_maps(const Kernel& product);

}  // namespace graphrun::codegen::cuda
