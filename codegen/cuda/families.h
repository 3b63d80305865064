// The kinds of generated kernel, one file each.
#pragma once

#include "codegen/cuda/attention_schedule.h"
#include "codegen/cuda/generate.h"
#include "codegen/cuda/persistent_schedule.h"
#include "codegen/cuda/pipelined_schedule.h"
#include "codegen/cuda/schedule.h"

namespace graphrun::codegen::cuda {

CudaKernel emit_loops(const Kernel& kernel, const Hardware& hardware);
CudaKernel emit_transposing(const Kernel& kernel, const TransposeSchedule& schedule);
CudaKernel emit_tiled_product(const Kernel& kernel);
CudaKernel emit_pipelined_product(const ProductLoops& loops, const PipelinedSchedule& schedule);
CudaKernel emit_persistent_product(const Kernel& product, const PersistentSchedule& schedule,
                                   const Hardware& hardware);

/// Such a kernel with the blocks and the tensor maps for this product, which has one run's sizes.
CudaKernel fitted_to(const Kernel& product, CudaKernel persistent, const PersistentSchedule& schedule,
                     const Hardware& hardware);
CudaKernel emit_matrix_vector(const Kernel& product, const Hardware& hardware);
CudaKernel emit_packed_product(const Kernel& product, const Hardware& hardware);
CudaKernel emit_depthwise(const Kernel& kernel, const Hardware& hardware);
CudaProgram emit_attention(const Kernel& kernel, const Hardware& hardware,
                           VaryingSizes varying = VaryingSizes::None);
CudaProgram emit_scan(const Kernel& kernel, const Hardware& hardware);
CudaProgram emit_arg_sort(const Kernel& kernel, const Hardware& hardware);
int64_t most_fourier_row_bytes(const Hardware& hardware);
CudaKernel emit_fourier(const Kernel& kernel, const Hardware& hardware);
CudaProgram emit_scatter(const Kernel& kernel, const Hardware& hardware);

/// Nothing unless it replaces, and the last update of each row is found sooner than all are sorted.
std::optional<CudaProgram> emit_scatter_election(const Kernel& kernel, const Hardware& hardware);

/// Nothing unless the order of the updates does not matter.
std::optional<CudaProgram> emit_scatter_atomics(const Kernel& kernel, const Hardware& hardware);

/// Nothing unless the updates are some thousands at most, and go to rows enough for all warps.
std::optional<CudaKernel> emit_scatter_list(const Kernel& kernel, const Hardware& hardware);

/// The members `Format` and join(), for a structure.
void declare_scatter_join(const Kernel& kernel, Source& source);

/// Nothing unless it adds floats, singly or not too many, to neither very few elements nor very many.
std::optional<CudaProgram> emit_scatter_sums(const Kernel& kernel, const Hardware& hardware);

/// Asks for the constants that all rows of a reduction share. It may come before the previous kernel has
/// ended.
void prefetch_constants(const Kernel& kernel, Source& source);

/// A map as a function of the device: of its block's number, its buffers and its scalars.
struct MapFunction {
  std::string definition;  // from after its name
  ir::Dims scalars;
  ir::Dim blocks;
};

MapFunction emit_map_function(const Kernel& map, const LoopSchedule& schedule);

/// A copy of a buffer in a block's shared memory.
struct SharedCopy {
  int buffer = 0;
  std::string variable;
};

/// A reduction of one row, within another kernel of `threads`. The first block does its stores, and every
/// block fills the copy.
void emit_prologue(const Kernel& kernel, const Hardware& hardware, int threads, const SharedCopy& copy,
                   Source& source);

// Whether a product suits those kernels.
bool is_matrix_vector(const Kernel& product);
bool is_vector_product(const Kernel& kernel);  // GEMV or a packed product, in all runs
bool is_tiled_depthwise(const Kernel& kernel);

}  // namespace graphrun::codegen::cuda
