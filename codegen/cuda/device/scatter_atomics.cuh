// Scatters whose result does not depend on the order of the updates, so that atomics give the same bits every
// time: the largest or the least, and sums of integers. One kernel copies the operand, and another applies
// the updates to it.
#pragma once

// Each has a type `Word` of the elements' bits, prepared() for the operand's, and apply().
template <class T>
struct IntegerSum {
  typedef T Word;  // unsigned
  static INLINE T prepared(T x) { return x; }
  static INLINE void apply(T* place, T update) { atomicAdd(place, update); }
};

// Most updates of a busy row change nothing, which a plain read tells however stale it is.
template <class T, bool kLargest>
struct IntegerExtreme {
  typedef T Word;
  static INLINE T prepared(T x) { return x; }
  static INLINE void apply(T* place, T update) {
    if (kLargest ? update > *place : update < *place)
      kLargest ? atomicMax(place, update) : atomicMin(place, update);
  }
};

// Floats are in the order of their bits, reversed where they are negative. A NaN gets the bits that win.
template <class T, T kInfinity, bool kLargest>
struct FloatExtreme {
  typedef T Word;  // unsigned
  static constexpr T kSign = (T)1 << (8 * sizeof(T) - 1), kMagnitude = kSign - 1;

  static INLINE T prepared(T x) { return (x & kMagnitude) <= kInfinity ? x : kLargest ? kMagnitude : (T)-1; }
  static INLINE T order_of(T x) { return x & kSign ? (T)~x : x | kSign; }
  static INLINE bool beats(T a, T b) {
    return kLargest ? order_of(a) > order_of(b) : order_of(a) < order_of(b);
  }

  static INLINE void apply(T* place, T update) {
    update = prepared(update);
    if constexpr (sizeof(T) == 2) {
      for (T seen = *place, expected = ~seen; seen != expected && beats(update, seen);)
        seen = atomicCAS(place, expected = seen, update);
    } else if (beats(update, *place)) {
      if (update & kSign) {
        kLargest ? atomicMin(place, update) : atomicMax(place, update);
      } else {
        kLargest ? atomicMax((i32*)place, (i32)update) : atomicMin((i32*)place, (i32)update);
      }
    }
  }
};

template <class Join, int kLanes>
INLINE void copy_prepared(const typename Join::Word* rows, u64 size, typename Join::Word* results) {
  const u64 first = ((u64)blockIdx.x * blockDim.x + threadIdx.x) * kLanes;
  if (first + kLanes > size) {
    for (u64 i = first; i < size; ++i) results[i] = Join::prepared(rows[i]);
    return;
  }
  auto run = load<kLanes>(rows + first);
  LANES(kLanes) run[l] = Join::prepared(run[l]);
  store(results + first, run);
}

// A thread takes one element of an update.
template <class Join, u32 kColumns>
INLINE void apply_atomically(const i64* indices, i64 wrap, const typename Join::Word* updates, u64 count,
                             u64 row_count, typename Join::Word* results) {
  const u64 element = (u64)blockIdx.x * blockDim.x + threadIdx.x;
  if (element >= count) return;
  const typename Join::Word update = updates[element];
  const u64 row = wrapped(indices[element / kColumns], wrap);
  if (row < row_count) Join::apply(results + row * kColumns + element % kColumns, update);
}
