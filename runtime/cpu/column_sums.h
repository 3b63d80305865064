// Running sums of f32 down neighbouring columns, with their totals in f64.
#pragma once

#include <cstdint>

#include "codegen/cpu/isa.h"

namespace graphrun::cpu {

struct RunningColumns {
  const float* in;  // the first row of each
  float* out;
  int64_t stride;  // between rows
  int64_t count;
  double* totals;
};

/// Adds the rows from `begin` to `end` to the totals, and stores each.
void add_rows(const RunningColumns& columns, int64_t begin, int64_t end, codegen::cpu::Isa isa);

struct ShortColumns {
  int64_t planes;  // which follow each other
  int64_t rows;
  int64_t stride;
  int64_t count;
};

/// With the totals in registers, for columns so short or so few that their rows stay in the first cache.
void add_all_rows(const float* in, float* out, const ShortColumns& columns, codegen::cpu::Isa isa);

}  // namespace graphrun::cpu
