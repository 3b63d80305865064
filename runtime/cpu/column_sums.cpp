#include "runtime/cpu/column_sums.h"

#include <immintrin.h>

#include <algorithm>
#include <cstring>

#include "runtime/cpu/lanes.h"

namespace graphrun::cpu {
namespace {

/// The totals of few columns would wait for their own stores, and those of many leave the first-level cache.
/// Both are visited for several rows at once. Between those, the extra streams cost more than that saves.
constexpr int64_t kMostNarrowColumns = 32;
constexpr int64_t kMostCachedColumns = 2048;
constexpr int kRowsAtOnce = 4;

/// Rows that are multiples of this apart fall in the same sets of the cache.
constexpr int64_t kAliasingStride = 1024;

constexpr int64_t kElementsAhead = 1024;
constexpr int64_t kLargestFetchedPlane = 4096;

// GCC would convert the halves of a wide vector apart.
[[gnu::target("avx512f")]] void load_wide(const float* from, Lanes<double, 8>& to) {
  to = _mm512_cvtps_pd(_mm256_loadu_ps(from));
}
[[gnu::target("avx")]] void load_wide(const float* from, Lanes<double, 4>& to) {
  to = _mm256_cvtps_pd(_mm_loadu_ps(from));
}
void load_wide(const float* from, Lanes<double, 2>& to) { to = Lanes<double, 2>{from[0], from[1]}; }
void load_wide(const float* from, Lanes<double, 1>& to) { to[0] = from[0]; }

template <int kRows, int kLanes>
void add_tile(const float* in, float* out, int64_t stride, double* totals) {
  Lanes<double, kLanes> total;
  Lanes<double, kLanes> values[kRows];
  std::memcpy(&total, totals, sizeof total);
#pragma GCC unroll 4
  for (int row = 0; row < kRows; ++row) load_wide(in + row * stride, values[row]);
#pragma GCC unroll 4
  for (int row = 0; row < kRows; ++row) {
    total += values[row];
    const auto rounded = __builtin_convertvector(total, Lanes<float, kLanes>);
    std::memcpy(out + row * stride, &rounded, sizeof rounded);
  }
  std::memcpy(totals, &total, sizeof total);
}

template <int kRows, int kLanes>
void add_band(const RunningColumns& columns, int64_t row, int64_t column = 0) {
  const auto [in, out, stride, count, totals] = columns;
  for (; column + kLanes <= count; column += kLanes)
    add_tile<kRows, kLanes>(in + row * stride + column, out + row * stride + column, stride, totals + column);
  if constexpr (kLanes > 1) add_band<kRows, kLanes / 2>(columns, row, column);
}

template <int kLanes>
void add_bands(RunningColumns columns, int64_t row, int64_t end) {
  if (columns.count <= kMostNarrowColumns ||
      (columns.count > kMostCachedColumns && columns.stride % kAliasingStride != 0)) {
    for (; row + kRowsAtOnce <= end; row += kRowsAtOnce) add_band<kRowsAtOnce, kLanes>(columns, row);
  }
  for (; row < end; ++row) add_band<1, kLanes>(columns, row);
}

template <int kLanes>
void add_down_plane(const float* in, float* out, ShortColumns columns, int64_t column = 0) {
  const int64_t size = columns.rows * columns.stride;
  // The next planes, or the same rows further on.
  const int64_t ahead = size <= kLargestFetchedPlane ? std::max(size, kElementsAhead) : kElementsAhead / 4;
  for (; column + kLanes <= columns.count; column += kLanes) {
    Lanes<double, kLanes> total = -Lanes<double, kLanes>{};  // which keeps a leading -0
    for (int64_t i = column; i < size; i += columns.stride) {
      if constexpr (kLanes > 2) {
        __builtin_prefetch(in + i + ahead);
        __builtin_prefetch(out + i + ahead);
      }
      Lanes<double, kLanes> values;
      load_wide(in + i, values);
      const auto rounded = __builtin_convertvector(total += values, Lanes<float, kLanes>);
      std::memcpy(out + i, &rounded, sizeof rounded);
    }
  }
  if constexpr (kLanes > 2) {
    add_down_plane<kLanes / 2>(in, out, columns, column);
  } else if (column < columns.count) {
    double total = -0.0;  // GCC would keep a vector of one in memory
    for (int64_t i = column; i < size; i += columns.stride) out[i] = static_cast<float>(total += in[i]);
  }
}

[[gnu::target("avx512f"), gnu::flatten]] void with_avx512(const auto& work) { work.template operator()<8>(); }
[[gnu::target("avx2"), gnu::flatten]] void with_avx2(const auto& work) { work.template operator()<4>(); }

/// `work` takes the doubles of a vector as a template argument.
void with_widest_vectors(codegen::cpu::Isa isa, const auto& work) {
  using codegen::cpu::Feature;
  if (isa.has(Feature::Avx512)) return with_avx512(work);
  if (isa.has(Feature::Avx2)) return with_avx2(work);
  work.template operator()<2>();
}

}  // namespace

void add_rows(const RunningColumns& columns, int64_t begin, int64_t end, codegen::cpu::Isa isa) {
  with_widest_vectors(isa, [=]<int kLanes>() { add_bands<kLanes>(columns, begin, end); });
}

void add_all_rows(const float* in, float* out, const ShortColumns& columns, codegen::cpu::Isa isa) {
  with_widest_vectors(isa, [=]<int kLanes>() {
    const int64_t size = columns.rows * columns.stride;
    for (int64_t start = 0; start < columns.planes * size; start += size)
      add_down_plane<kLanes>(in + start, out + start, columns);
  });
}

}  // namespace graphrun::cpu
