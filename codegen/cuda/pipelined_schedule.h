// Tile shapes for the pipelined product, ranked by a model of its time.
#pragma once

#include <vector>

#include "codegen/cuda/generate.h"
#include "codegen/cuda/product_loops.h"

namespace graphrun::codegen::cuda {

/// A block's eight warps divide its tile by rows and by columns, and the rest of them divide the depth. That
/// is what lets a product with few outputs and a long depth fill the GPU in one launch, without atomics. So
/// may the blocks of a cluster.
struct PipelinedSchedule {
  static constexpr int kWarps = 8;
  static constexpr int kThreads = kWarps * kWarpThreads;

  /// So that one block's epilogue overlaps another's products. With the 100 kB of an RTX 4090, each has 49.
  static constexpr int kFewestResidentBlocks = 2;

  int warp_height = 16;
  int warp_width = 16;
  int warps_down = 1;
  int warps_across = 1;
  int slab = 16;   // the depth that is copied at a time
  int stages = 1;  // slabs in shared memory at once

  /// Whether each four warps down multiply together with wgmma. A slab is then one of its panels.
  bool uses_warpgroups = false;

  int blocks_deep = 1;

  int height() const { return warp_height * warps_down; }
  int width() const { return warp_width * warps_across; }
  int warps_deep() const { return kWarps / (warps_down * warps_across); }
  int64_t own_slabs(const ProductLoops& loops) const { return ceil_div(loops.depth, slab * blocks_deep); }

  /// See device/split_floats.cuh. Two slabs' remainders of the right operand then follow the stages.
  bool splits_floats(DType dtype) const { return uses_warpgroups && dtype == DType::F32; }
  int other_bytes(DType dtype) const;

  int row_bytes(DType dtype) const { return slab * static_cast<int>(size_of(dtype)); }
  int stage_bytes(DType dtype) const { return (height() + width()) * row_bytes(dtype); }

  /// The warps' sums take the place of the stages at the end, in 32-bit rows of this length.
  int sums_pitch() const { return width() + 8; }
  int shared_bytes(DType dtype) const;
};

/// Whether the GPU copies asynchronously, and both operands come in runs that are long enough for that.
bool can_pipeline(const Kernel& product, const Hardware& hardware);

/// A matmul may do without such runs, if more slowly.
bool can_pipeline_somehow(const Kernel& product, const Hardware& hardware);

/// Whether it is of f32, and has tiles or depth enough for the tensor cores to beat any kernel that does
/// without them.
bool suits_split_floats(const Kernel& product, const Hardware& hardware);

/// An estimate for the best tiles, in cycles.
double pipelined_cycles(const ProductLoops& loops, const Hardware& hardware);

/// The likely fastest first.
std::vector<PipelinedSchedule> pipelined_schedules(const ProductLoops& loops, const Hardware& hardware);

}  // namespace graphrun::codegen::cuda
