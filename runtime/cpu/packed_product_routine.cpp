#include <algorithm>
#include <array>
#include <numeric>
#include <optional>
#include <vector>

#include "codegen/cpu/emit/quantized.h"
#include "runtime/cpu/quantized_routines.h"
#include "runtime/cpu/tiles.h"

namespace graphrun::cpu {
namespace {

/// Any count of columns that fills the widest float tile.
constexpr int64_t kManyColumns = 1 << 12;

/// A matrix [column][line] as [panel][line][column of the panel].
struct TransposedPanels {
  int64_t element_bytes;
  int64_t columns;
  int64_t lines;
  int64_t width;

  int64_t offset(int64_t column) const { return column * lines * element_bytes; }
  Hash key() const { return key_of("transposed panels", element_bytes, columns, lines, width); }

  void operator()(const std::byte* from, std::byte* to) const {
    for (int64_t column = 0; column < columns; column += width) {
      pack_panel({element_bytes, lines, std::min(width, columns - column), 1, lines}, from + offset(column),
                 width, to + offset(column));
    }
  }
};

class PackedProductRoutine : public Routine {
 public:
  PackedProductRoutine(const Kernel& kernel, Preparation& preparation)
      : floats_(choose_tile(DType::F32, kManyColumns, preparation.machine().isa)),
        tile_(choose_packed_tile(kernel, floats_)),
        method_(choose_packed_method(preparation.typical(), preparation.machine().isa)),
        x_(kernel.head->operands[0]),
        x_dtype_(kernel.buffers[x_.buffer].dtype),
        groups_(x_.shape[1] / tile_.group),
        groups_per_block_(kernel.head->operation.as<ir::PackedSettings>().block / tile_.group),
        row_bytes_(groups_ * (method_ == PackedMethod::Rounded ? tile_.rounded_group_bytes()
                                                               : tile_.group * size_of(DType::F32))),
        blocks_(1, kernel.extents[0], kernel.extents[1],
                method_ == PackedMethod::Decoded ? floats_.rows : tile_.rows, tile_.width(), row_bytes_,
                preparation.machine()),
        epilogue_(std::gcd(blocks_.columns, tile_.width()), preparation),
        table_(kernel.head->operands.back().buffer) {
    ScratchLayout workspace;
    if (method_ == PackedMethod::Rounded) {
      rounding_ = preparation.code({"rounding", emit_rounding, tile_, x_dtype_});
    } else if (x_dtype_ != DType::F32) {
      widening_.emplace(x_dtype_, DType::F32, preparation);
    }
    if (method_ == PackedMethod::Rounded || widening_) workspace.add(blocks_.rows * row_bytes_);
    add_weights(kernel, size_of(DType::U32), groups_ * tile_.words_per_group(), workspace, preparation);
    add_weights(kernel, size_of(tile_.scales), groups_ / groups_per_block_, workspace, preparation);
    if (tile_.zeros)
      add_weights(kernel, size_of(*tile_.zeros), groups_ / groups_per_block_, workspace, preparation);
    preparation.reserve_workspace(workspace.bytes());
    prepare_tiles(preparation);
  }

  void run(void* const* buffers, const Workers& workers) const override {
    Operands operands{.left = staged_x(buffers, workers)};
    if (tile_.has_table) operands.weights[2] = static_cast<const std::byte*>(buffers[table_]);
    for (size_t i = 0; i < weights_.size(); ++i) operands.weights[i] = weights_[i].get(buffers, workers);
    const int64_t lines = x_.shape[1] * ceil_div(blocks_.columns, tile_.lanes);
    workers.for_ranges(blocks_.count(), lines * (blocks_.rows + 1) / kMultiplyAddsPerCycle,
                       [&](int64_t begin, int64_t end, std::byte* scratch) {
                         for (int64_t task = begin; task < end; ++task)
                           compute(blocks_[task], operands, buffers, scratch);
                       });
  }

 private:
  struct Operands {
    const std::byte* left;
    std::array<const std::byte*, 3> weights{};  // codes, scales, and zero points or the table
  };

  void add_weights(const Kernel& kernel, int64_t element_bytes, int64_t lines, ScratchLayout& workspace,
                   Preparation& preparation) {
    const TransposedPanels panels{element_bytes, blocks_.columns, lines, tile_.width()};
    panels_.push_back(panels);
    weights_.emplace_back(kernel, panels_.size(), panels.key(),
                          panels.offset(round_up(panels.columns, panels.width)), panels, workspace,
                          preparation);
  }

  void prepare_tiles(Preparation& preparation) {
    ScratchLayout scratch;
    scratch.add<float>(blocks_.block_rows * blocks_.block_columns);
    if (method_ == PackedMethod::Decoded) {
      decoder_ = preparation.code({"panel decoder", emit_panel_decoder, tile_});
      float_tiles_.emplace(floats_, blocks_.rows, round_up(blocks_.columns, tile_.width()), preparation);
      offsets_start_ = scratch.add<int64_t>(blocks_.block_rows);
      panel_start_ = scratch.add<float>(kLongestChain * tile_.width());
    } else {
      const auto emitter = method_ == PackedMethod::Rounded ? emit_rounded_tile : emit_packed_tile;
      PackedTile last = tile_;
      last.rows = static_cast<int>(blocks_.rows % tile_.rows);
      if (blocks_.rows >= tile_.rows) full_code_ = preparation.code({"packed tile", emitter, tile_});
      if (last.rows > 0) last_code_ = preparation.code({"packed tile", emitter, last});
    }
    preparation.reserve_scratch(scratch.bytes());
  }

