#include "codegen/cuda/attention_schedule.h"

#include <algorithm>
#include <vector>

#include "graph/shape.h"

namespace graphrun::codegen::cuda {
namespace {

using Joiner = AttentionSchedule::Joiner;
using Unit = AttentionSchedule::Unit;

/// A thread's sums for a wider head would not fit its registers.
constexpr int64_t kLargestHead = 256;

/// Split floats take 16 rows for each warp.
constexpr int64_t kMostUnsplitFloatRows = 8;

/// With wider heads a multiprocessor holds one block of them, whose warps must all have rows.
constexpr int64_t kWidestHeadOfSmallBlocks = 128;
constexpr int64_t kMostUnsplitRowsOfWideHead = 64;

/// Without tensor cores a thread holds four rows, so a warp of 16 rows has 8 lanes along each.
constexpr int kRowsPerFloatThread = 4;

/// Besides its sums and scores, for fragments and addresses. A warp of 32 rows by 64 keys and 64 columns then
/// counts as 168, and three blocks of four warps fit.
constexpr int kSpareRegisters = 40;
constexpr int kMostRegisters = 255;

/// Two warps for each of a multiprocessor's four schedulers hide most latency. Decoding is bound by memory,
/// for which two blocks' tiles in flight are enough.
constexpr int kEnoughWarps = 8;
constexpr int kEnoughDecodingBlocks = 2;

/// The compiler is never asked to leave registers for more.
constexpr int kMostPromisedBlocks = 3;

/// Up to this many keys, joining splits takes longer than they save.
constexpr int64_t kMostUnsplitKeys = 128;

/// Up to this many, a block's further keys take less time than a kernel to join more splits would.
constexpr int64_t kMostKeysOfClusterBlock = 256;

/// One source for all lengths splits the keys always, as decoding needs, or else never.
constexpr int64_t kMostRowsOfSteadySplits = 32;

/// A split has about this many keys or more for each row of its tile, so that its result is small beside
/// them.
constexpr int64_t kSplitKeysPerRow = 4;

/// Split floats take three products for each key, and one warp for each scheduler would wait for them in
/// turn.
constexpr int64_t kFewestSplitFloatKeys = 64;
constexpr int kEnoughSplitFloatBlocks = 2;

/// With fewer queries or keys, the warpgroups' pipeline is mostly filling and draining.
constexpr int64_t kFewestWarpgroupRows = 33;
constexpr int64_t kFewestWarpgroupKeys = 129;

/// One tile of keys will do if they, and the head, fill over half of it, and most multiprocessors have a
/// task.
constexpr int64_t kFewestKeysOfOneTile = 65;
constexpr int64_t kNarrowestHeadOfOneTile = 33;

constexpr int kMostWarpgroupStages = 4;

/// The speed of one, two and three warpgroups in a block. With heads of 64 the exponentials take as long as
/// the products, and each further group hides more of them.
constexpr double kSpeedOfGroups[] = {0.7, 1, 1.12};

// In microseconds on an H200: a group's time for each key, and each element of its depth and width; a block's
// for a task besides; and what joining splits takes, and each of their sums adds.
constexpr double kGroupTimePerElement = 3.3e-5;
constexpr double kTaskTime = 2;
constexpr double kJoiningTime = 2.5;
constexpr double kTimePerJoinedSum = 2.5e-6;

/// From this many rows on, a block for each would take longer to start than to join their splits.
constexpr int64_t kFewestRowsJoinedByThread = 512;

/// The keys and values of a section take this part of the cache.
constexpr int64_t kCachePerSection = 2;

/// In fewer waves of blocks, the long tasks of a last section would end long after all others.
constexpr int64_t kMostWavesOfOneSection = 8;

/// Pairs of tasks must keep this part of the GPU busy. Otherwise the GPU deals out the tasks, one to a block.
constexpr double kLeastShareForPairs = 0.85;

struct AttentionTile {
  int warps;
  int warp_rows;
  int keys;
  int key_warps = 1;
};

bool has_few_rows(const AttentionSizes& sizes, int64_t most) {
  return sizes.steady_for != VaryingSizes::Queries && sizes.rows <= most;
}

Unit unit_of_warps(const AttentionSizes& sizes, const Hardware& hardware) {
  if ((sizes.dtype == DType::F16 && hardware.capability >= 75) ||
      (sizes.dtype == DType::BF16 && hardware.capability >= 80))
    return Unit::TensorCores;
  const bool is_wide = std::max(sizes.depth, sizes.width) > kWidestHeadOfSmallBlocks;
  const int64_t tasks =
      sizes.batches * ceil_div(sizes.rows, 64) * std::max<int64_t>(sizes.keys / kMostUnsplitKeys, 1);
  const bool splits = sizes.dtype == DType::F32 && hardware.splits_floats() &&
                      sizes.steady_for == VaryingSizes::None &&
                      sizes.rows > (is_wide ? kMostUnsplitRowsOfWideHead : kMostUnsplitFloatRows) &&
                      2 * tasks >= hardware.multiprocessors;
  return splits ? Unit::SplitFloats : Unit::Floats;
}

/// The likely fastest first. Tall warps use each key more often, which pays once their blocks fill the GPU.
std::vector<AttentionTile> candidate_tiles(const AttentionSizes& sizes, const Hardware& hardware) {
  const int64_t head = std::max(sizes.depth, sizes.width);
  const auto fills_gpu = [&](int64_t rows) {
    return sizes.steady_for == VaryingSizes::None && 2 * sizes.rows > rows &&
           sizes.batches * ceil_div(sizes.rows, rows) >= 2 * hardware.multiprocessors;
  };
  std::vector<AttentionTile> tiles;
  const auto add = [&](const std::vector<AttentionTile>& more) {
    tiles.insert(tiles.end(), more.begin(), more.end());
  };
  const Unit unit = unit_of_warps(sizes, hardware);

  if (unit == Unit::SplitFloats) {
    if (has_few_rows(sizes, 16)) return {{1, 16, 16}};
    return {{4, 16, 32}, {4, 16, 16}, {8, 16, 16}};
  }
  if (unit == Unit::TensorCores) {
    if (has_few_rows(sizes, 16)) {
      const bool is_short = sizes.steady_for == VaryingSizes::None && sizes.keys <= kMostUnsplitKeys;
      if (is_short && sizes.batches >= 2 * hardware.multiprocessors)
        return {{1, 16, 64}, {1, 16, 32}, {1, 16, 16}};
      if (is_short && sizes.keys <= 64) return {{1, 16, 64, 4}, {1, 16, 32, 2}, {1, 16, 16}};
      return {{1, 16, 128, 8}, {1, 16, 64, 4}, {1, 16, 32, 2}, {1, 16, 16}};
    }
    if (head <= 128 && fills_gpu(128)) add({{4, 32, 64}, {4, 32, 32}});
    // A tile of 128 keys takes a third longer to compile, and an encoder of any length gains nothing by it.
    if (head <= 64 && sizes.steady_for != VaryingSizes::Queries) add({{4, 16, 128}});
    add({{4, 16, 64}, {4, 16, 32}, {4, 16, 16}, {2, 16, 16}, {1, 16, 16}});
    return tiles;
  }
  if (has_few_rows(sizes, 4)) return {{1, 4, 32}, {1, 8, 16}, {1, 16, 8}};
  if (head <= 128 && fills_gpu(64)) add({{4, 16, 64}, {4, 16, 32}, {4, 16, 16}});
  if (fills_gpu(32)) add({{4, 8, 32}, {4, 8, 16}});
  add({{4, 4, 64}, {4, 4, 32}, {4, 8, 16}, {2, 8, 16}, {1, 4, 32}, {1, 8, 16}, {1, 16, 8}});
  return tiles;
}

int resident_blocks(const AttentionSchedule& schedule, int shared_bytes, const Hardware& hardware) {
  const int keys = schedule.tile_keys / schedule.key_warps * (schedule.unit == Unit::SplitFloats ? 3 : 1);
  const int sums = schedule.warp_rows * (keys + schedule.padded_width) / kWarpThreads;
  return hardware.resident_blocks(schedule.threads(), std::min(sums + kSpareRegisters, kMostRegisters),
                                  shared_bytes);
}

/// As Attention in device/attention.cuh lays out its shared memory.
AttentionSchedule laid_out(const AttentionTile& tile, const AttentionSizes& sizes, const Hardware& hardware) {
  AttentionSchedule schedule{unit_of_warps(sizes, hardware), tile.warps, tile.warp_rows, tile.keys,
                             tile.key_warps};
  const bool uses_tensor_cores = schedule.unit != Unit::Floats;
  // Each pitch is an odd number of 16-byte runs, so rows that are read together fall in different banks.
  // Tensor cores read halves in rows of a multiple of 64 bytes swizzled instead.
  const auto bytes = static_cast<int>(size_of(sizes.dtype));
  const int run = kVectorBytes / bytes;
  const int lanes_per_row = uses_tensor_cores ? 1 : kWarpThreads * kRowsPerFloatThread / tile.warp_rows;
  schedule.padded_depth = static_cast<int>(round_up(sizes.depth, 2 * run));
  schedule.padded_width = static_cast<int>(round_up(sizes.width, std::max(2 * run, lanes_per_row)));
  const auto pitch_for = [&](int length) {
    return schedule.unit == Unit::TensorCores && length % (4 * run) == 0 ? length : length + run;
  };
  schedule.key_pitch = pitch_for(schedule.padded_depth);
  schedule.value_pitch = pitch_for(schedule.padded_width);
  schedule.query_pitch = std::max(schedule.padded_depth, schedule.padded_width) + run;

  constexpr int kBiasBytes = 8;
  schedule.stage_bytes = tile.keys * (schedule.key_pitch + schedule.value_pitch) * bytes;
  schedule.scratch_bytes = uses_tensor_cores ? 0 : schedule.rows() * tile.keys * int{sizeof(float)};
  schedule.shared_bytes = schedule.rows() * schedule.query_pitch * bytes + schedule.scratch_bytes +
                          2 * (schedule.stage_bytes + tile.keys * kBiasBytes);
  schedule.resident_blocks = resident_blocks(schedule, schedule.shared_bytes, hardware);
  if (tile.key_warps > 1)
    schedule.resident_blocks = std::min(schedule.resident_blocks, kEnoughDecodingBlocks);
  return schedule;
}

void split_keys(AttentionSchedule& schedule, const AttentionSizes& sizes, const Hardware& hardware) {
  const int64_t blocks = sizes.batches * ceil_div(sizes.rows, schedule.rows());
  const bool splits_floats = schedule.unit == Unit::SplitFloats;
  const int wanted_blocks = splits_floats ? std::min(schedule.resident_blocks, kEnoughSplitFloatBlocks)
                            : schedule.warps == 1 ? schedule.resident_blocks
                                                  : 1;
  const int64_t room = int64_t{hardware.multiprocessors} * wanted_blocks;
  const int64_t shortest = splits_floats
                               ? kFewestSplitFloatKeys
                               : std::max<int64_t>(schedule.tile_keys, kSplitKeysPerRow * schedule.rows());
  const bool is_steady = sizes.steady_for != VaryingSizes::None;
  const int cluster = hardware.most_cluster_blocks();
  const bool suits_cluster =
      !is_steady && schedule.key_warps > 1 && cluster > 1 && sizes.keys <= cluster * kMostKeysOfClusterBlock;
  const int64_t most = suits_cluster ? cluster : kMostSplits;
  const int64_t wanted =
      std::clamp<int64_t>(std::min(room / blocks, ceil_div(sizes.keys, shortest)), 1, most);
  const bool may_split = !is_steady || has_few_rows(sizes, kMostRowsOfSteadySplits);
  schedule.split_keys = round_up(
      ceil_div(sizes.keys, may_split && sizes.keys > kMostUnsplitKeys ? wanted : 1), schedule.tile_keys);
  schedule.splits = ceil_div(sizes.keys, schedule.split_keys);
  schedule.splits_keys = is_steady ? may_split : schedule.splits > 1 || schedule.key_warps > 1;
}

int64_t task_count(const AttentionSizes& sizes, int64_t rows) {
  return sizes.batches * ceil_div(sizes.rows, rows);
}

struct WarpgroupTasks {
  int groups = 0;
  int64_t split_keys = 0;
};

double estimated_time(const WarpgroupTasks& tasks, const AttentionSizes& sizes, const Hardware& hardware) {
  const int64_t splits = ceil_div(sizes.keys, tasks.split_keys);
  const int64_t count = task_count(sizes, 64 * tasks.groups) * splits;
  const int64_t elements = tasks.groups * tasks.split_keys *
                           (std::max<int64_t>(sizes.depth, 64) + std::max<int64_t>(sizes.width, 64));
  const double work = kGroupTimePerElement * static_cast<double>(elements) / kSpeedOfGroups[tasks.groups - 1];
  double time = static_cast<double>(ceil_div(count, hardware.multiprocessors)) * (kTaskTime + work);
  if (sizes.ranges_vary) {  // as under a causal mask, where short tasks fill in beside long ones
    const double seen =
        1 - 0.5 * static_cast<double>(std::min(sizes.rows, sizes.keys)) / static_cast<double>(sizes.keys);
    time = std::max(kTaskTime + work,
                    static_cast<double>(count) / hardware.multiprocessors * (kTaskTime + seen * work));
  }
  const auto sums = static_cast<double>(splits * sizes.batches * sizes.rows * sizes.width);
  return time + (splits > 1 ? kJoiningTime + kTimePerJoinedSum * sums : 0);
}

/// Fewer groups, or splits of the keys, make more tasks where those would leave multiprocessors idle.
WarpgroupTasks choose_tasks(const AttentionSizes& sizes, int tile_keys, const Hardware& hardware) {
  const bool wastes_diagonal = sizes.ranges_vary && sizes.keys < 2048;
  const bool may_take_three =
      std::max(sizes.depth, sizes.width) <= 64 && !sizes.bias_comes_in_runs && !wastes_diagonal;
  std::vector<WarpgroupTasks> choices;
  for (int groups = 1; groups <= (may_take_three ? 3 : 2); ++groups) {
    const int64_t tasks = task_count(sizes, 64 * groups);
    const int64_t most_splits = tasks < hardware.multiprocessors ? 2 * hardware.multiprocessors / tasks : 1;
    for (int64_t splits = 1; splits <= std::min<int64_t>(most_splits, kMostSplits); ++splits)
      choices.push_back({groups, round_up(ceil_div(sizes.keys, splits), tile_keys)});
  }
  return std::ranges::min(
      choices, {}, [&](const WarpgroupTasks& tasks) { return estimated_time(tasks, sizes, hardware); });
}

/// As WarpgroupAttention in device/attention_warpgroups.cuh lays out its shared memory.
std::optional<AttentionSchedule> schedule_warpgroups(const AttentionSizes& sizes, const Hardware& hardware) {
  constexpr int kPanelColumns = 64;
  constexpr int kAlignmentAndBarrierBytes = 1024 + 128;
  const bool suits_one_tile =
      sizes.depth >= kNarrowestHeadOfOneTile && 2 * task_count(sizes, 64) >= hardware.multiprocessors;
  if (!hardware.has_warpgroups() || !is_half(sizes.dtype) || !sizes.comes_in_runs ||
      sizes.steady_for != VaryingSizes::None || sizes.rows < kFewestWarpgroupRows ||
      sizes.keys < (suits_one_tile ? kFewestKeysOfOneTile : kFewestWarpgroupKeys))
    return std::nullopt;
  const bool is_wide = std::max(sizes.depth, sizes.width) > 128;
  const int tile_keys = is_wide ? 64 : 128;
  const auto [groups, split_keys] = choose_tasks(sizes, tile_keys, hardware);
  AttentionSchedule schedule{.unit = Unit::Warpgroups,
                             .warps = groups * kWarpgroupWarps,
                             .tile_keys = tile_keys,
                             .query_stages = groups == 3 ? 2 : 1,
                             .holds_queries = groups < 3 && !is_wide,
                             .stages_bias = sizes.bias_comes_in_runs,
                             .padded_depth = static_cast<int>(round_up(sizes.depth, 16)),
                             .padded_width = static_cast<int>(round_up(sizes.width, kPanelColumns)),
                             .resident_blocks = 1,
                             .splits_keys = split_keys < sizes.keys,
                             .splits = ceil_div(sizes.keys, split_keys),
                             .split_keys = split_keys};
  const auto bytes = static_cast<int>(size_of(sizes.dtype));
  const auto depth = static_cast<int>(round_up(sizes.depth, kPanelColumns));
  const int stage_bytes = schedule.tile_keys *
                          (depth + schedule.padded_width + (schedule.stages_bias ? schedule.rows() : 0)) *
                          bytes;
  const int other_bytes = schedule.query_stages * schedule.rows() * depth * bytes + kAlignmentAndBarrierBytes;
  schedule.stages = std::min(kMostWarpgroupStages, (hardware.shared_per_block - other_bytes) / stage_bytes);
  schedule.shared_bytes = other_bytes + schedule.stages * stage_bytes;
  return schedule.stages >= 2 ? std::optional(schedule) : std::nullopt;
}

Joiner joiner_for(const AttentionSchedule& schedule, const AttentionSizes& sizes, const Hardware& hardware) {
  if (sizes.steady_for != VaryingSizes::None) return Joiner::Block;
  if (schedule.key_warps > 1 && schedule.splits <= hardware.most_cluster_blocks() &&
      (schedule.splits == 1 || schedule.blocks <= hardware.multiprocessors))
    return Joiner::Cluster;
  return sizes.batches * sizes.rows >= kFewestRowsJoinedByThread ? Joiner::Thread : Joiner::Block;
}

void deal_tasks(AttentionSchedule& schedule, const AttentionSizes& sizes, const Hardware& hardware) {
  const int64_t lines = sizes.batches * schedule.splits;
  const int64_t line_bytes = schedule.split_keys * (sizes.depth + sizes.width) * size_of(sizes.dtype);
  if (sizes.ranges_vary)
    schedule.section = std::clamp<int64_t>(hardware.cache_bytes / kCachePerSection / line_bytes, 1, lines);
  schedule.tasks = schedule.blocks = task_count(sizes, schedule.rows()) * schedule.splits;
  schedule.joiner = joiner_for(schedule, sizes, hardware);
  if (schedule.unit != Unit::Warpgroups) {
    const int64_t at_once = int64_t{hardware.multiprocessors} * schedule.resident_blocks;
    if (sizes.ranges_vary && schedule.tasks <= kMostWavesOfOneSection * at_once) schedule.section = lines;
    return;
  }
  const int64_t pairs = ceil_div(schedule.tasks, 2);
  if (!sizes.ranges_vary || schedule.section == lines) {
    schedule.blocks = std::min<int64_t>(schedule.tasks, hardware.multiprocessors);
  } else if (static_cast<double>(pairs) >=
             kLeastShareForPairs * static_cast<double>(round_up(pairs, hardware.multiprocessors))) {
    schedule.section = 0;
    schedule.blocks = std::min<int64_t>(pairs, hardware.multiprocessors);
  }
}

/// Without the warps and the keys that a short sequence, as a window of an image is, would leave idle.
AttentionTile fitted(AttentionTile tile, const AttentionSizes& sizes, const Hardware& hardware) {
  constexpr int64_t kKeysOfFragment = 16;
  if (sizes.steady_for != VaryingSizes::None || tile.key_warps > 1 ||
      unit_of_warps(sizes, hardware) == Unit::Floats)
    return tile;
  tile.keys = static_cast<int>(std::min<int64_t>(tile.keys, round_up(sizes.keys, kKeysOfFragment)));
  tile.warps = static_cast<int>(std::min<int64_t>(tile.warps, ceil_div(sizes.rows, tile.warp_rows)));
  return tile;
}

std::optional<AttentionSchedule> schedule_warps(const AttentionSizes& sizes, const Hardware& hardware) {
  const std::vector<AttentionTile> tiles = candidate_tiles(sizes, hardware);
  const int enough = tiles[0].warps == 1 ? kEnoughDecodingBlocks : kEnoughWarps;
  const auto useful_warps = [&](const AttentionSchedule& schedule) {
    return std::min(schedule.warps * schedule.resident_blocks, enough);
  };
  AttentionSchedule best;
  for (const AttentionTile& tile : tiles) {
    const AttentionSchedule schedule = laid_out(fitted(tile, sizes, hardware), sizes, hardware);
    if (useful_warps(schedule) > useful_warps(best)) best = schedule;
  }
  if (best.resident_blocks == 0) return std::nullopt;
  split_keys(best, sizes, hardware);
  // Short keys need one stage, which leaves room for more blocks. One source for all lengths is ready for
  // those.
  const int one_stage_bytes = best.shared_bytes - best.stage_bytes;
  const bool has_one_tile = best.key_warps == 1 && sizes.keys <= best.tile_keys;
  if (has_one_tile) best.shared_bytes = one_stage_bytes;
  if (sizes.steady_for == VaryingSizes::Queries || (has_one_tile && sizes.steady_for == VaryingSizes::None))
    best.resident_blocks = resident_blocks(best, one_stage_bytes, hardware);
  best.resident_blocks = std::min(best.resident_blocks, kMostPromisedBlocks);
  // With room for more, the splits would crowd onto some multiprocessors, and take the cache from the next
  // kernel.
  if (best.key_warps > 1 &&
      hardware.resident_blocks(best.threads(), 1, best.shared_bytes) > kEnoughDecodingBlocks)
    best.shared_bytes = hardware.shared_for_at_most(kEnoughDecodingBlocks);
  return best;
}

}  // namespace

std::optional<AttentionSchedule> schedule_attention(const AttentionSizes& sizes, const Hardware& hardware) {
  if (std::max(sizes.depth, sizes.width) > kLargestHead) return std::nullopt;
  std::optional<AttentionSchedule> schedule = schedule_warpgroups(sizes, hardware);
  if (!schedule) schedule = schedule_warps(sizes, hardware);
  if (schedule) deal_tasks(*schedule, sizes, hardware);
  return schedule;
}

}  // namespace graphrun::codegen::cuda
