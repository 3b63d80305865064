// How attention's rows and keys are dealt out to blocks. Sizes change the source only in a few coarse steps.
#pragma once

#include <optional>

#include "codegen/cuda/hardware.h"
#include "graph/dtype.h"

namespace graphrun::codegen::cuda {

inline constexpr int kWarpgroupWarps = 4;
inline constexpr int kMostSplits = 128;

/// Those that other runs of the step may have otherwise.
enum class VaryingSizes : uint8_t { None, BatchOrKeys, Queries };

/// Each of `batches` has its own keys, of `depth` elements, and values, of `width`.
struct AttentionSizes {
  DType dtype = DType::F32;
  int64_t batches = 1;
  int64_t rows = 1;
  int64_t keys = 1;
  int64_t depth = 1;
  int64_t width = 1;
  bool comes_in_runs = false;       // every row of every operand is a whole number of aligned 16 bytes
  bool bias_comes_in_runs = false;  // likewise, if need be in a copy; of the same dtype, and not one row
  VaryingSizes steady_for = VaryingSizes::None;  // the source is not to depend on these
  bool ranges_vary = false;                      // some rows may see fewer keys than others
};

struct AttentionSchedule {
  /// What multiplies: plain arithmetic, mma on f32 that is split or on halves, or wgmma.
  enum class Unit : uint8_t { Floats, SplitFloats, TensorCores, Warpgroups };

  Unit unit = Unit::Floats;
  int warps = 4;  // those that have rows
  int warp_rows = 16;
  int tile_keys = 64;
  int key_warps = 1;  // that share the rows of a lone one, and divide a tile's keys

  // Of warpgroups. The stages are tiles in shared memory at once.
  int stages = 0;
  int query_stages = 0;
  bool holds_queries = false;  // in registers, which leaves more of shared memory's bandwidth to the keys
  bool stages_bias = false;

  // In elements of shared memory.
  int padded_depth = 0;
  int padded_width = 0;
  int query_pitch = 0;
  int key_pitch = 0;
  int value_pitch = 0;

  int scratch_bytes = 0;
  int stage_bytes = 0;  // of keys and values
  int shared_bytes = 0;
  int resident_blocks = 0;

  /// Blocks that are too few to fill the GPU each take only `split_keys` of the keys (Flash-Decoding).
  bool splits_keys = false;
  int64_t splits = 1;
  int64_t split_keys = 0;

  /// The blocks of a row's splits are a cluster, and join them themselves; or in another kernel, a thread or
  /// a block does so for each row.
  enum class Joiner : uint8_t { Cluster, Thread, Block };
  Joiner joiner = Joiner::Block;

  // As AttentionBlock in device/attention_softmax.cuh counts them. Warpgroups take several tasks in a block.
  int64_t section = 1;  // 0 for pairs
  int64_t tasks = 0;
  int64_t blocks = 0;

  bool saves_splits() const { return splits_keys && joiner != Joiner::Cluster; }
  int joining_blocks() const { return joiner == Joiner::Cluster ? static_cast<int>(splits) : 1; }
  int rows() const { return warps * warp_rows; }
  int threads() const {
    return (warps * key_warps + (unit == Unit::Warpgroups ? kWarpgroupWarps : 0)) * kWarpThreads;
  }
};

/// Nothing if no tile fits the GPU, which depends on the dtype, depth and width alone.
std::optional<AttentionSchedule> schedule_attention(const AttentionSizes& sizes, const Hardware& hardware);

}  // namespace graphrun::codegen::cuda
