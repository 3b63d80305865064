// How attention's rows and keys are dealt out to blocks. Sizes change the source only in a few coarse steps.
#pragma once

#include <optional>

#include "codegen/cuda/hardware.h"
#include "graph/dtype.h"

namespace graphrun::codegen::cuda {

/// Each of `batches` has its own keys, of `depth` elements, and values, of `width`.
struct AttentionSizes {
  DType dtype = DType::F32;
  int64_t batches = 1;
  int64_t rows = 1;
  int64_t keys = 1;
  int64_t depth = 1;
  int64_t width = 1;
};

struct AttentionSchedule {
  bool uses_tensor_cores = false;
  int warps = 4;
  int warp_rows = 16;
  int tile_keys = 64;

  // In elements of shared memory.
  int padded_depth = 0;
  int padded_width = 0;
  int query_pitch = 0;
  int key_pitch = 0;
  int value_pitch = 0;

  int shared_bytes = 0;
  int resident_blocks = 0;

  /// Blocks that are too few to fill the GPU each take only `split_keys` of the keys (Flash-Decoding).
  int64_t splits = 1;
  int64_t split_keys = 0;

  int rows() const { return warps * warp_rows; }
  int threads() const { return warps * kWarpThreads; }
};

/// Nothing if no tile fits the GPU, which depends on the dtype, depth and width alone.
std::optional<AttentionSchedule> schedule_attention(const AttentionSizes& sizes, const Hardware& hardware);

}  // namespace graphrun::codegen::cuda
