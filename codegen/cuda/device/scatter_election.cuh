// A scatter that replaces needs no sort: each row takes the last of its updates. A block owns some rows,
// finds those updates in shared memory, and then writes each of its rows once. Where the blocks would be too
// many to each read all the indices, kernels before them find those updates in global memory.
#pragma once

#include "async_copy.cuh"

// Of the rows [first_row, first_row + owned), with the last update of each, or -1. A row is `width` runs.
template <u32 kThreads, class Run>
INLINE void write_rows(const Run* rows, i64 first_row, u32 owned, u32 width, const i32* last_update,
                       const Run* updates, Run* results) {
  constexpr u32 kBatch = 4;
  const u32 runs = owned * width;
  for (u32 first = threadIdx.x; first < runs; first += kBatch * kThreads) {
    Run values[kBatch];
    LANES(kBatch) {
      const u32 run = min(first + l * kThreads, runs - 1);
      const i32 update = last_update[run / width];
      values[l] =
          *(update < 0 ? rows + first_row * width + run : updates + (i64)update * width + run % width);
    }
    LANES(kBatch) {
      if (first + l * kThreads < runs) results[first_row * width + first + l * kThreads] = values[l];
    }
  }
}

// The same, among `count` indices and their updates.
template <u32 kThreads, class Run>
INLINE void replace_rows(const Run* rows, i64 first_row, u32 owned, u32 width, const i64* indices, i64 wrap,
                         const Run* updates, u32 count, Run* results) {
  constexpr u32 kSearched = kThreads < 1024 ? 4 : 8;
  i32* const last_update = (i32*)dynamic_shared();
  for (u32 row = threadIdx.x; row < owned; row += kThreads) last_update[row] = -1;
  __syncthreads();
  wait_for_previous_kernel();
  for (u32 first = threadIdx.x; first < count; first += kSearched * kThreads) {
    u64 targets[kSearched];
    LANES(kSearched) targets[l] = wrapped(indices[min(first + l * kThreads, count - 1)], wrap) - first_row;
    LANES(kSearched) {
      if (first + l * kThreads < count && targets[l] < owned)
        atomicMax(last_update + targets[l], (i32)(first + l * kThreads));
    }
  }
  __syncthreads();
  write_rows<kThreads>(rows, first_row, owned, width, last_update, updates, results);
}
