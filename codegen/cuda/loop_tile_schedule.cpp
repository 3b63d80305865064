#include "codegen/cuda/loop_tile_schedule.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace graphrun::codegen::cuda {
namespace {

/// See TileProduct.
constexpr int64_t kRowsOfFragment = 8;
constexpr int64_t kColumnsOfFragment = 16;
constexpr int64_t kBytesOfStep = 64;
constexpr int64_t kRegistersOfStep = 8;

constexpr int64_t kLoopTileWarps = kLoopTileThreads / kWarpThreads;
constexpr int64_t kMostLoopTileRows = 64;
constexpr int64_t kMostLoopTileUnits = 256;
constexpr int64_t kMostLoopRegisters = 255;
constexpr int64_t kRegistersBesideCells = 36;
constexpr int64_t kWorkingRegistersOfCell = 2;
constexpr int64_t kRegistersOfPoll = 4;
constexpr int64_t kFewestPolledAtOnce = 4;
constexpr int64_t kMostPolledAtOnce = 8;

/// Where the batch varies, the best tiles for each of these get a kernel, which is compiled when it is first
/// needed.
constexpr int64_t kLoopBatches[] = {8, 32, 128, 256, 512, 1024};

/// Fitted to LSTMs on an H200. An exchange waits for the slowest of its blocks.
constexpr double kCyclesOfExchange = 700;
constexpr double kCyclesOfDoubledSlices = 215;
constexpr double kExchangedBytesPerCycle = 31;  // by one block
constexpr double kAllExchangedBytesPerCycle = 2900;
constexpr double kLatencyOfFragment = 50;
constexpr double kCyclesOfFragment = 1.4;
constexpr double kCyclesOfCellExpression = 7.5;
constexpr double kLatencyOfCell = 180;

bool multiplies_fragments(DType dtype, const Hardware& hardware) {
  if (dtype == DType::F32) return hardware.splits_floats();
  return hardware.capability >= (dtype == DType::F16 ? 75 : 80);
}

class LoopTiler {
 public:
  LoopTiler(const LoopRows& units, const Hardware& hardware, int64_t rows, int64_t tile_units)
      : loop_(units),
        hardware_(hardware),
        width_(units.kernel.extents[LoopRows::kPoint]),
        tile_{.rows = rows,
              .units = tile_units,
              .slices = ceil_div(width_, tile_units),
              .matrices = units.kernel.extents[LoopRows::kMatrix]} {}

  std::optional<LoopTileSchedule> schedule() {
    for (size_t phase = 0; phase < loop_.phases.size(); ++phase) {
      if (loop_.phases[phase].product && !add_product(phase)) return std::nullopt;
    }
    add_cells();
    for (LoopTileSchedule::Operand& operand : tile_.operands)
      operand.shared_offset = take_shared(tile_.rows * operand.pitch * size_of(dtype_of(operand.buffer)));
    const int64_t spare =
        std::min<int64_t>(hardware_.registers_per_multiprocessor / kLoopTileThreads, kMostLoopRegisters) -
        registers_;
    tile_.polled_at_once = std::clamp(spare / kRegistersOfPoll, kFewestPolledAtOnce, kMostPolledAtOnce);
    tile_.tiles_at_once = hardware_.multiprocessors / (tile_.slices * tile_.matrices);
    const bool fits =
        spare >= 0 && tile_.shared_bytes <= hardware_.shared_per_block && tile_.tiles_at_once > 0;
    return fits ? std::optional(tile_) : std::nullopt;
  }

 private:
  DType dtype_of(int buffer) const { return loop_.kernel.buffers[buffer].dtype; }

  int64_t take_shared(int64_t bytes) { return std::exchange(tile_.shared_bytes, tile_.shared_bytes + bytes); }

  size_t operand_for(int buffer) {
    const auto known = std::ranges::find(tile_.operands, buffer, &LoopTileSchedule::Operand::buffer);
    if (known != tile_.operands.end()) return known - tile_.operands.begin();
    const int64_t length = loop_.row_length(buffer) / width_ * tile_.slices * tile_.units;
    tile_.operands.push_back({buffer, length * size_of(dtype_of(buffer))});
    if (tile_.slices > 1)
      tile_.fixed_cycles += kCyclesOfExchange + kCyclesOfDoubledSlices * std::log2(tile_.slices);
    return tile_.operands.size() - 1;
  }

  /// The cost counts a warp's products, its loads of the rows, and its part of adding up the splits.
  LoopTileSchedule::Product share_among_warps(int64_t columns, int64_t row_bytes) const {
    std::optional<LoopTileSchedule::Product> best;
    const auto cost = [](const LoopTileSchedule::Product& product) {
      return 2 * product.column_tiles * product.steps + product.steps +
             product.column_tiles * product.splits / 4;
    };
    for (int64_t splits = 1; splits <= kLoopTileWarps; splits *= 2) {
      const LoopTileSchedule::Product product{
          .splits = splits,
          .column_tiles = ceil_div(columns, kLoopTileWarps / splits * kColumnsOfFragment),
          .steps = ceil_div(row_bytes, splits * kBytesOfStep)};
      if (!best || cost(product) < cost(*best)) best = product;
    }
    return *best;
  }

