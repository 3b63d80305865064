// From compute capability 9.0, neighbouring blocks may form a cluster. They run at the same time, and reach
// each other's shared memory.
#pragma once

#ifdef __CUDACC_RTC__
// A barrier of all their threads. One must come before a block first reaches into another, and one between
// the last such access and the other's end.
INLINE void sync_cluster() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }

// The same place in the shared memory of the cluster's block of this rank.
template <class T>
INLINE T* in_block(T* shared, u32 rank) {
  u64 address;
  asm("mapa.u64 %0, %1, %2;" : "=l"(address) : "l"(shared), "r"(rank));
  return (T*)address;
}
#endif
