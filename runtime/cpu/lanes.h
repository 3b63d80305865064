// Vectors for the loops that are not generated. They go by reference, which is alike for every ISA.
#pragma once

#include <utility>

namespace graphrun::cpu {

template <class T, int kLanes>
using Lanes [[gnu::vector_size(sizeof(T) * kLanes)]] = T;

template <class V>
inline constexpr int kLanesOf = sizeof(V) / sizeof(std::declval<V>()[0]);

/// Gives lane l of `a` the lane Pattern::source(l) of the two end to end, and `b` those that follow.
template <class Pattern, class V>
void shuffle_pair(V& a, V& b) {
  [&]<int... kLane>(std::integer_sequence<int, kLane...>) {
    const V first = __builtin_shufflevector(a, b, Pattern::source(kLane)...);
    b = __builtin_shufflevector(a, b, Pattern::source(kLanesOf<V> + kLane)...);
    a = first;
  }(std::make_integer_sequence<int, kLanesOf<V>>());
}

template <int kLanes>
struct Interleaving {
  static constexpr int source(int lane) { return lane % 2 * kLanes + lane / 2; }
};

template <int kLanes>
struct Deinterleaving {
  static constexpr int source(int lane) { return lane % kLanes * 2 + lane / kLanes; }
};

/// Swaps the odd blocks of the first vector with the even ones of the second.
template <int kLanes, int kBlock>
struct BlockSwap {
  static constexpr int source(int lane) {
    return lane % kLanes / kBlock % 2 == lane / kLanes ? lane : lane ^ kLanes ^ kBlock;
  }
};

template <int kBlock = 1, class V, int kLanes>
void transpose_square(V (&rows)[kLanes]) {
#pragma GCC unroll 16
  for (int row = 0; row < kLanes; ++row) {
    if ((row & kBlock) == 0) shuffle_pair<BlockSwap<kLanes, kBlock>>(rows[row], rows[row | kBlock]);
  }
  if constexpr (2 * kBlock < kLanes) transpose_square<2 * kBlock>(rows);
}

}  // namespace graphrun::cpu
