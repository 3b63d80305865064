// A thread of a product of few rows multiplies two columns: one from a run of kDistance columns, and its
// partner from the next run. An epilogue may combine their results.
#pragma once

template <u32 kDistance>
INLINE u32 column_of_pair(u32 pair, u32 member) {
  return (pair / kDistance * 2 + member) * kDistance + pair % kDistance;
}
