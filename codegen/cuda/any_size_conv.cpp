#include "codegen/cuda/any_size_conv.h"

#include <algorithm>

#include "codegen/cuda/patch_conv.h"
#include "codegen/cuda/product_limits.h"
#include "codegen/cuda/spreading.h"
#include "codegen/run_time_sizes.h"

namespace graphrun::codegen::cuda {
namespace {

/// Each kernel has the tiles that suit so many results for each multiprocessor, and serves up to four times
/// as many. The last serves any more, unless a persistent one does.
constexpr int64_t kResultsOfTilings[] = {512, 4096, 65536};
constexpr int64_t kReachOfTiling = 4;

}  // namespace

bool AnySizeConv::suits(const Kernel& planned, const Hardware& hardware) {
  if (planned.head->operation.primitive != ir::Primitive::Conv || hardware.prefers_libraries) return false;
  const Kernel conv = typical(planned);
  // Narrow groups would leave these tiles mostly empty.
  const bool needs_patches =
      conv.head->operation.as<ir::ConvSettings>().groups > 1 && schedule_patches(conv, hardware);
  return planned.head->operands[1].run_time_shape.empty() && can_pipeline(conv, hardware) && !needs_patches &&
         !wants_library(conv, hardware);
}

AnySizeConv::AnySizeConv(const Kernel& planned, const Hardware& hardware) : hardware_(hardware) {
  const Kernel conv = typical(planned);
  if (may_prefer_persistence(conv, hardware)) {
    for (const PersistentSchedule& tiles : persistent_schedules_for_any_rows(ProductSizes(conv), hardware))
      persistent_.emplace_back(tiles, emit_persistent_product(planned, tiles, hardware));
  }
  ProductLoops loops(planned);
  for (const int64_t results : kResultsOfTilings) {
    loops.rows = ceil_div(results * hardware.multiprocessors, conv.extents.back());
    pipelined_.push_back({kReachOfTiling * loops.rows,
                          emit_pipelined_product(loops, pipelined_schedules(loops, hardware).at(0))});
    if (!persistent_.empty()) break;
  }
}

CudaKernel AnySizeConv::kernel_for(const Kernel& planned, const ir::Measure& measure) const {
  const Kernel conv = bound(planned, measure);
  if (!persistent_.empty() && fills_persistent_tiles(conv, hardware_)) {
    const ProductSizes sizes(conv);
    const auto cycles = [&](const auto& product) { return product.first.estimated_cycles(sizes, hardware_); };
    const auto& [tiles, kernel] = *std::ranges::min_element(persistent_, {}, cycles);
    return fitted_to(conv, bound(kernel, measure), tiles, hardware_);
  }
  const int64_t rows = conv.rows() / conv.extents.back();
  const auto chosen = std::find_if(pipelined_.begin(), pipelined_.end() - 1,
                                   [&](const Pipelined& each) { return rows <= each.most_rows; });
  return spread_evenly(bound(chosen->kernel, measure), hardware_);
}

std::vector<CudaKernel> AnySizeConv::kernels() const {
  std::vector<CudaKernel> all;
  for (const Pipelined& each : pipelined_) all.push_back(each.kernel);
  for (const auto& [tiles, kernel] : persistent_) all.push_back(kernel);
  return all;
}

}  // namespace graphrun::codegen::cuda
