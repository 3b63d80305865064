// See device/scatter_list.cuh.
#include <algorithm>

#include "codegen/cuda/device_code.h"
#include "codegen/cuda/families.h"

namespace graphrun::codegen::cuda {
namespace {

constexpr int kListingThreads = 1024;
constexpr int64_t kListedUpdateBytes = 8;
constexpr int kOtherListingBytes = 1024;

/// Each block reads all the indices, and a thread this many at a time.
constexpr int kFewOwnIndices = 2;
constexpr int kManyOwnIndices = 8;
constexpr int64_t kMostListedUpdates = 16384;

/// A warp applies its updates one after another. If they are spread evenly and each gets more than this, a
/// sort is faster, unless they are very few in all.
constexpr int64_t kMostUpdatesOfWarp = 24;
constexpr int64_t kMostUpdatesAlwaysListed = 64;

constexpr int64_t kMostListedElements = 1 << 30;

}  // namespace

std::optional<CudaKernel> emit_scatter_list(const Kernel& kernel, const Hardware& hardware) {
  const std::vector<Head::Operand>& operands = kernel.head->operands;
  const auto& settings = kernel.head->operation.as<ir::ScatterSettings>();
  const DType dtype = kernel.head->operation.type.dtype;
  const int64_t columns = kernel.rows() / kernel.extents[0];
  const int64_t updates = operands[1].shape[0];

  // Narrower strips keep more warps busy.
  int64_t bytes = std::min<int64_t>(kVectorBytes, 4 * size_of(compute_dtype(dtype)));
  for (const int buffer : {operands[0].buffer, operands[2].buffer, kernel.stores[0].buffer})
    bytes = std::min(bytes, kernel.buffers[buffer].alignment);
  const int64_t lanes =
      kernel.rows() <= hardware.multiprocessors * kListingThreads ? 1 : bytes / size_of(dtype);
  const int64_t strip = kWarpThreads * lanes;
  const int64_t strips = ceil_div(kernel.rows(), strip);
  const int64_t blocks = hardware.multiprocessors;
  const int64_t visits = updates * (columns + strip - 1) / strip;
  const int64_t warps = std::min(strips, blocks * kListingThreads / kWarpThreads);
  const int64_t list_bytes = updates * kListedUpdateBytes;
  if (updates > kMostListedUpdates || list_bytes + kOtherListingBytes > hardware.shared_for_each_of(1) ||
      (updates > kMostUpdatesAlwaysListed && visits > kMostUpdatesOfWarp * warps) ||
      std::max(kernel.rows(), updates * columns) > kMostListedElements)
    return std::nullopt;

  KernelWriter writer("scatter_list_kernel", {"scatter_list.cuh"}, {kListingThreads, 1});
  writer.declarations.structure("Scatter", [&] {
    declare_scatter_join(kernel, writer.declarations);
    writer.declarations.line(
        "static constexpr u32 kBlocks = {}, kThreads = {}, kLanes = {}, kOwnIndices = {};", blocks,
        kListingThreads, lanes,
        updates <= kFewOwnIndices * kListingThreads ? kFewOwnIndices : kManyOwnIndices);
    writer.declarations.line("static constexpr bool kLanesShareRow = {};", columns % lanes == 0);
  });
  writer.reads("rows", to_string(dtype), operands[0].buffer);
  writer.reads("indices", "i64", operands[1].buffer);
  writer.reads("updates", to_string(dtype), operands[2].buffer);
  writer.writes("results", to_string(dtype), kernel.stores[0].buffer);
  writer.scalar("size", kernel.rows());
  writer.scalar("columns", columns);
  writer.scalar("count", updates);
  writer.scalar("wrap", settings.wraps ? kernel.extents[0] : 0);
  writer.body.line("wait_for_previous_kernel();");
  writer.body.line(
      "ScatterList<Scatter>{{(u32)size, (u32)columns}}.run(rows, indices, wrap, updates, count, results);");
  return writer.finish(blocks, static_cast<int>(list_bytes));
}

}  // namespace graphrun::codegen::cuda
