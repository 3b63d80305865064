// Scatter-add of floats, with the same bits every time and without a sort. Integers may be added in
// any order, so each row's updates are summed in fixed point, scaled by the largest of them. One kernel
// groups each tile of the updates by bins of rows. In another, a block takes a bin from all the tiles, and
// sums it in shared memory. If the updates are few, it looks through them all instead. A row here has kWidth
// elements: see scatter_row_sums.cuh. If the operand has too few such rows for the blocks, each of their
// kColumns elements is a row instead, and each element of an update is an update.
//
// codegen/cuda/scatter_sums.cpp writes `Bins`.
#pragma once

#include "async_copy.cuh"
#include "formats.cuh"
#include "warp.cuh"

// The upper half of an f32, which is all that finding the scales reads. The lower halves lie apart.
// Of a whole row, it is the update's place in its tile.
struct __align__(4) BinnedUpdate {
  u16 row;  // within its bin
  u16 upper;
};

// Runs of rows are dealt out to the bins in turn, so that a busy range of rows is not left to one block.
template <class Bins>
struct RowPlace {
  static constexpr u32 kRun = Bins::kRun, kBins = Bins::kBins;
  static INLINE u32 bin(u32 row) { return row / kRun % kBins; }
  static INLINE u32 within_bin(u32 row) { return row / kRun / kBins * kRun + row % kRun; }
  static INLINE u32 row(u32 bin, u32 within) { return (within / kRun * kBins + bin) * kRun + within % kRun; }
};

// Beyond all rows if its index is out of range.
template <class Bins>
INLINE u32 row_of_update(const i64* indices, u32 update, u32 count, u32 rows) {
  constexpr u32 kColumns = Bins::kColumns;
  const u64 index = wrapped(indices[min(update, count - 1) / kColumns], Bins::kWraps ? rows / kColumns : 0);
  return (update < count) & (index < rows / kColumns) ? (u32)index * kColumns + update % kColumns : ~0u;
}

// Sorted indices come in runs. The first lane of each takes its sum, in an order that the places alone
// decide, and the others drop out. A sum that overflows is left to the fixed point.
INLINE void join_runs(u32& row, u32& bits) {
  const u32 follows = __ballot_sync(kAllLanes, __shfl_up_sync(kAllLanes, row, 1) == row) & ~1u;
  if (__popc(follows) < 8) return;
  const u32 followers = __ffs(~(follows >> 1 >> lane_id())) - 1;
  f32 sum = __uint_as_float(bits);
  UNROLL for (u32 gap = 1; gap < 32; gap *= 2) {
    const f32 later = __shfl_down_sync(kAllLanes, sum, gap);
    if (gap <= followers) sum += later;
  }
  if (__ballot_sync(kAllLanes, !(fabsf(sum) < __uint_as_float(0x7f800000))) != 0) return;
  bits = __float_as_uint(sum);
  if (follows >> lane_id() & 1) row = ~0u;
}

// Leaves where each bin starts within the block's tile, as [bin][tile], and where the last one ends. Indices
// out of range are dropped.
template <class Bins>
INLINE void group_by_bin(const i64* indices, const typename Bins::Format::Stored* updates, u32 count,
                         u32 rows, BinnedUpdate* grouped, u16* lowers, u16* starts) {
  constexpr u32 kThreads = Bins::kThreads, kOwn = Bins::kTile / kThreads,
                kOwnBins = Bins::kBins / kThreads + 1;
  __shared__ u32 tallies[kOwnBins * kThreads];
  BinnedUpdate* const tile = (BinnedUpdate*)dynamic_shared();
  u16* const tile_lowers = (u16*)(tile + Bins::kTile);
  const u32 first = blockIdx.x * Bins::kTile, length = min(count - first, Bins::kTile);
  u32 own_rows[kOwn], own_bits[kOwn], bins[kOwn];
  LANES(kOwn) {
    const u32 place = l * kThreads + threadIdx.x;
    const u32 row = row_of_update<Bins>(indices, first + place, count, rows);
    own_bits[l] = Bins::kWidth > 1 ? place << 16
                  : place < length ? __float_as_uint(Bins::Format::widen(updates[first + place]))
                                   : 0;
    own_rows[l] = row;
  }
  LANES(kOwnBins) tallies[l * kThreads + threadIdx.x] = 0;
  if (Bins::kWidth == 1 && Bins::kColumns == 1) LANES(kOwn) join_runs(own_rows[l], own_bits[l]);
  __syncthreads();
  u32 ranks[kOwn];
  LANES(kOwn) {
    bins[l] = RowPlace<Bins>::bin(own_rows[l]);
    if (own_rows[l] < rows) ranks[l] = atomicAdd(&tallies[bins[l]], 1u);
  }
  __syncthreads();

  const u32 first_bin = threadIdx.x * kOwnBins;
  u32 earlier[kOwnBins], total = 0;
  LANES(kOwnBins) {
    earlier[l] = total;
    total += tallies[first_bin + l];
  }
  const u32 start = sum_of_earlier_threads<kThreads>(total);
  LANES(kOwnBins) {
    tallies[first_bin + l] = start + earlier[l];
    if (first_bin + l <= Bins::kBins)
      starts[(i64)(first_bin + l) * gridDim.x + blockIdx.x] = start + earlier[l];
  }
  __syncthreads();
  LANES(kOwn) {
    if (own_rows[l] >= rows) continue;
    const u32 place = tallies[bins[l]] + ranks[l];
    tile[place] = {(u16)RowPlace<Bins>::within_bin(own_rows[l]), (u16)(own_bits[l] >> 16)};
    if (Bins::kWidth == 1) tile_lowers[place] = own_bits[l];
  }
  __syncthreads();
  LANES(kOwn / 4) {
    const u32 place = 4 * (l * kThreads + threadIdx.x);
    if (place >= tallies[Bins::kBins]) break;
    store(grouped + first + place, load<4>(tile + place));
    if (Bins::kWidth == 1) store(lowers + first + place, load<4>(tile_lowers + place));
  }
}

