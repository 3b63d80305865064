// Stable sorts of rows: a merge sort within a block, and a radix sort over many.
#pragma once

#include "warp.cuh"

// An unsigned key, and where in its row it came from.
template <class Key>
struct __align__(2 * sizeof(Key)) SortEntry {
  Key key;
  u32 index;

  static INLINE SortEntry last() { return {(Key)-1, ~0u}; }

  INLINE bool operator<(const SortEntry& other) const {
    if constexpr (sizeof(Key) == 4) return ((u64)key << 32 | index) < ((u64)other.key << 32 | other.index);
    return key < other.key || (key == other.key && index < other.index);
  }
};

// The key that sorts as the float with these bits does, with both zeros equal and NaN last.
template <class Key, int kBits>
INLINE Key key_of_float(Key bits, Key infinity_bits) {
  constexpr Key kSign = (Key)1 << (kBits - 1);
  const Key magnitude = bits & (kSign - 1);
  return magnitude > infinity_bits ? kSign + infinity_bits + 1
         : bits & kSign            ? kSign - magnitude
                                   : kSign + magnitude;
}

constexpr int kEntriesPerThread = 8;

// A block sorts kEntriesPerThread entries for each thread, in separate spans of a power of two. Only the
// first `kept` of each span are wanted, so the threads beyond those sit out each merge.
template <class Entry, int kThreads, class Read, class Write>
INLINE void sort_spans(u32 span, u32 kept, Read read, Write write) {
  constexpr u32 kEntries = kEntriesPerThread * kThreads;
  __shared__ Entry padded[kEntries + kThreads];  // the gaps put neighbouring threads in different banks
  const auto at = [&](u32 place) -> Entry& { return padded[place + place / kEntriesPerThread]; };
  const u32 first = threadIdx.x * kEntriesPerThread;
  LANES(kEntriesPerThread) at(l * kThreads + threadIdx.x) = read(l * kThreads + threadIdx.x);
  __syncthreads();

  // An odd-even transposition sort in registers.
  Entry own[kEntriesPerThread];
  LANES(kEntriesPerThread) own[l] = at(first + l);
  UNROLL for (int round = 0; round < kEntriesPerThread; ++round) {
    UNROLL for (int i = round % 2; i + 1 < kEntriesPerThread; i += 2) {
      const Entry a = own[i], b = own[i + 1];
      own[i] = b < a ? b : a;
      own[i + 1] = b < a ? a : b;
    }
  }
  LANES(kEntriesPerThread) at(first + l) = own[l];
  __syncthreads();

  // Each thread finds where its part of a merge begins in both runs (Merge Path; Odeh et al., 2012).
  for (u32 run = kEntriesPerThread; run < span; run *= 2) {
    const u32 left = first & -(2 * run), right = left + run, rank = first - left, length = min(run, kept);
    if (rank < kept) {
      u32 low = rank > length ? rank - length : 0, high = min(rank, length);
      while (low < high) {
        const u32 middle = (low + high) / 2;
        if (at(right + rank - 1 - middle) < at(left + middle)) {
          high = middle;
        } else {
          low = middle + 1;
        }
      }
      const auto entry = [&](u32 start, u32 taken) {
        return taken < length ? at(start + taken) : Entry::last();
      };
      u32 from_left = low, from_right = rank - low;
      Entry a = entry(left, from_left), b = entry(right, from_right);
      LANES(kEntriesPerThread) {
        if (b < a) {
          own[l] = b;
          b = entry(right, ++from_right);
        } else {
          own[l] = a;
          a = entry(left, ++from_left);
        }
      }
    }
    __syncthreads();
    if (rank < kept) LANES(kEntriesPerThread) at(first + l) = own[l];
    __syncthreads();
  }
  for (u32 place = threadIdx.x; place < kEntries; place += kThreads) {
    if ((place & (span - 1)) < kept) write(place, at(place));
  }
}

// One pass of a least-significant-digit radix sort, for the chunk of a row that a warp owns. One kernel
// counts the digits as [row][digit][chunk], a scan sums those counts, and another kernel moves the entries.
template <class Entry, int kWarps>
struct RadixChunk {
  static constexpr int kDigitBits = 8, kDigits = 1 << kDigitBits;
  static constexpr int kLoads = 4;  // in flight for each thread

  i64 row, first_count;
  u32 chunks, begin, end, shift;

  INLINE RadixChunk(i64 length, i64 chunk_length, i64 chunks, i64 shift) : chunks(chunks), shift(shift) {
    const i64 number = (i64)blockIdx.x * kWarps + warp_id(), chunk = number % chunks;
    row = number / chunks;
    first_count = row * kDigits * chunks + chunk;
    begin = chunk * chunk_length;
    end = min(length, begin + chunk_length);
  }

  INLINE u32 digit_of(Entry entry) const { return entry.key >> shift & (kDigits - 1); }

  template <class Read>
  INLINE void count(Read read, u32* counts) const {
    __shared__ u32 all_tallies[kWarps][kDigits];
    u32* const tallies = all_tallies[warp_id()];
    for (int digit = lane_id(); digit < kDigits; digit += 32) tallies[digit] = 0;
    __syncwarp();
#pragma unroll 8
    for (u32 i = begin + lane_id(); i < end; i += 32) atomicAdd(&tallies[digit_of(read(row, i))], 1u);
    __syncwarp();
    for (int digit = lane_id(); digit < kDigits; digit += 32)
      counts[first_count + digit * chunks] = tallies[digit];
  }

  template <class Read, class Write>
  INLINE void move(Read read, const u32* summed_counts, Write write) const {
    __shared__ u32 all_places[kWarps][kDigits];
    u32* const places = all_places[warp_id()];
    LANES(kDigits / 32) {
      const u32 digit = 32 * l + lane_id();
      places[digit] = digit == 0 && begin == 0 ? 0 : summed_counts[first_count + digit * chunks - 1];
    }
    for (u32 first = begin; first < end; first += 32 * kLoads) {
      Entry entries[kLoads];
      LANES(kLoads) entries[l] = read(row, min(first + 32 * l + lane_id(), end - 1));
      LANES(kLoads) {
        const bool is_live = first + 32 * l + lane_id() < end;
        const u32 digit = digit_of(entries[l]);
        u32 peers = __ballot_sync(kAllLanes, is_live);  // the lanes that have this digit
        UNROLL for (int bit = 0; bit < kDigitBits; ++bit) {
          const u32 ones = __ballot_sync(kAllLanes, digit >> bit & 1);
          peers &= digit >> bit & 1 ? ones : ~ones;
        }
        __syncwarp();
        const u32 place = places[digit] + __popc(peers & ((1u << lane_id()) - 1));
        __syncwarp();
        if (is_live && peers >> lane_id() == 1) places[digit] = place + 1;
        if (is_live) write(row, place, entries[l]);
      }
    }
  }
};
