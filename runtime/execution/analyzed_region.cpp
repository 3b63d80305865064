#include "runtime/execution/analyzed_region.h"

#include <atomic>

#include "ir/gradient/targets.h"

namespace graphrun {
namespace {

uint64_t next_region_id() {
  static std::atomic<uint64_t> next = 0;
  return next++;
}

}  // namespace

AnalyzedRegion::AnalyzedRegion(const Graph& graph, const Region& region, std::span<const ValueId> fed)
    : region(region),
      id(next_region_id()),
      liveness(graph, region, fed),
      locals(region.parameters.begin(), region.parameters.end()) {
  for (size_t position = 0; position < region.nodes.size(); ++position) {
    const Node& node = region.nodes[position];
    locals.insert(node.outputs.begin(), node.outputs.end());
    takes_gradients |= node.op == ir::kGradientOp || node.op == ir::kWatchOp;
    for (const Region& nested : node.regions)
      inner[position].push_back(std::make_unique<AnalyzedRegion>(graph, nested, fed));
  }
}

}  // namespace graphrun
