#include "codegen/cuda/pipelined_schedule.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace graphrun::codegen::cuda {
namespace {

/// A thread's rows of a slab must be eight apart, to share their swizzle.
constexpr int kMostRunsInSlab = PipelinedSchedule::kThreads / 8;

/// A thread holds its share of them in registers.
constexpr int kMostGatheredElements = 32 * PipelinedSchedule::kThreads;

/// Leaves an H100's multiprocessor room to start the next kernel.
constexpr int kMostSharedBytes = 99 * 1024;
constexpr int kMostStages = 6;

constexpr int kWarpgroupRows = 64;

/// In cycles of one multiprocessor. They are a least-squares fit to the times of about 600 tilings of
/// ResNet-50's and BERT's layers on an H100, with the fetching then tuned on whole models. So they rank well,
/// but are not the hardware's own rates.
struct Costs {
  double byte_fetched;
  double byte_read;  // from shared memory
  double product;
  double sum_joined;
  double slab;
  double round;     // of the blocks that are resident together
  double unhidden;  // the part of one block's work that the others of its round do not overlap
};
constexpr Costs kHalfCosts{1 / 57.0, 1 / 128.0, 1 / 917.0, 1 / 8.0, 8, 2000, 0};
constexpr Costs kByteCosts{1 / 57.0, 1 / 128.0, 1 / 1834.0, 1 / 8.0,
                           8,        2000,      0};  // not fitted: f16's, at twice the rate
constexpr Costs kFloatCosts{1 / 132.0, 1 / 52.0, 1 / 596.0, 1 / 15.0, 18, 1500, 1.5};

/// Not fitted: wgmma's nominal rates. Its reads overlap its products. Bytes are multiplied too quickly to
/// hide a block's own copies.
constexpr Costs kWarpgroupHalfCosts{1 / 48.0, 1 / 1024.0, 1 / 2048.0, 1 / 8.0, 8, 2000, 0};
constexpr Costs kWarpgroupByteCosts{1 / 48.0, 1 / 1024.0, 1 / 4096.0, 1 / 8.0, 8, 2000, 1};

/// Fitted to some thirty tilings on an H200. Splitting the left operand counts as fetching it.
constexpr Costs kSplitFloatCosts{1 / 27.0, 0, 1 / 300.0, 1 / 8.0, 100, 2000, 0.3};

/// Of a cluster's launch and two barriers, and of a sum that is read from another block.
constexpr double kClusterCycles = 2400;
constexpr double kRemoteSumCycles = 1 / 6.0;

/// Clusters share the multiprocessors unevenly.
constexpr double kClusterSlowdown = 1.1;

/// An element that is gathered, and the wait for a slab of them that is not copied asynchronously.
constexpr double kGatheredElementCycles = 1 / 12.0;
constexpr double kGatheredSlabCycles = 700;

/// cuBLASLt's, for a matmul in f32 of a few tiles, and for each of its terms.
constexpr double kLibraryLaunchCycles = 9000;
constexpr double kLibraryFloatCycles = 1 / 100.0;

const Costs& costs_of(const PipelinedSchedule& tiles, const ProductLoops& loops) {
  if (!loops.has_narrow_factors()) return tiles.uses_warpgroups ? kSplitFloatCosts : kFloatCosts;
  if (tiles.uses_warpgroups) return is_half(loops.dtype) ? kWarpgroupHalfCosts : kWarpgroupByteCosts;
  return is_half(loops.dtype) ? kHalfCosts : kByteCosts;
}

int64_t resident_blocks(const PipelinedSchedule& tiles, DType dtype, const Hardware& hardware) {
  const int sums_per_thread = tiles.warp_height * tiles.warp_width / kWarpThreads;
  const int registers = sums_per_thread >= 64 || tiles.splits_floats(dtype) ? 128
                        : sums_per_thread >= 32                             ? 80
                                                                            : 64;
  return hardware.resident_blocks(PipelinedSchedule::kThreads, registers, tiles.shared_bytes(dtype));
}

double estimated_cycles(const PipelinedSchedule& tiles, const ProductLoops& loops, const Hardware& hardware) {
  const Costs& cost = costs_of(tiles, loops);
  const auto bytes = static_cast<double>(size_of(loops.dtype));
  const auto slabs = static_cast<double>(tiles.own_slabs(loops));
  const double depth = slabs * tiles.slab;
  const double area = tiles.height() * tiles.width();
  const int gathered_rows =
      (loops.gathers_left ? tiles.height() : 0) + (loops.gathers_right ? tiles.width() : 0);
  const double fetching = depth * ((tiles.height() + tiles.width()) * bytes * cost.byte_fetched +
                                   gathered_rows * kGatheredElementCycles);
  const bool is_cluster = tiles.blocks_deep > 1;
  const double waiting =
      cost.round + (is_cluster ? kClusterCycles : 0) +
      slabs * (gathered_rows > 0 && loops.has_narrow_factors() ? kGatheredSlabCycles : cost.slab);
  const double reads_per_product = 1.0 / tiles.warp_height + 1.0 / tiles.warp_width;
  const double working =
      area * (depth * (reads_per_product * bytes * cost.byte_read + cost.product) +
              tiles.warps_deep() * (cost.sum_joined + (is_cluster ? kRemoteSumCycles : 0)));
  const int64_t blocks = ceil_div(loops.tile_count(tiles.height(), tiles.width()) * tiles.blocks_deep,
                                  hardware.multiprocessors_for(tiles.blocks_deep));
  const int64_t rounds = ceil_div(blocks, resident_blocks(tiles, loops.dtype, hardware));
  return static_cast<double>(blocks) * std::hypot(fetching, working) * (is_cluster ? kClusterSlowdown : 1) +
         static_cast<double>(rounds) * (waiting + working * cost.unhidden);
}

int64_t most_blocks_deep(const ProductLoops& loops, int64_t tiles, const Hardware& hardware) {
  constexpr int64_t kShortestOwnDepth = 128;
  const int64_t resident = PipelinedSchedule::kFewestResidentBlocks * hardware.multiprocessors;
  return std::clamp<int64_t>(
      std::min(loops.depth / kShortestOwnDepth, resident / std::max<int64_t>(tiles, 1)), 1,
      hardware.most_cluster_blocks());
}

/// Whether it is far behind the best so far with any slab. Each new shape ranks its tiles, and most are.
bool is_hopeless(const PipelinedSchedule& tiles, const ProductLoops& loops, const Hardware& hardware,
                 double best) {
  constexpr double kMostTunedSlowdown = 1.25;
  const Costs& cost = costs_of(tiles, loops);
  const auto bytes = static_cast<double>(size_of(loops.dtype));
  const double reads = tiles.height() * tiles.warps_across + tiles.width() * tiles.warps_down;
  const double term = std::max(reads * bytes * cost.byte_read + tiles.height() * tiles.width() * cost.product,
                               (tiles.height() + tiles.width()) * bytes * cost.byte_fetched);
  const int64_t blocks =
      ceil_div(loops.tile_count(tiles.height(), tiles.width()) * tiles.blocks_deep, hardware.multiprocessors);
  return cost.round + (tiles.blocks_deep > 1 ? kClusterCycles : 0) +
             static_cast<double>(blocks * loops.depth) / tiles.blocks_deep * term >
         kMostTunedSlowdown * best;
}

/// The best slab for a tile, if any fits.
void add_with_best_slab(PipelinedSchedule tiles, const ProductLoops& loops, const Hardware& hardware,
                        std::multimap<double, PipelinedSchedule>& ranked) {
  if (!ranked.empty() && is_hopeless(tiles, loops, hardware, ranked.begin()->first)) return;
  const int run = 16 / static_cast<int>(size_of(loops.dtype));
  const int room =
      std::min(kMostSharedBytes, hardware.shared_for_each_of(PipelinedSchedule::kFewestResidentBlocks));
  std::map<double, PipelinedSchedule> slabs;
  for (tiles.slab = std::max(4 * run, tiles.warps_deep() * (loops.has_narrow_factors() ? 2 : 1) * run);
       tiles.slab <= kMostRunsInSlab * loops.run_elements(); tiles.slab *= 2) {
    if (tiles.uses_warpgroups && tiles.row_bytes(loops.dtype) != kPanelRowBytes) continue;
    const int gathered_rows =
        std::max(loops.gathers_left ? tiles.height() : 0, loops.gathers_right ? tiles.width() : 0);
    if (gathered_rows * tiles.slab > kMostGatheredElements) break;
    const int64_t needed = tiles.own_slabs(loops);
    tiles.stages = static_cast<int>(std::min<int64_t>(
        {needed, kMostStages, (room - tiles.other_bytes(loops.dtype)) / tiles.stage_bytes(loops.dtype)}));
    if (tiles.stages >= std::min<int64_t>(needed, 3) && tiles.shared_bytes(loops.dtype) <= room) {
      slabs.emplace(estimated_cycles(tiles, loops, hardware), tiles);
    }
  }
  if (!slabs.empty()) ranked.insert(*slabs.begin());
}

/// Clusters, too, if the tiles are few and deep.
void add_with_each_depth(PipelinedSchedule tiles, const ProductLoops& loops, const Hardware& hardware,
                         std::multimap<double, PipelinedSchedule>& ranked) {
  const int64_t count = loops.tile_count(tiles.height(), tiles.width());
  for (; tiles.blocks_deep <= most_blocks_deep(loops, count, hardware); tiles.blocks_deep *= 2) {
    // Warpgroups do not divide the depth, so they need blocks for most multiprocessors.
    if (!tiles.uses_warpgroups || 2 * count * tiles.blocks_deep > hardware.multiprocessors)
      add_with_best_slab(tiles, loops, hardware, ranked);
  }
}

bool has_warpgroup_tiles(const ProductLoops& loops, const Hardware& hardware) {
  return loops.has_narrow_factors() ? hardware.has_warpgroups()
                                    : hardware.splits_floats() && loops.run_bytes == kVectorBytes &&
                                          !loops.gathers_left && !loops.gathers_right;
}

void add_warp_tiles(const ProductLoops& loops, const Hardware& hardware,
                    std::multimap<double, PipelinedSchedule>& ranked) {
  const bool half = loops.has_narrow_factors();
  for (const int warp_height : half ? std::vector{16, 32, 64} : std::vector{16, 32}) {
    for (const int warp_width : half ? std::vector{16, 32, 48} : std::vector{16, 24, 32, 48, 64}) {
      for (const auto& [down, across] : {std::pair{1, 1}, {2, 1}, {1, 2}, {2, 2}, {4, 1}, {4, 2}, {2, 4}}) {
        add_with_each_depth({warp_height, warp_width, down, across}, loops, hardware, ranked);
      }
    }
  }
}

bool fills_gpu_with_warpgroups(const ProductLoops& loops, const Hardware& hardware) {
  constexpr double kLeastUse = 0.6;
  const int64_t height = loops.rows > kWarpgroupRows ? 2 * kWarpgroupRows : kWarpgroupRows;
  const int64_t covered = round_up(loops.rows, height) * round_up(loops.columns, 32);
  return loops.tile_count(kWarpgroupRows, kWarpgroupRows) >= hardware.multiprocessors &&
         static_cast<double>(loops.rows * loops.columns) >= kLeastUse * static_cast<double>(covered);
}

void add_warpgroup_tiles(const ProductLoops& loops, const Hardware& hardware,
                         std::multimap<double, PipelinedSchedule>& ranked) {
  for (const int warp_width :
       loops.has_narrow_factors() ? std::vector{32, 64, 96, 128} : std::vector{32, 64}) {
    for (const auto& [down, across] : {std::pair{8, 1}, {4, 2}}) {
      // Warpgroups side by side would both split the same rows.
      if (!loops.has_narrow_factors() && across > 1 && loops.rows > kWarpgroupRows) continue;
      const PipelinedSchedule tiles{
          .warp_width = warp_width, .warps_down = down, .warps_across = across, .uses_warpgroups = true};
      add_with_each_depth(tiles, loops, hardware, ranked);
    }
  }
}

std::multimap<double, PipelinedSchedule> ranked_tiles(const ProductLoops& loops, const Hardware& hardware) {
  std::multimap<double, PipelinedSchedule> ranked;
  if (has_warpgroup_tiles(loops, hardware)) add_warpgroup_tiles(loops, hardware, ranked);
  // The costs of plain floats are fitted to small products, and flatter large ones.
  if (ranked.empty() || loops.has_narrow_factors() || !fills_gpu_with_warpgroups(loops, hardware))
    add_warp_tiles(loops, hardware, ranked);
  return ranked;
}

}  // namespace

