// What follows a matmul, a convolution or attention, over the rows and columns of its result.
#pragma once

#include <string>

#include "codegen/cpu/schedule/loops.h"

namespace graphrun::codegen::cpu {

struct Epilogue {
  /// Without a head, and with the same buffers. Axis 1 is the last of the result, and axis 0 all the others.
  Kernel kernel;
  VectorLoop loop;

  /// Axis 0 counts rows times this, which comes at run time. Where it can be the length of a row, layers of
  /// all widths share their code.
  int64_t row_step = 1;
  bool counts_elements = false;  // so the step is the length of a row
  bool has_static_columns = true;

  /// Whether it is short and moves whole vectors, so that a tile can repeat its code for each register.
  bool is_light() const;
};

Epilogue schedule_epilogue(const Kernel& kernel, Isa isa);

std::string to_string(const Epilogue& epilogue);

}  // namespace graphrun::codegen::cpu
