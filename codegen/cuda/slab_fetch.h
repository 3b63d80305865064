#pragma once

#include "codegen/cuda/pipelined_schedule.h"

namespace graphrun::codegen::cuda {

/// The load of that operand, in the product's sum.
const Expr& load_of(const ProductLoops& loops, Side side);

/// Defines fetch_left(slab, stage) or fetch_right(slab, stage), which start copying one slab of an operand
/// into shared memory. Whatever lies outside the operand becomes zeros. The writer's lanes are one run of the
/// depth. A slab that is held in registers gets there only by land_left(stage) or land_right(stage).
void define_slab_fetch(const ProductLoops& loops, const PipelinedSchedule& tiles, Side side,
                       ExprWriter& writer, Source& source);

}  // namespace graphrun::codegen::cuda
