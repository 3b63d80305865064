// The first entries of a row, unsorted, by a most-significant-digit radix selection in one block.
#pragma once

#include "sort.cuh"

template <class Key, u32 kKeyBits, u32 kThreads>
struct RadixSelection {
  static constexpr u32 kDigitBits = 11, kDigits = 1 << kDigitBits, kOwnDigits = kDigits / kThreads;
  static constexpr u32 kInFlight = 8, kChunk = kInFlight * kThreads;

  u32 length;
  u32 ties;  // how many are wanted of the keys that start with `prefix`; of the lesser ones, all are
  Key prefix = 0;
  u32 shift = kKeyBits;  // the bits after the prefix

  // Each warp takes a stretch of the chunk.
  static INLINE u32 place_of(u32 i) { return (warp_id() * kInFlight + i) * 32 + lane_id(); }

  template <class Read, class Visit>
  INLINE void for_each_chunk(Read read, Visit visit) const {
    for (u32 first = 0; first < length; first += kChunk) {
      Key keys[kInFlight];
      LANES(kInFlight) keys[l] = read(min(first + place_of(l), length - 1)).key;
      visit(keys, first);
    }
  }

  // Adds a digit to the prefix. Returns whether all keys with that prefix are wanted.
  template <class Read>
  INLINE bool narrow(Read read) {
    __shared__ u32 tallies[kDigits], found_digit, found_ties;
    const u32 bits = min(shift, kDigitBits);
    shift -= bits;
    __syncthreads();
    LANES(kOwnDigits) tallies[l * kThreads + threadIdx.x] = 0;
    __syncthreads();
    for_each_chunk(read, [&](const Key(&keys)[kInFlight], u32 first) {
      LANES(kInFlight) {
        const Key start = keys[l] >> shift;
        if (first + place_of(l) < length && start >> bits == prefix)
          atomicAdd(&tallies[start & ((1 << bits) - 1)], 1u);
      }
    });
    __syncthreads();
    const u32 first_digit = threadIdx.x * kOwnDigits;
    u32 total = 0;
    LANES(kOwnDigits) total += tallies[first_digit + l];
    u32 earlier = sum_of_earlier_threads<kThreads>(total);
    LANES(kOwnDigits) {
      const u32 count = tallies[first_digit + l];
      if (earlier < ties && ties <= earlier + count) {
        found_digit = first_digit + l;
        found_ties = ties - earlier;
      }
      earlier += count;
    }
    __syncthreads();
    prefix = prefix << bits | found_digit;
    ties = found_ties;
    return ties == tallies[found_digit];
  }

  // They keep their order, so the first of equal keys are taken, and a stable sort may follow.
  template <class Read, class Write>
  INLINE void run(Read read, Write write) {
    while (!narrow(read) && shift > 0) {
    }

    // The lower half of a count is of lesser keys, and the upper half of ties.
    __shared__ u32 counts[2][kThreads / 32];
    u32 lesser_before = 0, ties_before = 0;
    for_each_chunk(read, [&](const Key(&keys)[kInFlight], u32 first) {
      u32 ranks[kInFlight], count = 0;
      LANES(kInFlight) {
        const bool is_live = first + place_of(l) < length;
        const u32 lesser = __ballot_sync(kAllLanes, is_live && keys[l] >> shift < prefix);
        const u32 tied = __ballot_sync(kAllLanes, is_live && keys[l] >> shift == prefix);
        ranks[l] = count + __popc(lesser & earlier_lanes()) + (__popc(tied & earlier_lanes()) << 16);
        count += __popc(lesser) + (__popc(tied) << 16);
      }
      u32* const of_warps = counts[first / kChunk % 2];
      if (lane_id() == 0) of_warps[warp_id()] = count;
      __syncthreads();
      count = lane_id() < kThreads / 32 ? of_warps[lane_id()] : 0;
      const u32 of_earlier_warps = sum_of_lanes<32>(lane_id() < warp_id() ? count : 0);
      LANES(kInFlight) {
        const u32 rank = ranks[l] + of_earlier_warps, tie = ties_before + (rank >> 16);
        const Key start = keys[l] >> shift;
        if (first + place_of(l) < length && (start < prefix || (start == prefix && tie < ties)))
          write(lesser_before + (rank & 0xffff) + min(tie, ties), {keys[l], first + place_of(l)});
      }
      count = sum_of_lanes<32>(count);
      lesser_before += count & 0xffff;
      ties_before += count >> 16;
    });
  }
};
