// Scatter without atomics, so that it gives the same bits every time. A thread takes kLanes columns.
//
// `Scatter` has a Format, kLanes, kReplaces and join().
#pragma once

#include "formats.cuh"
#include "sort.cuh"

template <class Scatter>
struct ScatterColumns {
  typedef typename Scatter::Format Format;
  typedef typename Format::Stored T;
  static constexpr int kLanes = Scatter::kLanes;
  typedef Vec<typename Format::Wide, kLanes> Values;

  // Where this many sorted updates, from a multiple of it on, all go to one row, they are joined beforehand.
  // So a row that gets most of the updates does not leave them all to one thread.
  static constexpr u32 kPiece = Scatter::kPiece;

  i64 columns, column;
  i64 item;  // a row, a piece or a place among the sorted updates

  INLINE explicit ScatterColumns(i64 columns) : columns(columns) {
    const i64 element = ((i64)blockIdx.x * blockDim.x + threadIdx.x) * kLanes;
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

  INLINE void join_updates(Values& total, const SortEntry<u32>* sorted, const T* updates, u32 begin,
                           u32 end) const {
#pragma unroll 8
    for (u32 place = begin; place < end; ++place) join(total, read(updates, sorted[place].index));
  }

  INLINE void join_piece(const SortEntry<u32>* sorted, const T* updates,
                         typename Format::Wide* pieces) const {
    const u32 begin = item * kPiece;
    if (sorted[begin].key != sorted[begin + kPiece - 1].key) return;
    Values total = read(updates, sorted[begin].index);
    join_updates(total, sorted, updates, begin + 1, begin + kPiece);
    store(pieces + item * columns + column, total);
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

  // The first place whose update goes to this row or a later one.
  static INLINE u32 start_of_row(const SortEntry<u32>* sorted, u32 row, u32 count) {
    u32 place = 0;
    for (u32 step = 1u << (31 - __clz(count)); step > 0; step /= 2)
      place += place + step <= count && sorted[place + step - 1].key < row ? step : 0;
    return place;
  }

  // For fewer updates than rows: the thread at a row's first update applies them all, to a copy that is there
  // already. Those out of range have the key `row_count`.
  INLINE void apply_by_update(const T* rows, i64 row_count, const SortEntry<u32>* sorted, const T* updates,
                              u32 count, const typename Format::Wide* pieces, T* results) const {
    const u32 begin = item, row = sorted[begin].key;
    if (row == row_count || (begin > 0 && sorted[begin - 1].key == row)) return;
    apply(rows, row, sorted, begin, end_of_row(sorted, begin, count), updates, pieces, results);
  }

  // For more: each row finds its own.
  INLINE void apply_by_row(const T* rows, i64 /*row_count*/, const SortEntry<u32>* sorted, const T* updates,
                           u32 count, const typename Format::Wide* pieces, T* results) const {
    const u32 begin = start_of_row(sorted, item, count);
    if (begin < count && sorted[begin].key == item)
      return apply(rows, item, sorted, begin, end_of_row(sorted, begin, count), updates, pieces, results);
    store(results + item * columns + column, load<kLanes>(rows + item * columns + column));
  }

  INLINE void apply(const T* rows, u32 row, const SortEntry<u32>* sorted, u32 begin, u32 end,
                    const T* updates, const typename Format::Wide* pieces, T* results) const {
    Values total =
        read(Scatter::kReplaces ? updates : rows, Scatter::kReplaces ? sorted[end - 1].index : row);
    if constexpr (!Scatter::kReplaces) {
      const u32 first_piece = (begin + kPiece - 1) / kPiece, end_piece = max(end / kPiece, first_piece);
      join_updates(total, sorted, updates, begin, min(first_piece * kPiece, end));
#pragma unroll 8
      for (u32 piece = first_piece; piece < end_piece; ++piece)
        join(total, load<kLanes>(pieces + piece * columns + column));
      join_updates(total, sorted, updates, end_piece * kPiece, end);
    }
    store(results + row * columns + column, narrow<Format>(total));
  }
};
