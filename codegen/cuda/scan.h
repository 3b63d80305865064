#pragma once

#include "codegen/cuda/hardware.h"
#include "codegen/cuda/program.h"

namespace graphrun::codegen::cuda {

/// Of values [outer, length, inner], along the middle axis.
struct ScanProblem {
  DType dtype = DType::F32;
  ir::Combiner combiner = ir::Combiner::Sum;
  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;
  int values = 0;  // these two are buffers of the program
  int results = 0;
  int64_t alignment = kVectorBytes;  // of both
};

void add_scan(CudaProgram& program, const ScanProblem& scan, const Hardware& hardware);

}  // namespace graphrun::codegen::cuda
