// Dynamic shared memory, and copies into it. Below compute capability 8.0 they are done at once.
#pragma once

// Where a row is a multiple of 64 bytes, its runs of 16 change places, so that those of eight rows fall in
// different banks. Padding would do that too, but a copy whose lines it shifts takes up to twice as long.
template <int kPitch, class T>
INLINE u32 swizzled_column(u32 row, u32 column) {
  constexpr u32 kRun = 16 / sizeof(T);
  return column ^ (kPitch % (8 * kRun) == 0 ? row % 8 : kPitch % (4 * kRun) == 0 ? row / 2 % 4 : 0) * kRun;
}

// The compiler would take a sum apart again, and repeat its multiplications wherever it is used.
INLINE u32 kept_whole(u32 index) {
#ifdef __CUDA_ARCH__
  asm("" : "+r"(index));
#endif
  return index;
}

INLINE u64 kept_whole(u64 index) { return index; }

#ifdef __CUDACC_RTC__
extern __shared__ __align__(128) u8 dynamic_shared_bytes[];
INLINE u8* dynamic_shared() { return dynamic_shared_bytes; }
INLINE u32 shared_address(const void* pointer) { return (u32)__cvta_generic_to_shared(pointer); }

// Starts copying 16 bytes to shared memory, or zeros unless `valid`, in which case `from` may be anywhere.
INLINE void copy_async(void* to, const void* from, bool valid) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :
               : "r"(shared_address(to)), "l"(from), "r"(valid ? 16 : 0)
               : "memory");
#else
  store((u32*)to, valid ? load<4>((const u32*)from) : Vec<u32, 4>{});
#endif
}

// Likewise for 4 or 8 bytes. It needs compute capability 8.0.
template <int kBytes>
INLINE void copy_short_async(void* to, const void* from, bool valid) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;"
               :
               : "r"(shared_address(to)), "l"(from), "n"(kBytes), "r"(valid ? kBytes : 0)
               : "memory");
}

INLINE void commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Until no more than this many of the thread's commits are pending.
template <int kPending>
INLINE void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" : : "n"(kPending) : "memory");
#endif
}
#endif
