#include "runtime/cpu/packing.h"

#include <xmmintrin.h>

#include <algorithm>
#include <cstring>

namespace graphrun::cpu {
namespace {

template <class T>
void copy_strided(const MatrixView& matrix, const T* from, int64_t first_row, int64_t first_column,
                  int64_t width, T* to) {
  for (int64_t row = first_row; row < matrix.rows; ++row) {
    for (int64_t column = first_column; column < matrix.columns; ++column) {
      std::memcpy(to + row * width + column, from + row * matrix.row_stride + column * matrix.column_stride,
                  sizeof(T));
    }
  }
}

/// For a matrix whose columns are contiguous. Sixteen rows at a time use up each cache line that is read.
void copy_transposing(const MatrixView& matrix, const float* from, int64_t width, float* to) {
  const int64_t rows = matrix.rows / 4 * 4;
  const int64_t columns = matrix.columns / 4 * 4;
  const int64_t stride = matrix.column_stride;
  for (int64_t band = 0; band < rows; band += 16) {
    const int64_t band_end = std::min(band + 16, rows);
    for (int64_t column = 0; column < columns; column += 4) {
      for (int64_t row = band; row < band_end; row += 4) {
        const float* source = from + column * stride + row;
        __m128 a = _mm_loadu_ps(source);
        __m128 b = _mm_loadu_ps(source + stride);
        __m128 c = _mm_loadu_ps(source + 2 * stride);
        __m128 d = _mm_loadu_ps(source + 3 * stride);
        _MM_TRANSPOSE4_PS(a, b, c, d);
        float* target = to + row * width + column;
        _mm_storeu_ps(target, a);
        _mm_storeu_ps(target + width, b);
        _mm_storeu_ps(target + 2 * width, c);
        _mm_storeu_ps(target + 3 * width, d);
      }
    }
  }
  copy_strided(matrix, from, rows, 0, width, to);
  copy_strided(matrix, from, 0, columns, width, to);
}

template <class T>
void copy_elements(const MatrixView& matrix, const std::byte* from, int64_t width, std::byte* to) {
  copy_strided(matrix, reinterpret_cast<const T*>(from), 0, 0, width, reinterpret_cast<T*>(to));
}

template <int kVectors>
void sum_stretch(std::span<const ScaledLine> lines, int64_t first, float* to) {
  __m128 sums[kVectors] = {};
  for (const auto& [values, factor] : lines) {
#pragma GCC unroll 8
    for (int64_t i = 0; i < kVectors; ++i) sums[i] += _mm_loadu_ps(values + first + 4 * i) * factor;
  }
#pragma GCC unroll 8
  for (int64_t i = 0; i < kVectors; ++i) _mm_storeu_ps(to + first + 4 * i, sums[i]);
}

}  // namespace

void pack_panel(const MatrixView& matrix, const std::byte* from, int64_t width, std::byte* to) {
  const int64_t size = matrix.element_bytes;
  if (matrix.columns < width) std::memset(to, 0, matrix.rows * width * size);
  if (matrix.column_stride == 1) {
    for (int64_t row = 0; row < matrix.rows; ++row) {
      std::memcpy(to + row * width * size, from + row * matrix.row_stride * size, matrix.columns * size);
    }
  } else if (size == 4 && matrix.row_stride == 1) {
    copy_transposing(matrix, reinterpret_cast<const float*>(from), width, reinterpret_cast<float*>(to));
  } else {
    (size == 1   ? copy_elements<uint8_t>
     : size == 2 ? copy_elements<uint16_t>
     : size == 4 ? copy_elements<uint32_t>
                 : copy_elements<uint64_t>)(matrix, from, width, to);
  }
}

void sum_lines(std::span<const ScaledLine> lines, int64_t count, float* to) {
  constexpr int kVectors = 8;  // half the registers
  int64_t first = 0;
  for (; first + kVectors * 4 <= count; first += kVectors * 4) sum_stretch<kVectors>(lines, first, to);
  for (; first < count; first += 4) sum_stretch<1>(lines, first, to);
}

void scale_rows(const float* factors, int64_t rows, int64_t width, float* matrix) {
  for (int64_t row = 0; row < rows; ++row, matrix += width) {
    const float factor = factors[row];
    for (int64_t i = 0; i < width; i += 4) _mm_storeu_ps(matrix + i, _mm_loadu_ps(matrix + i) * factor);
  }
}

}  // namespace graphrun::cpu
