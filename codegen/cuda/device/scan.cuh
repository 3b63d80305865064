// An inclusive scan along lines, each cut into parts. One kernel takes the total of each part, and a second
// scans the parts from the totals before them. The order of operations is fixed, so the bits are too.
//
// `Scan` has a Format, identity() and join(), and kLanes: a part is scanned by that many threads of a warp.
// A thread loads kRun neighbouring elements at once.
#pragma once

#include "formats.cuh"
#include "warp.cuh"

// Lines so short that a thread holds kRun neighbouring ones whole.
template <class Scan, u32 kLength>
INLINE void scan_short_lines(const typename Scan::Format::Stored* values, u32 lines, u32 inner,
                             typename Scan::Format::Stored* results) {
  typedef typename Scan::Format Format;
  const u32 line = (blockIdx.x * blockDim.x + threadIdx.x) * Scan::kRun;
  if (line >= lines) return;
  const u32 start = line / inner * kLength * inner + line % inner;
  Vec<typename Format::Wide, Scan::kRun> steps[kLength];
  UNROLL for (u32 i = 0; i < kLength; ++i) steps[i] =
      widen<Format>(load<Scan::kRun>(values + (start + i * inner)));
  UNROLL for (u32 i = 0; i < kLength; ++i) {
    if (i > 0) LANES(Scan::kRun) steps[i][l] = Scan::join(steps[i - 1][l], steps[i][l]);
    store(results + (start + i * inner), narrow<Format>(steps[i]));
  }
}

template <class Scan>
struct ScanPart {
  typedef typename Scan::Format Format;
  typedef typename Format::Stored T;
  typedef typename Format::Wide Wide;
  static constexpr int kLanes = Scan::kLanes, kRun = Scan::kRun;
  static constexpr int kLoads = kRun > 4 ? 4 : 8;  // in flight for each thread
  typedef Vec<Wide, kRun> Run;

  i64 lines, inner, line, part, start, begin, end;

  // A line has `length` elements, `inner` apart. Neighbouring threads or warps take neighbouring lines.
  INLINE ScanPart(i64 lines, i64 length, i64 inner, i64 part_length) : lines(lines), inner(inner) {
    const i64 number = ((i64)blockIdx.x * blockDim.x + threadIdx.x) / kLanes;
    line = number % lines;
    part = number / lines;
    start = line / inner * length * inner + line % inner;
    begin = part * part_length;
    end = min(begin + part_length, length);
  }

  static INLINE int lane() { return threadIdx.x % kLanes; }

  static INLINE Wide join(Wide a, Wide b) { return Scan::join(a, b); }
  static INLINE i64 position(i64 first, int load) { return first + (load * kLanes + lane()) * kRun; }

  // Each run is scanned within itself.
  INLINE void read(const T* values, i64 first, Run (&runs)[kLoads]) const {
    UNROLL for (int r = 0; r < kLoads; ++r) {
      LANES(kRun) runs[r][l] = Scan::identity();
      const i64 i = position(first, r);
      if (i < end) runs[r] = widen<Format>(load<kRun>(values + start + i * inner));
    }
    UNROLL for (int i = 1; i < kRun; ++i) LANES(kLoads) runs[l][i] = join(runs[l][i - 1], runs[l][i]);
  }

  INLINE void save_total(const T* values, Wide* totals) const {
    if (begin >= end) return;
    Wide total = Scan::identity();
    for (i64 first = begin; first < end; first += kLoads * kLanes * kRun) {
      Run runs[kLoads];
      read(values, first, runs);
      LANES(kLoads) total = join(total, runs[l][kRun - 1]);
    }
    total = join_lanes<kLanes>(total, [](Wide a, Wide b) { return join(a, b); });
    if (lane() == 0) totals[part * lines + line] = total;
  }

  // Joins `carried` with the totals of the earlier lanes, and leaves it joined with those of all.
  static INLINE Wide before_own(Wide own, Wide& carried) {
    UNROLL for (int gap = 1; gap < kLanes; gap *= 2) {
      const Wide earlier = (Wide)__shfl_up_sync(kAllLanes, +own, gap);
      if (lane() >= gap) own = join(earlier, own);
    }
    Wide before = carried;
    own = join(carried, own);
    if constexpr (kLanes > 1) {
      const Wide previous = (Wide)__shfl_up_sync(kAllLanes, +own, 1);
      if (lane() > 0) before = previous;
      own = (Wide)__shfl_sync(kAllLanes, +own, kLanes - 1, kLanes);
    }
    carried = own;
    return before;
  }

  INLINE void scan(const T* values, const Wide* totals, T* results) const {
    if (begin >= end) return;
    Wide carried = Scan::identity();
#pragma unroll 16
    for (i64 earlier = lane(); earlier < part; earlier += kLanes)
      carried = join(carried, totals[earlier * lines + line]);
    carried = join_lanes<kLanes>(carried, [](Wide a, Wide b) { return join(a, b); });
    for (i64 first = begin; first < end; first += kLoads * kLanes * kRun) {
      Run runs[kLoads];
      read(values, first, runs);
      UNROLL for (int r = 0; r < kLoads; ++r) {
        if (kLanes > 1 && kRun == 1 && first + r * kLanes >= end) break;
        const Wide before = before_own(runs[r][kRun - 1], carried);
        LANES(kRun) runs[r][l] = join(before, runs[r][l]);
        const i64 i = position(first, r);
        if (i < end) store(results + start + i * inner, narrow<Format>(runs[r]));
      }
    }
  }
};
