// Hopper's copy engine (TMA). One thread asks for a whole panel, whose bytes count towards a barrier's phase.
// Coordinates go from the innermost axis out: see codegen/cuda/tensor_map.h.
#pragma once

#include "warpgroups.cuh"

#ifdef __CUDACC_RTC__
struct __align__(64) TensorMap {
  u64 opaque[16];
};

INLINE void prefetch_map(const TensorMap& map) { asm volatile("prefetch.tensormap [%0];" : : "l"(&map)); }

// Arrives, and has the phase wait for so many bytes too.
INLINE void expect_bytes(u64* barrier, u32 bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
               :
               : "r"(shared_address(barrier)), "r"(bytes)
               : "memory");
}

// clang-format off
#define COPY_TENSOR(rank, mode, coordinates, ...)                                                            \
  if constexpr (kRank == rank)                                                                               \
    asm volatile("cp.async.bulk.tensor." #rank "d.shared::cluster.global" mode                               \
                 ".mbarrier::complete_tx::bytes [%0], [%2, " coordinates ";"                                 \
                 : : "r"(shared_address(to)), "r"(shared_address(barrier)), "l"(&map), __VA_ARGS__ : "memory")
#define AT_3 "r"(at[0]), "r"(at[1]), "r"(at[2])

template <int kRank>
INLINE void copy_panel(void* to, u64* barrier, const TensorMap& map, const i32 (&at)[kRank]) {
  COPY_TENSOR(2, "", "{%3, %4}], [%1]", "r"(at[0]), "r"(at[1]));
  COPY_TENSOR(3, "", "{%3, %4, %5}], [%1]", AT_3);
  COPY_TENSOR(4, "", "{%3, %4, %5, %6}], [%1]", AT_3, "r"(at[3]));
  COPY_TENSOR(5, "", "{%3, %4, %5, %6, %7}], [%1]", AT_3, "r"(at[3]), "r"(at[4]));
}

// The first window starts `at`, and `tap` is the pixel within each.
template <int kRank>
INLINE void copy_windows(void* to, u64* barrier, const TensorMap& map, const i32 (&at)[kRank],
                         const u16 (&tap)[kRank - 2]) {
  COPY_TENSOR(3, ".im2col", "{%3, %4, %5}], [%1], {%6}", AT_3, "h"(tap[0]));
  COPY_TENSOR(4, ".im2col", "{%3, %4, %5, %6}], [%1], {%7, %8}", AT_3, "r"(at[3]), "h"(tap[0]), "h"(tap[1]));
  COPY_TENSOR(5, ".im2col", "{%3, %4, %5, %6, %7}], [%1], {%8, %9, %10}", AT_3, "r"(at[3]), "r"(at[4]),
              "h"(tap[0]), "h"(tap[1]), "h"(tap[2]));
}
// clang-format on
#endif
