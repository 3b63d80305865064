// Scatter without atomics, so that it gives the same bits every time. A team of one thread, or of a warp,
// takes kLanes columns.
//
// `Scatter` has a Format, kLanes, kTeam, kReplaces and join().
#pragma once

#include "formats.cuh"
#include "sort.cuh"

// For each row, the first place whose update goes to that row or a later one.
INLINE void find_row_starts(const SortEntry<u32>* sorted, u32 count, u32* starts, i64 rows) {
  const i64 row = (i64)blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= rows) return;
  u32 place = 0;
  for (u32 step = 1u << (31 - __clz(count)) / 2 * 2; step > 0; step /= 4) {
    u32 keys[3];
    LANES(3) keys[l] = sorted[min(place + (u64)(l + 1) * step, (u64)count) - 1].key;
    const u32 first = place;
    LANES(3) place += first + (u64)(l + 1) * step <= count && keys[l] < row ? step : 0;
  }
  starts[row] = place;
}

template <class Scatter>
struct ScatterColumns {
  typedef typename Scatter::Format Format;
  typedef typename Format::Stored T;
  static constexpr int kLanes = Scatter::kLanes, kTeam = Scatter::kTeam;
  typedef Vec<typename Format::Wide, kLanes> Values;

  // Where this many sorted updates, from a multiple of it on, all go to one row, they are joined beforehand.
  // So a row that gets most of the updates does not leave them all to one thread.
  static constexpr u32 kPiece = Scatter::kPiece;

  i64 columns, column;
  i64 item;  // a row, a piece or a place among the sorted updates

  INLINE explicit ScatterColumns(i64 columns) : columns(columns) {
    const i64 element = ((i64)blockIdx.x * blockDim.x + threadIdx.x) / kTeam * kLanes;
    item = element / columns;
    column = element % columns;
  }

  INLINE Values read(const T* matrix, i64 row) const {
    return widen<Format>(load<kLanes>(matrix + row * columns + column));
  }

  static INLINE void join(Values& total, Values next) {
    LANES(kLanes) total[l] = Scatter::join(total[l], next[l]);
  }

  // For few updates: each row looks at all their indices. With none, this is a copy.
  INLINE void search(const T* rows, const i64* indices, i64 wrap, const T* updates, i64 count,
                     T* results) const {
    const Vec<T, kLanes> original = load<kLanes>(rows + item * columns + column);
    Values total = widen<Format>(original);
    bool is_changed = false;
    for (i64 update = 0; update < count; ++update) {
      if (wrapped(indices[update], wrap) != item) continue;
      join(total, read(updates, update));
      is_changed = true;
    }
    store(results + item * columns + column, is_changed ? narrow<Format>(total) : original);
  }

  // The values from `begin` to `end`. A team's members take them in turn, and the first ends up with them
  // all.
  template <class ValueAt>
  static INLINE void join_range(Values& total, u32 begin, u32 end, ValueAt value_at) {
    constexpr u32 kInFlight = 4;
    if (begin >= end) return;
    const u32 member = threadIdx.x % kTeam;
    if (member > 0) total = value_at(min(begin + member - 1, end - 1));
    for (u32 first = begin + member + kTeam - 1; first < end; first += kInFlight * kTeam) {
      Values next[kInFlight];
      LANES(kInFlight) next[l] = value_at(min(first + l * kTeam, end - 1));
      LANES(kInFlight) if (first + l * kTeam < end) join(total, next[l]);
    }
    UNROLL for (u32 gap = kTeam / 2; gap > 0; gap /= 2) {
      Values other;
      LANES(kLanes) other[l] = __shfl_down_sync(kAllLanes, +total[l], gap);
      if (begin + member + gap <= end) join(total, other);
    }
  }

  INLINE void join_updates(Values& total, const SortEntry<u32>* sorted, const T* updates, u32 begin,
                           u32 end) const {
    join_range(total, begin, end, [&](u32 place) { return read(updates, sorted[place].index); });
  }

  static INLINE bool leads_team() { return threadIdx.x % kTeam == 0; }

  INLINE void join_piece(const SortEntry<u32>* sorted, const T* updates,
                         typename Format::Wide* pieces) const {
    const u32 begin = item * kPiece;
    if (sorted[begin].key != sorted[begin + kPiece - 1].key) return;
    Values total = read(updates, sorted[begin].index);
    join_updates(total, sorted, updates, begin + 1, begin + kPiece);
    if (leads_team()) store(pieces + item * columns + column, total);
  }

  // The end of the updates that go where that at `begin` does, by a galloping search.
  static INLINE u32 end_of_row(const SortEntry<u32>* sorted, u32 begin, u32 count) {
    const u32 row = sorted[begin].key;
    const auto is_same = [&](u32 place) { return place < count && sorted[place].key == row; };
    u32 last = begin, step = 1;
    for (; is_same(last + step); step *= 2) last += step;
    for (step /= 2; step > 0; step /= 2) last += is_same(last + step) ? step : 0;
    return last + 1;
  }

  // For fewer updates than rows: the thread at a row's first update applies them all, to a copy that is there
  // already. Those out of range have the key `row_count`.
  INLINE void apply_by_update(const T* rows, i64 row_count, const SortEntry<u32>* sorted, const T* updates,
                              u32 count, const typename Format::Wide* pieces, T* results) const {
    const u32 begin = item, row = sorted[begin].key;
    if (row == row_count || (begin > 0 && sorted[begin - 1].key == row)) return;
    apply(rows, row, sorted, begin, end_of_row(sorted, begin, count), updates, pieces, results);
  }

  // For more: each row takes its own.
  INLINE void apply_by_row(const T* rows, const u32* starts, const SortEntry<u32>* sorted, const T* updates,
                           const typename Format::Wide* pieces, T* results) const {
    const u32 begin = starts[item], end = starts[item + 1];
    if (begin < end) return apply(rows, item, sorted, begin, end, updates, pieces, results);
    if (leads_team()) store(results + item * columns + column, load<kLanes>(rows + item * columns + column));
  }

  INLINE void apply(const T* rows, u32 row, const SortEntry<u32>* sorted, u32 begin, u32 end,
                    const T* updates, const typename Format::Wide* pieces, T* results) const {
    Values total =
        read(Scatter::kReplaces ? updates : rows, Scatter::kReplaces ? sorted[end - 1].index : row);
    if constexpr (!Scatter::kReplaces) {
      const u32 first_piece = (begin + kPiece - 1) / kPiece, end_piece = max(end / kPiece, first_piece);
      join_updates(total, sorted, updates, begin, min(first_piece * kPiece, end));
      join_range(total, first_piece, end_piece,
                 [&](u32 piece) { return load<kLanes>(pieces + piece * columns + column); });
      join_updates(total, sorted, updates, end_piece * kPiece, end);
    }
    if (leads_team()) store(results + row * columns + column, narrow<Format>(total));
  }
};
