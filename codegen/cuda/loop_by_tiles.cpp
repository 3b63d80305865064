// A resident loop whose blocks each take a tile of rows by units: see device/loop_tile.cuh.
#include "codegen/cuda/device_code.h"
#include "codegen/cuda/loop_tile_schedule.h"
#include "codegen/cuda/loop_writer.h"
#include "codegen/cuda/resident_loop.h"
#include "codegen/loop_units.h"

namespace graphrun::codegen::cuda {
namespace {

/// What is passed on stays in the registers of its cell's thread, as own0, own1, ...
class LoopTileWriter : LoopWriter {
 public:
  LoopTileWriter(const LoopRows& units, const LoopTileSchedule& tile, bool is_backward)
      : LoopWriter(units, is_backward), tile_(tile), width_(units.kernel.extents[LoopRows::kPoint]) {}

  CudaKernel write() {
    declare_sizes();
    source_.block("$SIGNATURE", [&] {
      locate_tile();
      hold_matrices(true);
      for (size_t i = 0; i < tile_.operands.size(); ++i) source_.line("Rows{}::clear();", i);
      source_.line("wait_for_previous_kernel();");
      hold_matrices(false);
      declare_whole_buffers();
      for_each_buffer([&](int buffer) { declare_own(buffer); });
      for_each_phase([&](const Phase& phase, size_t) {
        for (const int id : early_loads(phase, true))
          source_.line("{} early{}[Cells::kEach] = {{}};", writer_.type_of(id), id);
        fetch_early(phase, true);
      });
      source_.line("__syncthreads();");
      source_.block("for (u32 turn = 0; turn < n; ++turn)", [&] { write_turn(); });
      for_each_buffer([&](int buffer) { write_last_state(buffer); });
    });
    CudaKernel kernel = writer_.finish("tiled_loop_kernel", {kLoopTileThreads, 1},
                                       {{tile_.matrices * tile_.slices}, {batch(), tile_.rows}});
    kernel.source.insert(0, include_lines({"loop_tile.cuh"}));
    kernel.shared_bytes = static_cast<int>(tile_.shared_bytes);
    kernel.is_cooperative = tile_.slices > 1;
    kernel.summary = format("{} rows by {} units", tile_.rows, tile_.units);
    return kernel;
  }

 private:
  ir::Dim batch() const { return rows_.kernel.extent(LoopRows::kRow); }
  int64_t parts_of(int buffer) const { return rows_.row_length(buffer) / width_; }

  void declare_sizes() {
    source_.structure("Tile", [&] {
      source_.line("static constexpr u32 kThreads = {}, kRows = {}, kUnits = {};", kLoopTileThreads,
                   tile_.rows, tile_.units);
      source_.line("static constexpr u32 kWidth = {}, kSlices = {}, kPolledAtOnce = {};", width_,
                   tile_.slices, tile_.polled_at_once);
    });
    source_.line("typedef TileCells<Tile> Cells;");
    for (size_t i = 0; i < tile_.operands.size(); ++i) {
      const LoopTileSchedule::Operand& operand = tile_.operands[i];
      source_.structure(format("RowSizes{}", i), [&] {
        source_.line("typedef {} Format;", format_of(dtype_of(operand.buffer)));
        source_.line("static constexpr u32 kParts = {}, kPitch = {}, kSharedOffset = {};",
                     parts_of(operand.buffer), operand.pitch, operand.shared_offset);
      });
      source_.line("typedef TileRows<Tile, RowSizes{0}> Rows{0};", i);
    }
    for (const LoopTileSchedule::Product& product : tile_.products) declare_sizes(product);
  }

  void declare_sizes(const LoopTileSchedule::Product& held) {
    const Phase& phase = rows_.phases[held.phase];
    const int64_t run = kVectorBytes / size_of(dtype_of(phase.product->weights));
    source_.structure(format("Sizes{}", held.phase), [&] {
      source_.line("static constexpr u32 kParts = {}, kSplits = {}, kColumnTiles = {}, kSteps = {};",
                   phase.points / width_, held.splits, held.column_tiles, held.steps);
      source_.line("static constexpr u32 kPitch = {}, kSharedOffset = {};", held.pitch, held.shared_offset);
      source_.line("static constexpr bool kLoadsRuns = {};",
                   width_ % run == 0 && lies_in_runs(*phase.product, run));
    });
  }

  void locate_tile() {
    const char* index = writer_.index_type();
    const std::string rows = writer_.size(batch());
    source_.line("const u32 tiles = ({} + {}) / {};", rows, tile_.rows - 1, tile_.rows);
    source_.line("const {} a{} = blockIdx.x / {} / tiles;", index, static_cast<int>(LoopRows::kMatrix),
                 tile_.slices);
    source_.line("const {0} first_row = ({0})(blockIdx.x / {1} % tiles) * {2};", index, tile_.slices,
                 tile_.rows);
    source_.line("const {} rows_before = a{} * {} + first_row;", index, static_cast<int>(LoopRows::kMatrix),
                 rows);
    source_.line("const Cells cells{{(u32)min(({0}){1} - first_row, ({0}){2})}};", index, rows, tile_.rows);
  }

  void hold_matrices(bool are_constant) {
    for (const LoopTileSchedule::Product& held : tile_.products) {
      const LoopRows::Product& product = *rows_.phases[held.phase].product;
      if (rows_.kernel.buffers[product.weights].is_constant != are_constant) continue;
      source_.line("const TileProduct<Tile, Rows{0}, Sizes{1}> product{1}(b{2} + ({3}), {4}, {5});",
                   held.operand, held.phase, product.weights, writer_.address(product.start, false),
                   product.term_stride, product.column_stride);
    }
  }

