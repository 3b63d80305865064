// The steps of canonicalize(), for code that rewrites a kernel whose buffers are already placed.
#pragma once

#include <vector>

#include "codegen/kernel.h"

namespace graphrun::codegen {

/// Expression i is now expression renamed[i].
void rename_inputs(Expr& expr, const std::vector<int>& renamed);
void rename_inputs(Store& store, const std::vector<int>& renamed);

void find_axes_and_passes(Kernel& kernel);

/// canonicalize(), but with the buffers left as they are.
void canonicalize_loops(Kernel& kernel);

}  // namespace graphrun::codegen
