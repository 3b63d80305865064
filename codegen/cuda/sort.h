#pragma once

#include <functional>

#include "codegen/cuda/device_code.h"
#include "codegen/cuda/hardware.h"

namespace graphrun::codegen::cuda {

/// A stable sort of each row by unsigned keys, of which only the first `kept` are wanted.
struct SortProblem {
  int64_t rows = 1;
  int64_t length = 1;
  int64_t kept = 1;
  int key_bits = 32;  // the others are 0

  /// Gives a kernel its input, and a function key_at(i64 position) of the flattened rows.
  std::function<void(KernelWriter&)> define_keys;

  int results = 0;             // the program's buffer for [rows, kept] indices, as i64
  bool gives_entries = false;  // SortEntry instead
};

void add_sort(CudaProgram& program, const SortProblem& sort, const Hardware& hardware);

}  // namespace graphrun::codegen::cuda