  void at_cells(const std::function<void()>& body) {
    writer_.block("UNROLL for (u32 cell = 0; cell < Cells::kEach; ++cell) if (Cells::exists(cell))", [&] {
      source_.line("const {} a{} = first_row + cells.nearest_row(cell), a{} = Cells::nearest_unit(cell);",
                   writer_.index_type(), static_cast<int>(LoopRows::kRow),
                   static_cast<int>(LoopRows::kPoint));
      body();
    });
  }

  /// Of part l of a state, in global memory.
  std::string place_of(int state) const {
    return format("b{}[((u64)(rows_before + cells.nearest_row(cell)) * {} + l) * {} + a{}]", state,
                  parts_of(state), width_, static_cast<int>(LoopRows::kPoint));
  }

  void declare_own(int buffer) {
    if (!rows_.values[buffer].is_passed_on()) return;
    source_.line("{} own{}[Cells::kEach][{}] = {{}};", dtype_of(buffer), buffer, parts_of(buffer));
    if (rows_.values[buffer].role != Role::State) return;
    at_cells(
        [&] { source_.line("LANES({}) own{}[cell][l] = {};", parts_of(buffer), buffer, place_of(buffer)); });
  }

  void fetch_early(const Phase& phase, bool is_first) {
    const std::vector<int> loads = early_loads(phase, is_first);
    if (loads.empty()) return;
    at_cells([&] {
      point_at_early_turn(is_first);
      for (const int id : loads) source_.line("early{}[cell] = {};", id, writer_.value(id));
    });
  }

  void write_turn() {
    point_at_turn(Role::Series, "turn");
    point_at_turn(Role::Output, "turn");
    auto product = tile_.products.begin();
    size_t shared = 0;
    for_each_phase([&](const Phase& phase, size_t number) {
      if (phase.product) {
        if ((product++)->operand == shared) share_operand(shared++);
        source_.line("__syncthreads();");
        source_.line("product{}.multiply(cells);", number);
        source_.line("__syncthreads();");
      }
      at_cells([&] { write_cell(phase, number); });
      fetch_early(phase, false);
    });
    for_each_buffer([&](int buffer) { carry_state(buffer); });
  }

  /// A turn's place in the exchange has all rows of one operand after another.
  void share_operand(size_t index) {
    const LoopTileSchedule::Operand& operand = tile_.operands[index];
    std::string place = "nullptr";
    if (tile_.slices > 1) {
      int64_t before = 0;
      for (size_t i = 0; i < index; ++i) before += tile_.operands[i].row_bytes;
      place = format("b{} + ((turn * (u64){} + {}) * {} + (u64)rows_before * {})", rows_.values.size(),
                     tile_.exchanged_row_bytes(), before, writer_.size(rows_.row_count()), operand.row_bytes);
    }
    source_.line("Rows{}::share(cells, own{}, {});", index, operand.buffer, place);
  }

  void write_cell(const Phase& phase, size_t number) {
    for_each_buffer([&](int buffer) {
      if (rows_.values[buffer].is_passed_on()) source_.line("auto& b{0} = own{0}[cell];", buffer);
    });
    for (const int id : early_loads(phase, true)) writer_.bind(id, format("early{}[cell]", id));
    for (int id = phase.begin; id < phase.end; ++id) {
      const Expr& expr = rows_.kernel.exprs[id];
      if (expr.kind != Expr::Kind::Head) continue;
      source_.line("const f32 sum{} = product{}.sum(cell, {});", id, number, expr.index.constant());
      writer_.bind(id, format("sum{}", id));
    }
    for (const Store& store : phase.stores)
      writer_.store(store, rows_.values[store.buffer].is_passed_on() ? "" : "cells.is_live(cell)");
  }

  void carry_state(int buffer) {
    if (rows_.values[buffer].role != Role::NextState) return;
    if (const std::optional<int> state = counterpart(buffer, Role::State)) {
      source_.line(
          "UNROLL for (u32 cell = 0; cell < Cells::kEach; ++cell) LANES({}) own{}[cell][l] = own{}[cell][l];",
          parts_of(buffer), *state, buffer);
    }
  }

  void write_last_state(int buffer) {
    if (rows_.values[buffer].role != Role::NextState) return;
    at_cells([&] {
      source_.line("if (cells.is_live(cell)) LANES({}) {} = own{}[cell][l];", parts_of(buffer),
                   place_of(buffer), buffer);
    });
  }

  const LoopTileSchedule& tile_;
  const int64_t width_;
};

}  // namespace

std::vector<ResidentLoop> emit_loops_by_tiles(const LoopRows& rows, bool is_backward,
                                              const Hardware& hardware) {
  const std::optional<LoopRows> units = split_into_units(rows);
  if (!units || !rows.kernel.extent(LoopRows::kMatrix).is_static()) return {};
  std::vector<ResidentLoop> loops;
  for (const LoopTileSchedule& tile : schedule_loop_tiles(*units, hardware)) {
    LoopRows own = *units;
    if (tile.slices > 1) own.kernel.buffers.push_back({.dtype = DType::U8, .is_written = true});
    loops.push_back({LoopTileWriter(own, tile, is_backward).write(),
                     [tile](int64_t count) { return tile.cycles(count / tile.matrices); },
                     rows.row_count() * tile.exchanged_row_bytes()});
  }
  return loops;
}

}  // namespace graphrun::codegen::cuda