// The two sources of a bin's updates. Each visits them all twice, with a barrier between, and gives the row
// within the bin and the bits of an f32.
template <class Bins>
struct AllUpdates {
  const i64* indices;
  const typename Bins::Format::Stored* updates;
  u32 count, rows;

  template <class First, class Second>
  INLINE void visit_twice(First first_visit, Second second_visit) const {
    constexpr u32 kOwn = Bins::kTile / Bins::kThreads;
    u32 own_rows[kOwn], own_bits[kOwn];
    LANES(kOwn) own_rows[l] = row_of_update<Bins>(indices, l * Bins::kThreads + threadIdx.x, count, rows);
    const auto is_in_bin = [&](u32 l) {
      return own_rows[l] < rows && RowPlace<Bins>::bin(own_rows[l]) == blockIdx.x;
    };
    LANES(kOwn)
    own_bits[l] =
        __float_as_uint(Bins::Format::widen(updates[min(l * Bins::kThreads + threadIdx.x, count - 1)]));
    __syncthreads();
    LANES(kOwn) if (is_in_bin(l)) first_visit(RowPlace<Bins>::within_bin(own_rows[l]), own_bits[l]);
    __syncthreads();
    LANES(kOwn) if (is_in_bin(l)) second_visit(RowPlace<Bins>::within_bin(own_rows[l]), own_bits[l]);
  }
};

// Where the block's updates lie in up to kThreads tiles. Their places run on from one tile to the next.
template <class Bins>
struct BinStretches {
  static constexpr u32 kThreads = Bins::kThreads;

  static INLINE u32* ends() {
    __shared__ u32 ends_and_offsets[2 * kThreads];
    return ends_and_offsets;
  }
  static INLINE u32* offsets() { return ends() + kThreads; }

  INLINE BinStretches(const u16* starts, u32 first_tile, u32 tiles) {
    const u32 tile = first_tile + threadIdx.x;
    const u16* const start = starts + (i64)blockIdx.x * tiles + tile;
    const u32 begin = tile < tiles ? start[0] : 0, length = tile < tiles ? start[tiles] - begin : 0;
    const u32 earlier = sum_of_earlier_threads<kThreads>(length);
    ends()[threadIdx.x] = earlier + length;
    offsets()[threadIdx.x] = tile * Bins::kTile + begin - earlier;
    __syncthreads();
  }

  INLINE u32 total() const { return ends()[kThreads - 1]; }
  INLINE u32 source(u32 stretch, u32 place) const { return offsets()[stretch] + place; }

  INLINE u32 find(u32 place) const {
    u32 at = 0;
    UNROLL for (u32 step = kThreads / 2; step > 0; step /= 2) at += ends()[at + step - 1] <= place ? step : 0;
    return at;
  }
};

template <class Bins>
struct GroupedUpdates {
  static constexpr u32 kThreads = Bins::kThreads, kInFlight = 8;

  const BinnedUpdate* grouped;
  const u16* lowers;
  const u16* starts;
  u32 tiles;

  // The thread's latest batch. If that was the only one of any thread, the second visit reads nothing.
  BinnedUpdate own[kInFlight];
  u32 own_lowers[kInFlight];
  u32 own_count = 0;
  bool holds_all = false;

  template <class Visit>
  INLINE void visit_own(Visit visit) const {
    LANES(kInFlight) if (l < own_count) visit(own[l].row, (u32)own[l].upper << 16 | own_lowers[l]);
  }

  // Unless they are read, the lower halves count as 1, so that no update looks like none.
  // The warps share the bin's updates evenly, however those are spread over the tiles.
  template <class Visit>
  INLINE void read_and_visit(bool needs_lowers, Visit visit) {
    for (u32 first_tile = 0; first_tile < tiles; first_tile += kThreads) {
      const BinStretches<Bins> stretches(starts, first_tile, tiles);
      const u32 share = (stretches.total() + kThreads - 1) / kThreads * 32;
      const u32 end = min((warp_id() + 1) * share, stretches.total());
      holds_all = tiles <= kThreads && share <= 32 * kInFlight;
      u32 place = warp_id() * share + lane_id(), at = stretches.find(place);
      for (; place < end; place += 32 * kInFlight) {
        own_count = (end - place + 31) / 32;
        u32 sources[kInFlight];
        LANES(kInFlight) {
          const u32 next = l < own_count ? place + 32 * l : place;
          while (stretches.ends()[at] <= next) ++at;
          sources[l] = stretches.source(at, next);
        }
        LANES(kInFlight) if (l < own_count) own[l] = grouped[sources[l]];
        LANES(kInFlight)
        own_lowers[l] = l < own_count && (needs_lowers || holds_all) ? lowers[sources[l]] : 1;
        visit_own(visit);
      }
      __syncthreads();
    }
  }

