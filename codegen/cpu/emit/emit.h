// The generated functions. codegen/cpu/calls.h says what each is called with.
#pragma once

#include "codegen/cpu/llvm/builder.h"
#include "codegen/cpu/schedule/loops.h"
#include "codegen/cpu/schedule/product.h"

namespace graphrun::codegen::cpu {

/// Takes a LoopCall.
void emit_loops(Builder& builder, const Kernel& kernel, const LoopSchedule& schedule);

/// Takes a TileCall.
void emit_tile(Builder& builder, const TileShape& tile);

/// Takes an EpilogueCall whose columns start and end at multiples of `granule`. The kernel comes from
/// epilogue_of().
void emit_epilogue(Builder& builder, const Kernel& epilogue, const VectorLoop& loop, int64_t granule);

}  // namespace graphrun::codegen::cpu
