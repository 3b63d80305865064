// A scatter of some thousands of updates, in one kernel and in their order. The operand is cut into strips of
// a warp's width, which are dealt out to the blocks in turn. A block lists the updates that touch its strips,
// and each warp looks through that list as it copies.
//
// `Scatter` has a Format, kBlocks, kThreads, kLanes, kLanesShareRow, kOwnIndices and join().
#pragma once

#include "async_copy.cuh"
#include "formats.cuh"
#include "warp.cuh"

struct __align__(8) ListedUpdate {
  u32 target;  // the first element of its row
  u32 source;  // among the updates
};

template <class Scatter>
struct ScatterList {
  typedef typename Scatter::Format Format;
  typedef typename Format::Stored T;
  static constexpr u32 kThreads = Scatter::kThreads, kLanes = Scatter::kLanes, kStrip = 32 * kLanes,
                       kBlocks = Scatter::kBlocks;
  typedef Vec<T, kLanes> Run;

  // Sizes are below this, so that nothing is within reach of it.
  static constexpr u32 kNowhere = 1u << 31;

  u32 size, columns;
  u32 length = 0;

  static INLINE ListedUpdate* list() { return (ListedUpdate*)dynamic_shared(); }

  INLINE bool touches_block(u32 target) const {
    const u32 first = target / kStrip, last = (target + columns - 1) / kStrip;
    return (blockIdx.x + kBlocks - first % kBlocks) % kBlocks <= last - first;
  }

  // Each warp takes a stretch of the updates, so that their order is kept.
  INLINE void find_updates(const i64* indices, i64 wrap, u32 count, u32 rows) {
    constexpr u32 kOwn = Scatter::kOwnIndices;
    for (u32 round = 0; round < count; round += kOwn * kThreads) {
      const u32 first = round + warp_id() * kOwn * 32 + lane_id();
      u64 own[kOwn];
      LANES(kOwn) own[l] = indices[min(first + 32 * l, count - 1)];
      LANES(kOwn) own[l] = first + 32 * l < count ? wrapped(own[l], wrap) : -1;
      u32 listed[kOwn], in_warp = 0;
      LANES(kOwn) {
        listed[l] = __ballot_sync(kAllLanes, own[l] < rows && touches_block((u32)own[l] * columns));
        in_warp += __popc(listed[l]);
      }
      __shared__ u32 in_warps[kThreads / 32];
      if (lane_id() == 0) in_warps[warp_id()] = in_warp;
      __syncthreads();
      const u32 other = lane_id() < kThreads / 32 ? in_warps[lane_id()] : 0;
      u32 place = length + sum_of_lanes<32>(lane_id() < warp_id() ? other : 0);
      length += sum_of_lanes<32>(other);
      LANES(kOwn) {
        if (listed[l] >> lane_id() & 1)
          list()[place + __popc(listed[l] & earlier_lanes())] = {(u32)own[l] * columns,
                                                                 (first + 32 * l) * columns};
        place += __popc(listed[l]);
      }
      __syncthreads();
    }
  }

  INLINE bool is_within_row(u32 column, u32 lane) const {
    return column + (Scatter::kLanesShareRow ? 0 : lane) < columns;
  }

  INLINE Run updated(Run original, u32 element, const T* updates) const {
    constexpr u32 kInFlight = 4;
    const u32 strip = element / kStrip * kStrip;
    auto total = widen<Format>(original);
    u32 changed_lanes = 0;
    for (u32 first = 0; first < length; first += 32) {
      const u32 target = first + lane_id() < length ? list()[first + lane_id()].target : kNowhere;
      for (u32 hits = __ballot_sync(kAllLanes, target < strip + kStrip && target + columns > strip); hits;) {
        Run next[kInFlight];
        u32 column[kInFlight];
        UNROLL for (u32 i = 0; i < kInFlight; ++i, hits &= hits - 1) {
          const ListedUpdate update =
              hits ? list()[first + __ffs(hits) - 1] : ListedUpdate{element + kNowhere};
          column[i] = element - update.target;
          if constexpr (Scatter::kLanesShareRow) {
            if (column[i] < columns) next[i] = load<kLanes>(updates + (update.source + column[i]));
          } else {
            LANES(kLanes) if (column[i] + l < columns) next[i][l] = updates[update.source + column[i] + l];
          }
        }
        UNROLL for (u32 i = 0; i < kInFlight; ++i) LANES(kLanes) {
          if (!is_within_row(column[i], l)) continue;
          total[l] = Scatter::join(total[l], Format::widen(next[i][l]));
          changed_lanes |= 1 << l;
        }
      }
    }
    LANES(kLanes) if (changed_lanes >> l & 1) original[l] = Format::narrow(total[l]);
    return original;
  }

  INLINE Run read(const T* rows, u32 element) const {
    if (element + kLanes <= size) return load<kLanes>(rows + element);
    Run last{};
    if (!Scatter::kLanesShareRow) LANES(kLanes) if (element + l < size) last[l] = rows[element + l];
    return last;
  }

  INLINE void write(T* results, u32 element, Run run) const {
    if (element + kLanes <= size) return store(results + element, run);
    if (!Scatter::kLanesShareRow) LANES(kLanes) if (element + l < size) results[element + l] = run[l];
  }

  INLINE void run(const T* rows, const i64* indices, i64 wrap, const T* updates, u32 count, T* results) {
    constexpr u32 kStep = kBlocks * kThreads * kLanes;
    u32 element = (warp_id() * kBlocks + blockIdx.x) * kStrip + lane_id() * kLanes;
    Run coming = read(rows, element);
    find_updates(indices, wrap, count, size / columns);
    for (; element / kStrip * kStrip < size; element += kStep) {
      const Run present = coming;
      coming = read(rows, element + kStep);
      write(results, element, updated(present, element, updates));
    }
  }
};
