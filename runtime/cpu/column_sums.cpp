#include "runtime/cpu/column_sums.h"

#include <immintrin.h>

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

[[gnu::target("avx512f"), gnu::flatten]] void add_with_avx512(const RunningColumns& columns, int64_t begin,
                                                              int64_t end) {
  add_bands<8>(columns, begin, end);
}

[[gnu::target("avx2"), gnu::flatten]] void add_with_avx2(const RunningColumns& columns, int64_t begin,
                                                         int64_t end) {
  add_bands<4>(columns, begin, end);
}

}  // namespace

void add_rows(const RunningColumns& columns, int64_t begin, int64_t end, codegen::cpu::Isa isa) {
  using codegen::cpu::Feature;
  if (isa.has(Feature::Avx512)) return add_with_avx512(columns, begin, end);
  if (isa.has(Feature::Avx2)) return add_with_avx2(columns, begin, end);
  add_bands<2>(columns, begin, end);
}

}  // namespace graphrun::cpu