  const std::byte* staged_x(void* const* buffers, const Workers& workers) const {
    const auto* x = static_cast<const std::byte*>(buffers[x_.buffer]);
    if (method_ == PackedMethod::Rounded) {
      const int64_t x_row_bytes = x_.shape[1] * size_of(x_dtype_);
      workers.for_ranges(
          blocks_.rows, blocks_.rows * x_.shape[1], [&](int64_t begin, int64_t end, std::byte*) {
            rounding_(RoundingCall{x + begin * x_row_bytes, workers.workspace + begin * row_bytes_,
                                   (end - begin) * groups_});
          });
      return workers.workspace;
    }
    if (!widening_) return x;
    (*widening_)(x, workers.workspace, element_count(x_.shape), workers);
    return workers.workspace;
  }

  void compute(const SumBlocks::Block& block, const Operands& operands, void* const* buffers,
               std::byte* scratch) const {
    for (int64_t column = block.column; column < block.end_column; column += tile_.width()) {
      std::array weights = operands.weights;
      for (size_t i = 0; i < panels_.size(); ++i) weights[i] += panels_[i].offset(column);
      const PackedCall call{.codes = weights[0],
                            .scales = weights[1],
                            .zeros = weights[2],
                            .first_group = 0,
                            .groups = groups_,
                            .groups_per_block = groups_per_block_,
                            .out = reinterpret_cast<float*>(scratch) + (column - block.column),
                            .out_stride = blocks_.block_columns,
                            .left = operands.left + block.row * row_bytes_,
                            .left_stride = row_bytes_};
      if (method_ == PackedMethod::Decoded) {
        multiply_decoded(call, block.rows, column, scratch);
      } else {
        multiply_packed(call, block.rows);
      }
    }
    epilogue_(EpilogueCall{buffers, scratch, blocks_.block_columns, block.row, block.row + block.rows,
                           block.column, block.end_column});
  }

  void multiply_packed(PackedCall call, int64_t rows) const {
    call.tiles = rows / tile_.rows;
    if (call.tiles > 0) full_code_(call);
    const int64_t done = call.tiles * tile_.rows;
    if (done == rows) return;
    call.left += done * call.left_stride;
    call.out += done * call.out_stride;
    call.tiles = 1;
    last_code_(call);
  }

  /// A stretch of k at a time, which is 16 kB of floats with AVX2.
  void multiply_decoded(const PackedCall& whole, int64_t rows, int64_t column, std::byte* scratch) const {
    auto* row_offsets = reinterpret_cast<int64_t*>(scratch + offsets_start_);
    for (int64_t row = 0; row < rows; ++row) row_offsets[row] = row * x_.shape[1];
    PackedCall stretch = whole;
    stretch.out = reinterpret_cast<float*>(scratch + panel_start_);
    for (; stretch.first_group < groups_; stretch.first_group += stretch.groups) {
      stretch.groups = std::min(kLongestChain / tile_.group, groups_ - stretch.first_group);
      const int64_t k = stretch.first_group * tile_.group;
      stretch.codes = whole.codes + k * tile_.bits / 8 * tile_.width();
      decoder_(stretch);
      float_tiles_->multiply({.left = whole.left + k * size_of(DType::F32),
                              .row_offsets = row_offsets,
                              .depth = stretch.groups * tile_.group,
                              .panel = scratch + panel_start_,
                              .sums = reinterpret_cast<std::byte*>(whole.out),
                              .sums_stride = whole.out_stride,
                              .resumes = k > 0 ? 1 : 0},
                             rows, column);
    }
  }

  TileShape floats_;
  PackedTile tile_;
  PackedMethod method_;
  Head::Operand x_;
  DType x_dtype_;
  int64_t groups_;  // in a row
  int64_t groups_per_block_;
  int64_t row_bytes_;  // of x, as the tiles read it
  SumBlocks blocks_;
  EpiloguePass epilogue_;
  int table_;
  std::vector<TransposedPanels> panels_;
  std::vector<RearrangedOperand> weights_;

  std::optional<Widening> widening_;
  Code rounding_;
  Code full_code_;
  Code last_code_;
  Code decoder_;
  std::optional<Tiles> float_tiles_;

  // A worker's scratch memory holds the sums, and for float tiles the offsets of the rows and a decoded
  // panel.
  int64_t offsets_start_ = 0;
  int64_t panel_start_ = 0;
};

}  // namespace

std::unique_ptr<Routine> make_packed_product_routine(const Kernel& kernel, Preparation& preparation) {
  return std::make_unique<PackedProductRoutine>(kernel, preparation);
}

}  // namespace graphrun::cpu
