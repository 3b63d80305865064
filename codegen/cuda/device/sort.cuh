// Stable sorts of rows: a merge sort within a block, and over many blocks a count of ranks or a radix sort.
#pragma once

#include "async_copy.cuh"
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
  Entry* const padded = (Entry*)dynamic_shared();  // a gap for each thread puts neighbours in different banks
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

constexpr u32 kRankedByWarp = 4;

// A few short rows would keep a few blocks merging for long. Instead a block takes the entries of a row from
// `first` on, and counts those that come before each.
template <class Entry, u32 kThreads, u32 kLongestRow, class Read, class Write>
INLINE void sort_by_ranks(u32 length, u32 first, Read read, Write write) {
  constexpr u32 kInFlight = 8;
  __shared__ Entry row[kLongestRow];
  for (u32 place = threadIdx.x; place < length; place += kInFlight * kThreads) {
    Entry loaded[kInFlight];
    LANES(kInFlight) loaded[l] = read(min(place + l * kThreads, length - 1));
    LANES(kInFlight) if (place + l * kThreads < length) row[place + l * kThreads] = loaded[l];
  }
  __syncthreads();
  first += warp_id() * kRankedByWarp;
  Entry own[kRankedByWarp];
  u32 ranks[kRankedByWarp] = {};
  LANES(kRankedByWarp) own[l] = row[min(first + l, length - 1)];
#pragma unroll 4
  for (u32 other = lane_id(); other < length; other += 32)
    LANES(kRankedByWarp) ranks[l] += row[other] < own[l];
  LANES(kRankedByWarp) ranks[l] = sum_of_lanes<32>(ranks[l]);
  LANES(kRankedByWarp) if (lane_id() == 0 && first + l < length) write(ranks[l], own[l]);
}

// The least key of each kGroup neighbours in a row. A warp takes two stretches, and a thread a run of each.
template <u32 kGroup, class Key, class Read>
INLINE void find_least_keys(i64 rows, u32 length, u32 warps_per_row, Read read, Key* least_keys) {
  constexpr u32 kRun = 4, kStretch = 32 * kRun, kStretches = 2;
  const u32 warp = blockIdx.x * (blockDim.x / 32) + warp_id(), row = warp / warps_per_row;
  if (row >= rows) return;
  const u32 first = warp % warps_per_row * kStretches * kStretch + lane_id() * kRun;
  Key keys[kStretches * kRun];
  LANES(kStretches * kRun) keys[l] = read(row, min(first + l / kRun * kStretch + l % kRun, length - 1)).key;
  least_keys += (i64)row * ((length + kGroup - 1) / kGroup);
  UNROLL for (u32 stretch = 0; stretch < kStretches; ++stretch) {
    Key least = keys[stretch * kRun];
    LANES(kRun) least = min(least, keys[stretch * kRun + l]);
    least = least_of_lanes<kGroup / kRun>(least);
    const u32 place = first + stretch * kStretch;
    if (place % kGroup == 0 && place < length) least_keys[place / kGroup] = least;
  }
}

// One pass of a least-significant-digit radix sort, for the chunk of a row that a block owns. One kernel
// counts the digits as [row][digit][chunk], a scan sums those counts, and another kernel moves the entries.
// With kHasFewChunks the counts lie as [row][chunk][digit], and each block sums them itself.
template <class Entry, int kOwn, bool kHasFewChunks>
struct RadixChunk {
  static constexpr int kDigitBits = 8, kDigits = 1 << kDigitBits;
  static constexpr int kThreads = kDigits, kWarps = kThreads / 32, kLength = kOwn * kThreads;

  i64 row, own_count;  // where the count of the thread's digit lies
  u32 chunks, chunk, begin, length, shift;

  INLINE RadixChunk(i64 row_length, u32 chunks, u32 shift)
      : chunks(chunks), chunk(blockIdx.x % chunks), shift(shift) {
    row = blockIdx.x / chunks;
    own_count = kHasFewChunks ? (i64)blockIdx.x * kDigits + threadIdx.x
                              : (row * kDigits + threadIdx.x) * chunks + chunk;
    begin = chunk * kLength;
    length = min(row_length - begin, (i64)kLength);
  }

