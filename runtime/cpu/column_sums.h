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

}  // namespace graphrun::cpu