int PipelinedSchedule::other_bytes(DType dtype) const {
  return (uses_warpgroups ? kPanelAlignment : 0) + (splits_floats(dtype) ? 2 * width() * kPanelRowBytes : 0);
}

int PipelinedSchedule::shared_bytes(DType dtype) const {
  return std::max(stages * stage_bytes(dtype) + other_bytes(dtype),
                  warps_deep() * height() * sums_pitch() * static_cast<int>(sizeof(float)));
}

bool can_pipeline(const Kernel& product, const Hardware& hardware) {
  const ir::Operation& operation = product.head->operation;
  return hardware.copies_asynchronously() && operation.type.dtype != DType::F64 &&
         depth_run_bytes(product) >=
             (operation.primitive == ir::Primitive::Conv ? kVectorBytes : kShortestCopyBytes);
}

bool can_pipeline_somehow(const Kernel& product, const Hardware& hardware) {
  const ir::Operation& operation = product.head->operation;
  const DType factors = product.buffers[product.head->operands[0].buffer].dtype;
  return can_pipeline(product, hardware) ||
         (hardware.copies_asynchronously() && operation.primitive == ir::Primitive::MatMul &&
          size_of(factors) <= 4);
}

bool suits_split_floats(const Kernel& product, const Hardware& hardware) {
  if (product.head->operation.type.dtype != DType::F32 || !can_pipeline(product, hardware)) return false;
  const ProductLoops loops(product);
  if (!has_warpgroup_tiles(loops, hardware)) return false;
  if (fills_gpu_with_warpgroups(loops, hardware)) return true;
  const auto [cycles, tiles] = *ranked_tiles(loops, hardware).begin();
  const auto terms = static_cast<double>(product.rows() * loops.depth);
  return tiles.uses_warpgroups &&
         cycles < kLibraryLaunchCycles + terms / hardware.multiprocessors * kLibraryFloatCycles;
}

double pipelined_cycles(const ProductLoops& loops, const Hardware& hardware) {
  return ranked_tiles(loops, hardware).begin()->first;
}

std::vector<PipelinedSchedule> pipelined_schedules(const ProductLoops& loops, const Hardware& hardware) {
  std::vector<PipelinedSchedule> schedules;
  for (const auto& [cycles, tiles] : ranked_tiles(loops, hardware)) schedules.push_back(tiles);
  return schedules;
}

}  // namespace graphrun::codegen::cuda