  INLINE u32 digit_of(Entry entry) const { return entry.key >> shift & (kDigits - 1); }

  // Each warp takes a stretch of the chunk.
  static INLINE u32 place_of(int i) { return (warp_id() * kOwn + i) * 32 + lane_id(); }

  template <class Read>
  INLINE void read_own(Entry (&own)[kOwn], Read read) const {
    LANES(kOwn) own[l] = read(row, begin + min(place_of(l), length - 1));
  }

  template <class Read>
  INLINE void count(Read read, u32* counts) const {
    __shared__ u32 tallies[kDigits];
    Entry own[kOwn];
    read_own(own, read);
    tallies[threadIdx.x] = 0;
    __syncthreads();
    LANES(kOwn) if (place_of(l) < length) atomicAdd(&tallies[digit_of(own[l])], 1u);
    __syncthreads();
    counts[own_count] = tallies[threadIdx.x];
  }

  static INLINE u32 lanes_with(u32 digit, bool is_live) {
    u32 peers = __ballot_sync(kAllLanes, is_live);
    UNROLL for (int bit = 0; bit < kDigitBits; ++bit) {
      const u32 ones = __ballot_sync(kAllLanes, digit >> bit & 1);
      peers &= digit >> bit & 1 ? ones : ~ones;
    }
    return peers;
  }

  // Of the chunk's first entry with the thread's digit.
  INLINE u32 destination_of_digit(const u32* counts) const {
    if constexpr (!kHasFewChunks) return threadIdx.x == 0 && begin == 0 ? 0 : counts[own_count - 1];
    constexpr u32 kInFlight = 16;
    counts += own_count - chunk * kDigits;
    u32 total = 0, earlier = 0;
    for (u32 first = 0; first < chunks; first += kInFlight) {
      u32 loaded[kInFlight];
      LANES(kInFlight) loaded[l] = first + l < chunks ? counts[(first + l) * kDigits] : 0;
      LANES(kInFlight) total += loaded[l];
      LANES(kInFlight) earlier += first + l < chunk ? loaded[l] : 0;
    }
    return sum_of_earlier_threads<kThreads>(total) + earlier;
  }

  // The chunk is first sorted in shared memory, so that the entries of a digit leave together.
  template <class Read, class Write>
  INLINE void move(Read read, const u32* counts, Write write) const {
    __shared__ u32 places[kWarps][kDigits], distances[kDigits];
    __shared__ Entry sorted[kLength];
    Entry own[kOwn];
    read_own(own, read);
    const u32 destination = destination_of_digit(counts);

    u32* const tallies = places[warp_id()];
    u32 ranks[kOwn];  // among the warp's entries with that digit
    LANES(kDigits / 32) tallies[32 * l + lane_id()] = 0;
    LANES(kOwn) {
      const u32 digit = digit_of(own[l]), peers = lanes_with(digit, place_of(l) < length);
      __syncwarp();
      ranks[l] = tallies[digit] + __popc(peers & earlier_lanes());
      __syncwarp();
      if (peers >> lane_id() == 1) tallies[digit] = ranks[l] + 1;
    }
    __syncthreads();

    u32 earlier[kWarps], total = 0;
    LANES(kWarps) {
      earlier[l] = total;
      total += places[l][threadIdx.x];
    }
    const u32 first = sum_of_earlier_threads<kThreads>(total);
    LANES(kWarps) places[l][threadIdx.x] = first + earlier[l];
    distances[threadIdx.x] = destination - first;
    __syncthreads();

    LANES(kOwn) if (place_of(l) < length) sorted[tallies[digit_of(own[l])] + ranks[l]] = own[l];
    __syncthreads();
#pragma unroll 4
    for (u32 place = threadIdx.x; place < length; place += kThreads)
      write(row, place + distances[digit_of(sorted[place])], sorted[place]);
  }
};
