// Sources for scatter_sums.cuh whose updates are rows of kWidth elements. Only their numbers are grouped. A
// block lists those of its bin, and its threads then share their elements.
#pragma once

#include "scatter_sums.cuh"

struct ListedRow {
  u32 row;  // within its bin
  u32 number;
};

template <class Bins, class ListedAt, class Visit>
INLINE void visit_elements(const typename Bins::Format::Stored* updates, u32 length, ListedAt listed_at,
                           Visit visit) {
  constexpr u32 kWidth = Bins::kWidth, kInFlight = 4;
  for (u32 first = threadIdx.x; first < length * kWidth; first += kInFlight * Bins::kThreads) {
    u32 places[kInFlight];
    typename Bins::Format::Stored values[kInFlight];
    LANES(kInFlight) {
      const u32 element = min(first + l * Bins::kThreads, length * kWidth - 1);
      const ListedRow listed = listed_at(element / kWidth);
      places[l] = listed.row * kWidth + element % kWidth;
      values[l] = updates[listed.number * kWidth + element % kWidth];
    }
    LANES(kInFlight) {
      if (first + l * Bins::kThreads < length * kWidth)
        visit(places[l], __float_as_uint(Bins::Format::widen(values[l])));
    }
  }
}

// Of fewer than 2^16 updates. The list has room for them all.
template <class Bins>
struct AllRows {
  const i64* indices;
  const typename Bins::Format::Stored* updates;
  u32 count, rows;

  template <class First, class Second>
  INLINE void visit_twice(First first_visit, Second second_visit) const {
    constexpr u32 kOwn = Bins::kTile / Bins::kThreads;
    u32* const list = BinSums<Bins>::end();
    __shared__ u32 length;
    if (threadIdx.x == 0) length = 0;
    __syncthreads();
    for (u32 first = threadIdx.x; first < count; first += Bins::kTile) {
      u32 own[kOwn];
      LANES(kOwn) own[l] = row_of_update<Bins>(indices, first + l * Bins::kThreads, count, rows);
      LANES(kOwn) {
        if (own[l] < rows && RowPlace<Bins>::bin(own[l]) == blockIdx.x)
          list[atomicAdd(&length, 1u)] =
              RowPlace<Bins>::within_bin(own[l]) << 16 | (first + l * Bins::kThreads);
      }
    }
    const auto listed_at = [&](u32 place) { return ListedRow{list[place] >> 16, list[place] & 0xffff}; };
    __syncthreads();
    visit_elements<Bins>(updates, length, listed_at, first_visit);
    __syncthreads();
    visit_elements<Bins>(updates, length, listed_at, second_visit);
  }
};

// The list takes kListed at a time. If that is all of them, the second visit finds it as it was left.
template <class Bins>
struct GroupedRows {
  static constexpr u32 kThreads = Bins::kThreads, kListed = 4 * kThreads;

  const BinnedUpdate* grouped;
  const u16* starts;
  u32 tiles;
  const typename Bins::Format::Stored* updates;
  u32 total = 0;

  static INLINE ListedRow* list() { return (ListedRow*)BinSums<Bins>::end(); }
  static INLINE ListedRow listed_at(u32 place) { return list()[place]; }

  template <class Visit>
  INLINE void list_and_visit(Visit visit) {
    for (u32 first_tile = 0; first_tile < tiles; first_tile += kThreads) {
      const BinStretches<Bins> stretches(starts, first_tile, tiles);
      total = stretches.total();
      for (u32 first = 0; first < total; first += kListed) {
        const u32 length = min(total - first, kListed);
        for (u32 place = threadIdx.x; place < length; place += kThreads) {
          const u32 at = stretches.find(first + place);
          const BinnedUpdate update = grouped[stretches.source(at, first + place)];
          list()[place] = {update.row, (first_tile + at) * Bins::kTile + update.upper};
        }
        __syncthreads();
        visit_elements<Bins>(updates, length, listed_at, visit);
        __syncthreads();
      }
      __syncthreads();
    }
  }

  template <class First, class Second>
  INLINE void visit_twice(First first_visit, Second second_visit) {
    list_and_visit(first_visit);
    tiles <= kThreads&& total <= kListed ? visit_elements<Bins>(updates, total, listed_at, second_visit)
                                         : list_and_visit(second_visit);
  }
};