  template <class First, class Second>
  INLINE void visit_twice(First first_visit, Second second_visit) {
    read_and_visit(false, first_visit);
    holds_all ? visit_own(second_visit) : read_and_visit(true, second_visit);
  }
};

template <class Bins>
struct BinSums {
  typedef typename Bins::Format Format;
  static constexpr u32 kThreads = Bins::kThreads, kWidth = Bins::kWidth;
  static constexpr u32 kRows = Bins::kRows * kWidth;  // from here on, each is one element
  static constexpr u32 kInfinity = 0x7f800000;

  // Of a row that gets an infinity or a NaN, the low word tells which.
  static constexpr u32 kUp = 1, kDown = 2;

  u32 spare_bits;  // below the last of the largest update; above its first there is room for all carries

  // Shared memory has no 64-bit addition.
  static INLINE u32* largest() { return (u32*)dynamic_shared(); }
  static INLINE u32* low_words() { return largest() + kRows; }
  static INLINE u32* high_words() { return low_words() + kRows; }
  static INLINE u32* end() { return high_words() + kRows; }

  static INLINE u32 magnitude(u32 bits) { return bits & 0x7fffffff; }
  static INLINE u32 exponent(u32 bits) { return max(magnitude(bits) >> 23, 1u); }

  static INLINE void add(u32 row, u64 amount) {
    if (amount == 0) return;
    const u32 low = amount, carry = atomicAdd(&low_words()[row], low) + low < low;
    atomicAdd(&high_words()[row], (u32)(amount >> 32) + carry);
  }

  // A thread gathers its successive updates of one row, so a row that gets most of them takes few atomics.
  template <class Updates>
  INLINE void sum_updates(Updates& updates) const {
    const auto find_largest = [](u32 row, u32 bits) {
      if (magnitude(bits) > largest()[row]) atomicMax(&largest()[row], magnitude(bits));
    };
    u32 last_row = 0;
    u64 gathered = 0;
    updates.visit_twice(find_largest, [&](u32 row, u32 bits) {
      const u32 top = largest()[row];
      if (top >= kInfinity) {
        if (magnitude(bits) >= kInfinity)
          atomicOr(&low_words()[row], magnitude(bits) > kInfinity ? kUp | kDown : bits >> 31 ? kDown : kUp);
        return;
      }
      if (row != last_row) {
        add(last_row, gathered);
        last_row = row;
        gathered = 0;
      }
      const u64 significand = magnitude(bits) - ((exponent(bits) - 1) << 23);
      const u64 steps = significand << spare_bits >> min(exponent(top) - exponent(bits), 63u);
      gathered += bits >> 31 ? 0 - steps : steps;
    });
    add(last_row, gathered);
  }

  INLINE f64 sum_of(u32 row) const {
    const u32 top = largest()[row], low = low_words()[row];
    if (top >= kInfinity) return __uint_as_float(low == kUp ? kInfinity : low == kDown ? 0xff800000 : ~0u);
    const f64 step = bit_cast<f64>((u64)(exponent(top) - spare_bits + (1023 - 127 - 23)) << 52);
    return (f64)(i64)((u64)high_words()[row] << 32 | low) * step;
  }

  template <class Updates>
  INLINE void run(Updates updates, const typename Format::Stored* rows, u32 row_count,
                  typename Format::Stored* results) const {
    constexpr u32 kOwnRows = (kRows + kThreads - 1) / kThreads, kEarlyRows = kOwnRows < 4 ? kOwnRows : 4;
    const auto row_of = [](u32 l) {
      const u32 within = l * kThreads + threadIdx.x;
      return RowPlace<Bins>::row(blockIdx.x, within / kWidth) * kWidth + within % kWidth;
    };
    for (u32 word = threadIdx.x; word < 3 * kRows; word += kThreads) largest()[word] = 0;
    wait_for_previous_kernel();
    typename Format::Stored own[kOwnRows];
    LANES(kEarlyRows) own[l] = rows[min(row_of(l), row_count - 1)];
    sum_updates(updates);
    LANES(kOwnRows) if (l >= kEarlyRows) own[l] = rows[min(row_of(l), row_count - 1)];
    __syncthreads();
    LANES(kOwnRows) {
      const u32 within = l * kThreads + threadIdx.x;
      if (within >= kRows || row_of(l) >= row_count) break;
      if (largest()[within] != 0) own[l] = Format::narrow((f32)(Format::widen(own[l]) + sum_of(within)));
      results[row_of(l)] = own[l];
    }
  }
};
