// An inclusive scan along lines, each cut into parts. One kernel takes the total of each part, and a second
// scans the parts from the totals before them. The order of operations is fixed, so the bits are too.
//
// `Scan` has a Format, identity() and join(), and kLanes: a part is scanned by one thread, or by a warp.
#pragma once

#include "formats.cuh"
#include "warp.cuh"

template <class Scan>
struct ScanPart {
  typedef typename Scan::Format Format;
  typedef typename Format::Stored T;
  typedef typename Format::Wide Wide;
  static constexpr int kLanes = Scan::kLanes;
  static constexpr int kLoads = 8;  // in flight for each thread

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

  INLINE Vec<Wide, kLoads> read(const T* values, i64 first) const {
    Vec<Wide, kLoads> next;
    LANES(kLoads) {
      const i64 i = first + l * kLanes + lane();
      next[l] = i < end ? Format::widen(values[start + i * inner]) : Scan::identity();
    }
    return next;
  }

  INLINE void save_total(const T* values, Wide* totals) const {
    if (begin >= end) return;
    Wide total = Scan::identity();
    for (i64 first = begin; first < end; first += kLoads * kLanes) {
      const Vec<Wide, kLoads> next = read(values, first);
      LANES(kLoads) total = Scan::join(total, next[l]);
    }
    total = join_lanes<kLanes>(total, [](Wide a, Wide b) { return Scan::join(a, b); });
    if (lane() == 0) totals[part * lines + line] = total;
  }

  INLINE void scan(const T* values, const Wide* totals, T* results) const {
    if (begin >= end) return;
    Wide carried = Scan::identity();
#pragma unroll 8
    for (i64 earlier = lane(); earlier < part; earlier += kLanes)
      carried = Scan::join(carried, totals[earlier * lines + line]);
    carried = join_lanes<kLanes>(carried, [](Wide a, Wide b) { return Scan::join(a, b); });
    for (i64 first = begin; first < end; first += kLoads * kLanes) {
      Vec<Wide, kLoads> next = read(values, first);
      UNROLL for (int gap = 1; gap < kLanes; gap *= 2) {
        LANES(kLoads) {
          const Wide before = (Wide)__shfl_up_sync(kAllLanes, +next[l], gap);
          if (lane() >= gap) next[l] = Scan::join(before, next[l]);
        }
      }
      LANES(kLoads) {
        const i64 i = first + l * kLanes + lane();
        if (i < end) results[start + i * inner] = Format::narrow(Scan::join(carried, next[l]));
        carried = Scan::join(carried, kLanes == 1 ? next[l] : (Wide)__shfl_sync(kAllLanes, +next[l], 31));
      }
    }
  }
};
