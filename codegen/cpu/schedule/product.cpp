#include "codegen/cpu/schedule/product.h"

#include <algorithm>
#include <limits>

#include "codegen/cpu/calls.h"
#include "codegen/cpu/schedule/rewrites.h"
#include "graph/format.h"

namespace graphrun::codegen::cpu {
namespace {

/// Each row of a tile takes a general register for its address.
constexpr int kMostTileRows = 10;

/// A tile is two vectors wide with 16 registers, and four with 32, which leaves six rows of sums to both.
constexpr int kRegistersPerTileVector = 8;

/// Sums that the epilogue should find in the first-level cache.
constexpr int64_t kHotSumsBytes = 16384;

/// Enough to hide the cost of a call, and few enough for the next block's rows to be fetched beside them.
constexpr int64_t kTilesPerCall = 16;

/// Shallow tiles are more, until a call goes through this many vectors of a panel.
constexpr int64_t kVectorsPerCall = 640;
constexpr int64_t kVectorsWorthOfStartingTile = 8;

/// Fewer tiles in a column do not repay compiling one for their epilogue.
constexpr int64_t kFewestFinishingTiles = 4;

/// Fetching a line of weights takes about as long as using it for this many rows.
constexpr int64_t kRowsWorthOfFetchingWeights = 8;

/// Of larger weights, too little is left in the cache from one run to the next.
constexpr int64_t kMostCachesAlternating = 8;

/// Along the rows, a thread finds some of them in its cache, from the step before. So going down the columns
/// must fetch this much less.
constexpr double kPreferenceForRows = 1.25;

/// The shares of the second-level cache. It holds a block of the left operand, the panel in use and the next
/// one. The examples are for 1 MB, f32 and a tile of 6 by 64, so that a line of a panel is 256 bytes.
struct CacheShares {
  explicit CacheShares(int64_t bytes)
      : whole_panel(bytes / 5),
        cut_panel(bytes / 8),
        resident_weights(bytes / 3),
        left_block(bytes * 2 / 5),
        unfinished_sums(bytes / 4),
        finished_rows(bytes / 2) {}

