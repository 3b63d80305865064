// See device/scatter_atomics.cuh.
#include <algorithm>
#include <limits>

#include "codegen/cuda/device_code.h"
#include "codegen/cuda/families.h"

namespace graphrun::codegen::cuda {
namespace {

constexpr int kAtomicThreads = 256;

/// Additions to one place wait for each other. Into fewer places than this, many are sorted sooner.
constexpr int64_t kFewestSummedPlaces = 2048;
constexpr int64_t kMostUpdatesOfFewPlaces = 1 << 16;

/// Its type in that file, if there is one.
std::optional<std::string> atomic_join(ir::Combiner combiner, DType dtype, const Hardware& hardware) {
  const bool is_largest = combiner == ir::Combiner::Max;
  const bool is_word = is_integer(dtype) && size_of(dtype) >= 4;
  if (combiner == ir::Combiner::Sum && is_word) return format("IntegerSum<u{}>", 8 * size_of(dtype));
  if (!is_largest && combiner != ir::Combiner::Min) return std::nullopt;
  if (is_word) return format("IntegerExtreme<{}, {}>", dtype, is_largest);
  if (dtype != DType::F32 && !(is_half(dtype) && hardware.swaps_halves())) return std::nullopt;
  return format("FloatExtreme<u{}, {}, {}>", 8 * size_of(dtype), infinity_bits(dtype), is_largest);
}

}  // namespace

std::optional<CudaProgram> emit_scatter_atomics(const Kernel& kernel, const Hardware& hardware) {
  const std::vector<Head::Operand>& operands = kernel.head->operands;
  const auto& settings = kernel.head->operation.as<ir::ScatterSettings>();
  const DType dtype = kernel.head->operation.type.dtype;
  const int results = kernel.stores[0].buffer;
  const int64_t columns = kernel.rows() / kernel.extents[0];
  const int64_t updates = operands[1].shape[0] * columns;
  const std::optional<std::string> join = atomic_join(settings.combiner, dtype, hardware);
  const bool is_crowded = settings.combiner == ir::Combiner::Sum && kernel.rows() < kFewestSummedPlaces &&
                          updates > kMostUpdatesOfFewPlaces;
  if (!join || is_crowded || columns > std::numeric_limits<int32_t>::max()) return std::nullopt;

  const auto begin = [&](const char* name) {
    KernelWriter writer(name, {"scatter_atomics.cuh"}, {kAtomicThreads});
    writer.declarations.line("typedef {} Join;", *join);
    writer.writes("results", "Join::Word", results);
    writer.body.line("wait_for_previous_kernel();");
    return writer;
  };
  CudaProgram program(kernel);
  const int64_t lanes =
      std::min(kernel.buffers[operands[0].buffer].alignment, kernel.buffers[results].alignment) /
      size_of(dtype);
  KernelWriter copier = begin("copy_prepared_kernel");
  copier.reads("rows", "Join::Word", operands[0].buffer);
  copier.scalar("size", kernel.rows());
  copier.body.line("copy_prepared<Join, {}>(rows, size, results);", lanes);
  program.kernels.push_back(copier.finish_for_threads(ceil_div(kernel.rows(), lanes)));

  KernelWriter applier = begin("scatter_atomics_kernel");
  applier.reads("indices", "i64", operands[1].buffer);
  applier.reads("updates", "Join::Word", operands[2].buffer);
  applier.scalar("wrap", settings.wraps ? kernel.extents[0] : 0);
  applier.scalar("count", updates);
  applier.scalar("row_count", kernel.extents[0]);
  applier.body.line("apply_atomically<Join, {}>(indices, wrap, updates, count, row_count, results);",
                    columns);
  program.kernels.push_back(applier.finish_for_threads(updates));
  return program;
}

}  // namespace graphrun::codegen::cuda
