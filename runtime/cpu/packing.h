#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "codegen/cpu/isa.h"

namespace graphrun::cpu {

/// A matrix of floats of any size. Strides count elements.
struct MatrixView {
  int64_t element_bytes = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
};

/// Copies the matrix at `from` to rows of `width` adjacent elements, filling the rest of each with zeros.
void pack_panel(const MatrixView& matrix, const std::byte* from, int64_t width, std::byte* to);

/// The same but faster, where `width` is the fewest whole vectors that hold a row.
void pack_in_vectors(const MatrixView& matrix, const std::byte* from, int64_t width, std::byte* to,
                     codegen::cpu::Isa isa);

struct ScaledLine {
  const float* values;
  float factor;
};

/// The sum of the lines, for a multiple of four elements.
void sum_lines(std::span<const ScaledLine> lines, int64_t count, float* to);

/// Multiplies each row by its factor. `width` is a multiple of four.
void scale_rows(const float* factors, int64_t rows, int64_t width, float* matrix);

}  // namespace graphrun::cpu