  int64_t whole_panel;       // k is not cut up to here: 819 lines
  int64_t cut_panel;         // beyond, a stretch of k is this long: 512 lines
  int64_t resident_weights;  // all the weights stay cached: 256 by 320
  int64_t left_block;        // otherwise the rows that share a panel: 204 of 512 elements
  int64_t unfinished_sums;   // of those rows, between stretches of k: 204 by 320
  int64_t finished_rows;     // with resident weights, the result that tiles write themselves: 409 rows of 320
};

Product matmul_product(const Kernel& kernel) {
  Head::Operand left = kernel.head->operands[0];
  const Head::Operand& right = kernel.head->operands[1];
  Product product{.dtype = kernel.head->operation.type.dtype,
                  .run_offsets = {0},
                  .run_length = left.shape.back(),
                  .columns = right.shape.back(),
                  .right_depth_stride = right.strides.end()[-2],
                  .right_column_stride = right.strides.back()};
  if (is_half(product.dtype)) {
    product.staging = widening_copy(left, product.dtype);
    left.strides = row_major_strides(left.shape);
  }
  // Batch axes that share the right operand are only more rows.
  int64_t row_axes = 1;
  while (row_axes + 1 < std::ssize(right.shape) && right.strides.end()[-2 - row_axes] == 0) ++row_axes;
  product.left_batches = leading_axes(left, row_axes + 1);
  product.right_batches = leading_axes(right, row_axes + 1);
  product.rows = Strided{{left.shape.end() - 1 - row_axes, left.shape.end() - 1},
                         {left.strides.end() - 1 - row_axes, left.strides.end() - 1}}
                     .merged();
  return product;
}

/// If the windows that meet padding are less than half as much to copy as the input.
std::optional<PaddedWindows> few_padded_windows(const Kernel& kernel) {
  const ir::Operation& operation = kernel.head->operation;
  if (operation.as<ir::ConvSettings>().groups != 1 ||
      operation.as<ir::ConvSettings>().dilations != Integers{1, 1} || is_half(operation.type.dtype))
    return std::nullopt;
  const PaddedWindows windows{window_axis(kernel, 1), window_axis(kernel, 2),
                              kernel.head->operands[0].shape.back()};
  const auto& [down, across, channels] = windows;
  const bool are_few =
      windows.on_border() < windows.per_image() &&
      2 * windows.on_border() * down.taps * across.taps < down.input_extent * across.input_extent;
  return are_few ? std::optional(windows) : std::nullopt;
}

Product conv_product(const Kernel& kernel, bool sizes_vary) {
  const auto& settings = kernel.head->operation.as<ir::ConvSettings>();
  const Shape& input = kernel.head->operands[0].shape;
  const Shape& weights = kernel.head->operands[1].shape;
  const size_t last = input.size() - 1;
  Product product{.dtype = kernel.head->operation.type.dtype,
                  .columns = weights[0] / settings.groups,
                  .right_depth_stride = 1,
                  .right_column_stride = element_count(weights) / weights[0],
                  .batches_are_groups = true};

  Shape padded = input;
  bool is_shifted = false;
  for (size_t axis = 1; axis < last; ++axis) {
    const int64_t reach = (kernel.extents[axis] - 1) * settings.strides[axis - 1] +
                          (weights[axis] - 1) * settings.dilations[axis - 1] + 1;
    padded[axis] = std::max(input[axis], reach);
    is_shifted |= settings.before[axis - 1] != 0;
  }
  if (is_shifted || padded != input || is_half(product.dtype)) {
    product.padded_windows = few_padded_windows(kernel);
    if (!product.padded_windows && sizes_vary && !is_half(product.dtype)) {
      product.padding = {input, settings.before, padded};
    } else if (!product.padded_windows) {
      product.staging = padding_copy(input, settings.before, padded, product.dtype);
    }
  }

  const Integers strides = row_major_strides(product.staging || product.padding ? padded : input);
  Strided rows{{kernel.extents[0]}, {strides[0]}};
  Strided taps;
  for (size_t axis = 1; axis < last; ++axis) {
    rows.shape.push_back(kernel.extents[axis]);
    rows.strides.push_back(strides[axis] * settings.strides[axis - 1]);
    taps.shape.push_back(weights[axis]);
    taps.strides.push_back(strides[axis] * settings.dilations[axis - 1]);
  }
  product.run_length = weights.back();
  if (!taps.shape.empty() && taps.strides.back() == product.run_length) {
    product.run_length *= taps.shape.back();
    taps.shape.back() = 1;
  }
  product.rows = rows.merged();
  product.run_offsets.resize(taps.size());
  taps.merged().offsets(0, taps.size(), product.run_offsets.data());
  product.left_batches = {{settings.groups}, {weights.back()}};
  product.right_batches = {{settings.groups}, {product.columns * product.right_column_stride}};
  return product;
}

std::vector<DepthBlock> cut_depth(const Product& product, int64_t most) {
  const int64_t runs = std::ssize(product.run_offsets);
  if (most >= product.depth()) return {{0, runs, 0, product.run_length}};
  // Only between chains, so that the cuts leave the bits as they are.
  const int64_t runs_per_chain = std::max<int64_t>(kLongestChain / product.run_length, 1);
  const int64_t runs_per_block = even_block(runs, most / product.run_length, runs_per_chain);
  const int64_t length =
      most >= product.run_length ? product.run_length : even_block(product.run_length, most, kLongestChain);
  std::vector<DepthBlock> blocks;
  for (int64_t run = 0; run < runs; run += runs_per_block) {
    for (int64_t start = 0; start < product.run_length; start += length) {
      blocks.push_back(
          {run, std::min(runs_per_block, runs - run), start, std::min(length, product.run_length - start)});
    }
  }
  return blocks;
}

/// The blocks that one operand is cut into.
struct OperandBlocks {
  int64_t count;
  double bytes;
};

/// What a thread fetches for a stretch of tasks, which go through all of `inner` for each of `outer`.
double bytes_fetched(int64_t tasks, const OperandBlocks& outer, const OperandBlocks& inner,
                     const Machine& machine) {
  const auto fetches = [&](int64_t distinct, double reused_bytes) {
    return static_cast<double>(2 * reused_bytes <= static_cast<double>(machine.cache_bytes) ? distinct
                                                                                            : tasks);
  };
  return outer.bytes * fetches(ceil_div(tasks, inner.count), outer.bytes) +
         inner.bytes * fetches(std::min(tasks, inner.count), inner.bytes * static_cast<double>(inner.count));
}

/// Small blocks share the work out evenly, but each thread then fetches more of the operands.
void share_among_threads(const Product& product, const Machine& machine, ProductSchedule& schedule) {
  const int64_t rows = product.rows.size();
  const int64_t batches = product.left_batches.size();
  const double sums = static_cast<double>(rows) * static_cast<double>(product.columns);
  const double cycles_per_sum =
      static_cast<double>(product.depth()) / (kMultiplyAddsPerCycle * schedule.tile.lanes);
  const auto line_bytes = static_cast<double>(product.depth() * size_of(product.dtype));
  const auto row_bytes =
      static_cast<double>(product.run_length * size_of(product.dtype));  // neighbours share the other runs
  const Integers widths =
      finer_blocks(product.columns, schedule.block_columns, schedule.tile.width(), machine.threads);
  double least = std::numeric_limits<double>::infinity();
  for (const int64_t height : finer_blocks(rows, schedule.block_rows, schedule.tile.rows, machine.threads)) {
    for (const int64_t width : widths) {
      const OperandBlocks left{ceil_div(rows, height), static_cast<double>(height) * row_bytes};
      const OperandBlocks right{ceil_div(product.columns, width), static_cast<double>(width) * line_bytes};
      const int64_t tasks = batches * left.count * right.count;
      const double along_rows = bytes_fetched(ceil_div(tasks, machine.threads), left, right, machine);
      const double down_columns = bytes_fetched(ceil_div(tasks, machine.threads), right, left, machine);
      const bool goes_down = kPreferenceForRows * down_columns < along_rows;
      const double cycles =
          cycles_to_finish(static_cast<double>(batches) * sums * cycles_per_sum, tasks,
                           static_cast<double>(std::min(height, rows) * width) * cycles_per_sum,
                           machine.threads) +
          (goes_down ? down_columns : along_rows) / kFarBytesPerCycle;
      if (cycles >= least) continue;
      least = cycles;
      schedule.block_rows = height;
      schedule.block_columns = width;
      schedule.goes_down_columns = goes_down;
    }
  }
}

}  // namespace

int64_t Strided::offset(int64_t position) const {
  int64_t sum = 0;
  for (size_t axis = shape.size(); axis-- > 0 && position > 0; position /= shape[axis])
    sum += position % shape[axis] * strides[axis];
  return sum;
}

void Strided::offsets(int64_t first, int64_t count, int64_t* out) const {
  const int64_t extent = shape.back();
  const int64_t stride = strides.back();
  for (int64_t done = 0; done < count;) {
    const int64_t start = offset(first + done);
    const int64_t run = std::min(count - done, extent - (first + done) % extent);
    for (int64_t i = 0; i < run; ++i) out[done++] = start + i * stride;
  }
}

bool Strided::is_ascending() const {
  int64_t span = 0;
  for (size_t axis = shape.size(); axis-- > 0; span += (shape[axis] - 1) * strides[axis]) {
    if (shape[axis] > 1 && strides[axis] < span) return false;
  }
  return true;
}

Strided Strided::merged() const {
  Strided result{{1}, {0}};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    if (result.shape.back() == 1 || result.strides.back() == shape[axis] * strides[axis]) {
      result.shape.back() *= shape[axis];
      result.strides.back() = strides[axis];
    } else {
      result.shape.push_back(shape[axis]);
      result.strides.push_back(strides[axis]);
    }
  }
  return result;
}

