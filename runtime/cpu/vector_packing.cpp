// Packing in the widest vectors, for the operands that change from run to run.
#include <immintrin.h>

#include <algorithm>
#include <cstring>

#include "runtime/cpu/lanes.h"
#include "runtime/cpu/packing.h"

namespace graphrun::cpu {
namespace {

// The first `count` lanes, and zeros.
[[gnu::target("avx512f")]] void load_first(const float* from, int count, Lanes<float, 16>& to) {
  to = _mm512_maskz_loadu_ps(static_cast<__mmask16>((1 << count) - 1), from);
}
[[gnu::target("avx2")]] void load_first(const float* from, int count, Lanes<float, 8>& to) {
  to = _mm256_maskload_ps(
      from, _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7)));
}

template <int kLanes>
void load_up_to(const float* from, int64_t count, Lanes<float, kLanes>& to) {
  if (count < kLanes) return load_first(from, static_cast<int>(count), to);
  std::memcpy(&to, from, sizeof to);
}

template <int kLanes>
void copy_rows(MatrixView matrix, const float* from, int64_t width, float* to) {
  for (int64_t row = 0; row < matrix.rows; ++row, from += matrix.row_stride, to += width) {
    for (int64_t column = 0; column < width; column += kLanes) {
      Lanes<float, kLanes> values;
      load_up_to<kLanes>(from + column, matrix.columns - column, values);
      std::memcpy(to + column, &values, sizeof values);
      __builtin_prefetch(from + column + width, 0, 2);  // for the next panel
    }
  }
}

template <int kLanes>
void copy_columns(MatrixView matrix, const float* from, int64_t width, float* to) {
  for (int64_t left = 0; left < width; left += kLanes) {
    for (int64_t top = 0; top < matrix.rows; top += kLanes) {
      Lanes<float, kLanes> square[kLanes] = {};
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) {
        if (left + i < matrix.columns)
          load_up_to<kLanes>(from + (left + i) * matrix.column_stride + top, matrix.rows - top, square[i]);
      }
      transpose_square(square);
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) {
        if (top + i < matrix.rows) std::memcpy(to + (top + i) * width + left, &square[i], sizeof square[i]);
      }
    }
  }
}

template <int kLanes>
void pack_floats(const MatrixView& matrix, const std::byte* from, int64_t width, std::byte* to) {
  const auto* source = reinterpret_cast<const float*>(from);
  auto* target = reinterpret_cast<float*>(to);
  matrix.column_stride == 1 ? copy_rows<kLanes>(matrix, source, width, target)
                            : copy_columns<kLanes>(matrix, source, width, target);
}

[[gnu::target("avx512f"), gnu::flatten]] void pack_with_avx512(const MatrixView& matrix,
                                                               const std::byte* from, int64_t width,
                                                               std::byte* to) {
  pack_floats<16>(matrix, from, width, to);
}

[[gnu::target("avx2"), gnu::flatten]] void pack_with_avx2(const MatrixView& matrix, const std::byte* from,
                                                          int64_t width, std::byte* to) {
  pack_floats<8>(matrix, from, width, to);
}

}  // namespace

void pack_in_vectors(const MatrixView& matrix, const std::byte* from, int64_t width, std::byte* to,
                     codegen::cpu::Isa isa) {
  using codegen::cpu::Feature;
  if (!isa.has(Feature::Avx2) || matrix.element_bytes != sizeof(float) ||
      (matrix.column_stride != 1 && matrix.row_stride != 1))
    return pack_panel(matrix, from, width, to);
  (isa.has(Feature::Avx512) ? pack_with_avx512 : pack_with_avx2)(matrix, from, width, to);
}

}  // namespace graphrun::cpu
