#pragma once

constexpr u32 kAllLanes = ~0u;

INLINE u32 lane_id() { return threadIdx.x % 32; }
INLINE u32 warp_id() { return threadIdx.x / 32; }
INLINE u32 earlier_lanes() { return (1u << lane_id()) - 1; }

// Joins the values of each kLanes neighbouring lanes. They all get the same bits, if `join` is commutative.
template <int kLanes, class T, class Join>
INLINE T join_lanes(T value, Join join) {
  UNROLL for (int flip = kLanes / 2; flip > 0; flip /= 2) {
    value = join(value, (T)__shfl_xor_sync(kAllLanes, +value, flip));
  }
  return value;
}

template <int kLanes, class T>
INLINE T sum_of_lanes(T value) {
  return join_lanes<kLanes>(value, [](T a, T b) { return a + b; });
}

// These two pass over a NaN.
template <int kLanes, class T>
INLINE T most_of_lanes(T value) {
  return join_lanes<kLanes>(value, [](T a, T b) { return max(a, b); });
}

template <int kLanes, class T>
INLINE T least_of_lanes(T value) {
  return join_lanes<kLanes>(value, [](T a, T b) { return min(a, b); });
}

// Within a block. A barrier must come before the next call.
template <int kThreads>
INLINE u32 sum_of_earlier_threads(u32 value) {
  __shared__ u32 totals[kThreads / 32];
  u32 sum = value;
  UNROLL for (int gap = 1; gap < 32; gap *= 2) {
    const u32 before = __shfl_up_sync(kAllLanes, sum, gap);
    if (lane_id() >= gap) sum += before;
  }
  if (lane_id() == 31) totals[warp_id()] = sum;
  __syncthreads();
  if constexpr (kThreads > 256)
    return sum - value + sum_of_lanes<32>(lane_id() < warp_id() ? totals[lane_id()] : 0);
  LANES(kThreads / 32) sum += l < warp_id() ? totals[l] : 0;
  return sum - value;
}
