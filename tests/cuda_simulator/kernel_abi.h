// What a compiled module and the simulated driver know of each other. The shim includes it, so it includes
// nothing.
#pragma once

namespace graphrun::simulator {

struct Index3 {
  unsigned x, y, z;
};

/// The module's symbol `simulated_thread`: the driver fills it in for whichever thread runs.
struct RunningThread {
  char* static_shared_begin;
  char* static_shared_end;
  bool needs_fibers;

  Index3 thread, block, block_size, grid_size;
  void* dynamic_shared;

  /// Waits for the block. `line` tells one barrier from another.
  void (*barrier)(int line);

  /// Waits for the lanes in `mask`, and returns the `value` that `source_lane` brought.
  unsigned long long (*exchange)(unsigned mask, unsigned long long value, unsigned source_lane);

  /// Lets the block's other threads run, for one that polls.
  void (*pause)();

  /// Lets the other blocks of a cooperative launch run, likewise.
  void (*pause_block)();

  /// Waits for the cluster's blocks.
  void (*cluster_barrier)(int line);

  /// Where the cluster's block of this rank has what the running one has at `shared`.
  void* (*in_block)(void* shared, unsigned rank);
};

/// The module's symbol `simulated_<kernel>`.
struct KernelEntry {
  void (*call)(const unsigned long long* parameters);
  const unsigned* parameter_bytes;  // ending with 0
  unsigned thread_limit;            // from __launch_bounds__
  unsigned cluster_blocks;          // from __cluster_dims__
};

/// A compiled image is this, followed by a shared object of `size` bytes.
struct ImageHeader {
  static constexpr unsigned long long kMagic = 0x6c756d6973757067;

  unsigned long long magic;
  unsigned long long size;
};

}  // namespace graphrun::simulator
