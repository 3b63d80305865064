#pragma once

#include <cstdint>
#include <optional>

namespace graphrun::codegen::cuda {

inline constexpr int kWarpThreads = 32;

/// The widest access to memory.
inline constexpr int kVectorBytes = 16;

/// What wgmma reads: see Panel in device/warpgroups.cuh.
inline constexpr int kPanelRowBytes = 128;
inline constexpr int kPanelAlignment = 1024;

/// What the schedules know of the GPU. Sizes are in bytes, as the driver reports them.
struct Hardware {
  int capability = 0;  // that the source is compiled for: 86 for 8.6
  int multiprocessors = 0;
  int threads_per_multiprocessor = 0;
  int registers_per_multiprocessor = 0;
  int shared_per_multiprocessor = 0;
  int shared_per_block = 0;  // the most that a kernel can ask for
  int64_t cache_bytes = 0;   // the second level
  bool compiler_has_warpgroups = true;
  bool prefers_libraries = false;
  bool allows_tf32 = false;  // libraries may then round the factors of f32 products

  /// cp.async, which came with tensor cores for bf16.
  bool copies_asynchronously() const { return capability >= 80; }

  /// atomicCAS() on 16 bits.
  bool swaps_halves() const { return capability >= 70; }

  /// wgmma, which no later card has either.
  bool has_warpgroups() const { return capability == 90 && compiler_has_warpgroups; }

  /// Whether three products of TF32 take less time than one of f32: see device/split_floats.cuh.
  bool splits_floats() const { return has_warpgroups() && !prefers_libraries; }

  /// See wait_for_previous_kernel() in device/prelude.cuh.
  bool starts_kernels_early() const { return capability >= 90; }

  /// Of a cluster, a power of two: see device/cluster.cuh. It is 1 on cards that have none.
  int most_cluster_blocks() const;

  /// Clusters leave some over.
  int multiprocessors_for(int cluster_blocks) const {
    return cluster_blocks > 1 ? multiprocessors * 7 / 8 : multiprocessors;
  }

  /// The blocks that a multiprocessor holds at once; 0 if one is too large.
  int resident_blocks(int threads, int registers_per_thread, int shared_bytes) const;

  /// The most shared memory with which a multiprocessor holds this many blocks.
  int shared_for_each_of(int blocks) const;

  /// The least with which it holds no more.
  int shared_for_at_most(int blocks) const;

  /// Roughly, its speed at products over an H100's, judged by its shared memory in all: 0.59 for an A100,
  /// 0.43 for an RTX 4090 and 0.09 for an RTX 3060.
  double relative_speed() const;
};

/// A common card of that compute capability, from 5.0 to 12.0.
std::optional<Hardware> typical_card(int capability);

}  // namespace graphrun::codegen::cuda