Strided leading_axes(const Head::Operand& operand, int64_t dropped) {
  return Strided{{operand.shape.begin(), operand.shape.end() - dropped},
                 {operand.strides.begin(), operand.strides.end() - dropped}}
      .merged();
}

Product product_of(const Kernel& kernel, bool sizes_vary) {
  Product product = kernel.head->operation.primitive == ir::Primitive::Conv ? conv_product(kernel, sizes_vary)
                                                                            : matmul_product(kernel);
  product.right_is_constant = kernel.buffers[kernel.head->operands[1].buffer].is_constant;
  return product;
}

std::optional<TileShape> wide_tile_for(const Product& product, const TileShape& tile) {
  constexpr int64_t kSumsInFlight = 8;  // two multipliers, each with a latency of four cycles
  const auto panels = static_cast<int>(kSumsInFlight / (product.rows.size() * tile.vectors));
  if (!product.right_is_constant || panels < 2 || product.rows.size() >= tile.rows ||
      product.columns < panels * tile.width())
    return std::nullopt;
  return TileShape{.dtype = tile.dtype,
                   .rows = static_cast<int>(product.rows.size()),
                   .vectors = panels * tile.vectors,
                   .lanes = tile.lanes,
                   .panels = panels};
}

TileShape choose_tile(DType dtype, int64_t columns, Isa isa) {
  const auto lanes = static_cast<int>(isa.vector_bytes / size_of(compute_dtype(dtype)));
  const int64_t total = ceil_div(columns, lanes);
  int vectors = static_cast<int>(std::min<int64_t>(total, isa.vector_registers / kRegistersPerTileVector));
  // A last panel of one or two vectors has too few sums to keep the multipliers busy.
  if (vectors == 4 && total < 16 && (total % 4 == 1 || total % 4 == 2) && total % 3 != 1) vectors = 3;
  // Besides the sums: a line of the panel, an element of a row, and without FMA their product.
  const int spare = isa.vector_registers - vectors - (isa.has(Feature::Fma) ? 1 : 2);
  return {dtype, std::min(vectors == 3 ? 8 : kMostTileRows, spare / vectors), vectors, lanes};
}