  bool add_product(size_t number) {
    const LoopRows::Phase& phase = loop_.phases[number];
    const DType dtype = dtype_of(phase.product->weights);
    if (!multiplies_fragments(dtype, hardware_) || dtype_of(phase.product->row) != dtype ||
        tile_.units * size_of(dtype) % kVectorBytes != 0)
      return false;
    const size_t index = operand_for(phase.product->row);
    LoopTileSchedule::Operand& operand = tile_.operands[index];
    const int64_t columns = phase.points / width_ * tile_.units;
    LoopTileSchedule::Product product = share_among_warps(columns, operand.row_bytes);
    product.phase = number;
    product.operand = index;

    // Both pitches keep a warp's rows in different banks.
    const int64_t steps = product.splits * product.steps;
    operand.pitch = std::max(operand.pitch, (steps | 1) * kBytesOfStep / size_of(dtype));
    product.pitch = round_up(columns, product.column_tiles * kColumnsOfFragment) + 4;
    const int64_t sum_bytes = product.splits * product.pitch * size_of(DType::F32);
    product.shared_offset = take_shared(tile_.rows * sum_bytes);
    tile_.products.push_back(product);

    const bool splits_floats = dtype == DType::F32;
    const int chained = splits_floats ? 6 : 2;  // the fragments of a step, of which each waits for the last
    tile_.latency += chained * kLatencyOfFragment;
    const int64_t held = product.column_tiles * product.steps;
    registers_ += held * kRegistersOfStep * (splits_floats ? 2 : 1) + 4 * product.column_tiles;
    tile_.cycles_of_eight_rows += static_cast<double>(kLoopTileWarps * held * chained) * kCyclesOfFragment;
    return true;
  }

  void add_cells() {
    const std::vector<Expr>& exprs = loop_.kernel.exprs;
    int64_t kept = std::ranges::count_if(exprs, [&](const Expr& expr) {
      return expr.kind == Expr::Kind::Load && !loop_.values[expr.buffer].is_passed_on();
    });
    kept += std::ranges::count(loop_.values, LoopValue::Role::State, &LoopValue::role);
    const int64_t cells = ceil_div(tile_.rows * tile_.units, kLoopTileThreads);
    registers_ += cells * (kept + kWorkingRegistersOfCell);
    tile_.fixed_cycles +=
        std::max(static_cast<double>(cells * std::ssize(exprs)) * kCyclesOfCellExpression, kLatencyOfCell);
  }

  const LoopRows& loop_;
  const Hardware& hardware_;
  const int64_t width_;
  LoopTileSchedule tile_;
  int64_t registers_ = kRegistersBesideCells;
};

std::vector<LoopTileSchedule> possible_loop_tiles(const LoopRows& units, const Hardware& hardware) {
  const int64_t width = units.kernel.extents[LoopRows::kPoint];
  constexpr int64_t kUnitStep = kVectorBytes / sizeof(float);
  std::vector<LoopTileSchedule> tiles;
  int64_t slices = 0;
  for (int64_t tile_units = kUnitStep; tile_units <= kMostLoopTileUnits && slices != 1;
       tile_units += kUnitStep) {
    if (ceil_div(width, tile_units) == slices) continue;  // a narrower tile makes as few
    for (int64_t rows = kRowsOfFragment; rows <= kMostLoopTileRows; rows *= 2) {
      if (auto tile = LoopTiler(units, hardware, rows, tile_units).schedule()) {
        slices = tile->slices;
        tiles.push_back(std::move(*tile));
      }
    }
  }
  return tiles;
}

}  // namespace

int64_t LoopTileSchedule::exchanged_row_bytes() const {
  int64_t bytes = 0;
  for (const Operand& operand : operands) bytes += operand.row_bytes;
  return slices > 1 ? bytes : 0;
}

double LoopTileSchedule::cycles(int64_t batch) const {
  const int64_t waves = ceil_div(ceil_div(batch, rows), tiles_at_once);
  if (waves > 1 && slices > 1) return std::numeric_limits<double>::infinity();
  const int64_t live = std::min(batch, rows);
  const auto row_bytes = static_cast<double>(exchanged_row_bytes());
  return latency +
         static_cast<double>(waves) *
             (fixed_cycles + static_cast<double>(ceil_div(live, kRowsOfFragment)) * cycles_of_eight_rows) +
         row_bytes * (static_cast<double>(live) / kExchangedBytesPerCycle +
                      static_cast<double>(batch * matrices * slices) / kAllExchangedBytesPerCycle);
}

std::vector<LoopTileSchedule> schedule_loop_tiles(const LoopRows& units, const Hardware& hardware) {
  const std::vector<LoopTileSchedule> tiles = possible_loop_tiles(units, hardware);
  const ir::Dim rows = units.kernel.extent(LoopRows::kRow);
  const Integers batches =
      rows.is_static() ? Integers{rows.fixed()} : Integers(std::begin(kLoopBatches), std::end(kLoopBatches));
  std::vector<LoopTileSchedule> chosen;
  auto last = tiles.end();
  for (const int64_t batch : batches) {
    const auto best =
        std::ranges::min_element(tiles, {}, [&](const LoopTileSchedule& tile) { return tile.cycles(batch); });
    if (best == last || !std::isfinite(best->cycles(batch))) continue;
    chosen.push_back(*best);
    last = best;
  }
  return chosen;
}

}  // namespace graphrun::codegen::cuda
