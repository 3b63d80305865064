// See device/patch_conv.cuh.
#pragma once

#include <optional>

#include "codegen/cuda/hardware.h"
#include "codegen/cuda/program.h"

namespace graphrun::codegen::cuda {

/// None of it depends on the batch. Lengths in shared memory count runs of 16 bytes.
struct PatchSchedule {
  int64_t filters = 0;  // of a group, padded
  int64_t tile_height = 0;
  int64_t tile_width = 0;
  int64_t tiles_in_image = 0;

  /// These two are odd, so that eight rows of a fragment fall in different banks.
  int64_t pixel_pitch = 0;
  int64_t filter_pitch = 0;

  int64_t shared_bytes = 0;
};

/// Nothing unless it is a convolution of few channels, with pixels enough to fill the GPU.
std::optional<PatchSchedule> schedule_patches(const Kernel& product, const Hardware& hardware);

CudaKernel emit_patch_conv(const Kernel& conv, const PatchSchedule& schedule, const Hardware& hardware);

}  // namespace graphrun::codegen::cuda
