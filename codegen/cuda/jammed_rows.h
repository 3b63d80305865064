// Where a product is a map or a reduction, and its columns make no vectors, a thread takes several rows of
// one column instead. They share each load of the right factor.
#pragma once

#include "codegen/cuda/hardware.h"

namespace graphrun::codegen::cuda {

struct JammedProduct {
  int64_t results = 0;
  int64_t rows = 0;  // that share the right factor
  int64_t columns = 0;
  int64_t depth = 1;  // 1 for a map
  int64_t lanes = 1;  // that a thread could take along the columns
};

/// A divisor of the rows; 1 if the columns serve as well, or threads would be too few.
int rows_of_thread(const JammedProduct& product, const Hardware& hardware);

}  // namespace graphrun::codegen::cuda