std::string to_string(const TileShape& tile) {
  return format("tile of {} by {} {}, prefetching every {} steps", tile.rows, tile.width(), tile.dtype,
                tile.steps_per_prefetch);
}

ProductSchedule schedule_product(const Product& product, const Epilogue& epilogue, const Machine& machine) {
  ProductSchedule schedule{.tile = choose_tile(product.dtype, product.columns, machine.isa)};
  const TileShape& tile = schedule.tile;
  const int64_t rows = product.rows.size();
  const int64_t columns = round_up(product.columns, tile.lanes);
  const int64_t depth = product.depth();
  const int64_t sum_bytes = size_of(compute_dtype(product.dtype));

  const CacheShares cache(machine.cache_bytes);
  const int64_t line_bytes = std::max<int64_t>(tile.width() * sum_bytes, 4 * kCacheLine);
  const bool cuts_depth = depth * line_bytes > cache.whole_panel && rows > tile.rows;
  schedule.depth_blocks =
      cut_depth(product, cuts_depth || !product.right_is_constant ? cache.cut_panel / line_bytes : depth);
  schedule.weights_stay_cached =
      product.right_is_constant && depth * columns * size_of(product.dtype) <= cache.resident_weights;
  schedule.finishes_in_registers = epilogue.is_light() && compute_dtype(product.dtype) == DType::F32 &&
                                   rows >= kFewestFinishingTiles * tile.rows;
  if (schedule.weights_stay_cached) {
    // Whole rows at a time, so that the operands and the result are each read in order.
    schedule.block_columns = even_block(columns, kHotSumsBytes / sum_bytes, tile.width());
    const int64_t sums_bytes = schedule.finishes_in_registers ? cache.finished_rows : kHotSumsBytes;
    const int64_t tiles =
        std::max(kTilesPerCall, kVectorsPerCall / (depth * tile.vectors + kVectorsWorthOfStartingTile));
    const int64_t most_rows = std::min(sums_bytes / sum_bytes / schedule.block_columns, tiles * tile.rows);
    schedule.block_rows = even_block(rows, most_rows, tile.rows);
  } else {
    const DepthBlock& block = schedule.depth_blocks[0];
    const int64_t row_bytes = std::max(block.runs * block.length, 4 * tile.width()) * sum_bytes;
    schedule.block_rows = even_block(rows, cache.left_block / row_bytes, tile.rows);
    // Between the stretches of k, the sums of all columns that share the left block are in that cache too.
    const int64_t sums_bytes = schedule.depth_blocks.size() > 1 ? cache.unfinished_sums : kHotSumsBytes;
    schedule.block_columns = even_block(columns, sums_bytes / sum_bytes / schedule.block_rows, tile.width());
  }

  const int64_t column_bytes = depth * size_of(product.dtype);
  schedule.alternates = product.right_is_constant && rows <= tile.rows &&
                        columns * column_bytes > machine.cache_bytes / 2 &&
                        columns * column_bytes <= kMostCachesAlternating * machine.cache_bytes;
  if (schedule.alternates) {
    const int64_t width = wide_tile_for(product, tile).value_or(tile).width();
    schedule.block_columns =
        std::min(schedule.block_columns, even_block(columns, cache.cut_panel / column_bytes, width));
  }

  const double lines = static_cast<double>(product.left_batches.size() * depth) *
                       static_cast<double>(ceil_div(columns, tile.lanes));
  schedule.cycles = static_cast<int64_t>(std::min(
      1e18, lines * static_cast<double>(rows + kRowsWorthOfFetchingWeights) / kMultiplyAddsPerCycle));
  if (machine.threads > 1) share_among_threads(product, machine, schedule);
  return schedule;
}

}  // namespace graphrun::codegen::cpu
