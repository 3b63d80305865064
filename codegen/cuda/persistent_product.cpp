// See device/product_persistent.cuh.
#include <algorithm>
#include <numeric>

#include "codegen/cuda/device_code.h"
#include "codegen/cuda/families.h"
#include "codegen/cuda/operand_maps.h"

namespace graphrun::codegen::cuda {
namespace {

constexpr int kFinishingThreads = 128;  // of a half

/// The epilogue's others hold what it loads ahead.
constexpr int kWorkingRegisters = 40;
constexpr int kRowsUnrolledWithoutLoads = 2;

class PersistentProductEmitter {
 public:
  PersistentProductEmitter(const Kernel& product, const PersistentSchedule& tiles)
      : product_(product),
        loops_(product),
        kernel_(loops_.sum.kernel),
        tiles_(tiles),
        lanes_(static_cast<int>(std::gcd(loops_.columns, 8))),
        writer_(kernel_, {loops_.column_axis, lanes_}, source_) {}

  CudaKernel emit(const Hardware& hardware) {
    const std::array<OperandMap, 2> operands = operand_maps(product_).value();
    writer_.approximate_gelu();
    declare_tiles(kernel_.buffers[operands[1].map.buffer].is_constant);
    const LaunchBounds bounds{PersistentSchedule::kThreads, 1};
    source_.block("$SIGNATURE", [&] {
      source_.line("typedef PersistentProduct<Tiles> Product;");
      source_.line("const u32 rows = {};", writer_.position_count(loops_.row_axes));
      source_.lambda("copy_left", "Product::Tile tile, Product::Slab slab", [&] {
        loops_.is_conv ? copy_windows(operands[0].map) : copy_panel("left", "top", operands[0]);
      });
      source_.lambda("copy_right", "Product::Tile tile, Product::Slab slab",
                     [&] { copy_panel("right", "left", operands[1]); });
      source_.lambda("finish", "Product::Tile tile, Product::Sums sums", [&] { finish(); });
      source_.line("if (threadIdx.x == 0) prefetch_map(left_map), prefetch_map(right_map);");
      source_.line("Product({}, rows).run(copy_left, copy_right, finish);",
                   writer_.position_count(loops_.batch_axes));
    });
    CudaKernel emitted = writer_.finish(loops_.name, bounds, {}, {"left_map", "right_map"});
    emitted.source.insert(0, include_lines({"product_persistent.cuh"}));
    emitted.shared_bytes = tiles_.shared_bytes();
    emitted.summary =
        format("persistent tiles of {} x {}, {} stages", tiles_.height(), tiles_.width(), tiles_.stages);
    return fitted_to(product_, std::move(emitted), tiles_, hardware);
  }

 private:
  void declare_tiles(bool has_weights) {
    source_.structure("Tiles", [&] {
      source_.line("typedef {} Format;", format_of(loops_.dtype));
      source_.line("static constexpr u32 kBands = {}, kWidth = {}, kStages = {}, kColumnTiles = {};",
                   tiles_.half_height / 64, tiles_.half_width, tiles_.stages,
                   ceil_div(loops_.columns, tiles_.width()));
      source_.line("static constexpr u32 kTaps = {}, kChannels = {};", loops_.depth / kernel_.extents.back(),
                   kernel_.extents.back());
      source_.line("static constexpr bool kSideBySide = {}, kHasBatches = {}, kHasWeights = {};",
                   tiles_.is_side_by_side, !loops_.batch_axes.empty(), has_weights);
    });
  }

  void copy_panel(const char* side, const char* line, const OperandMap& operand) {
    writer_.declare_axes(loops_.batch_axes, "tile.batch");
    std::string others = loops_.is_conv ? ", (i32)slab.tap" : "";
    for (const int axis : operand.batch_axes) others += format(", (i32)a{}", axis);
    source_.line("copy_panel(slab.panel, slab.barrier, {}_map, {{(i32)slab.channel, (i32)tile.{}{}}});", side,
                 line, others);
  }

  void copy_windows(const TensorMap& images) {
    const std::vector<int> tap_axes(loops_.depth_axes.begin(), loops_.depth_axes.end() - 1);
    writer_.declare_axes(loops_.row_axes, "tile.top");
    writer_.declare_axes(tap_axes, "slab.tap");
    std::vector<std::string> corner;
    std::vector<std::string> tap;
    for (size_t i = 0; i < tap_axes.size(); ++i) {
      const size_t axis = tap_axes.size() - 1 - i;
      corner.push_back(
          format("(i32)a{} * {} + {}", axis + 1, images.windows->strides[i], images.windows->lower[i]));
      tap.push_back(format("(u16)(a{} * {})", tap_axes[axis],
                           product_.head->operation.as<ir::ConvSettings>().dilations[axis]));
    }
    source_.line(
        "copy_windows(slab.panel, slab.barrier, left_map, {{(i32)slab.channel, {}, (i32)a0}}, {{{}}});",
        join(corner, ", "), join(tap, ", "));
  }

  int threads_across() const { return tiles_.half_width / lanes_; }
  int rows_at_once() const { return kFinishingThreads / threads_across(); }

  /// As many of a thread's rows as it has registers to load for together, in even turns.
  int rows_of_turn(const std::vector<int>& loads) const {
    if (loads.empty()) return kRowsUnrolledWithoutLoads;
    int64_t registers = 0;
    for (const int id : loads)
      registers += ceil_div((writer_.varies(id) ? lanes_ : 1) * size_of(kernel_.exprs[id].dtype), 4);
    const int64_t rows = ceil_div(tiles_.half_height, rows_at_once());
    const int64_t most =
        std::clamp<int64_t>((tiles_.finishing_registers() - kWorkingRegisters) / registers, 1, 16);
    return static_cast<int>(ceil_div(rows, ceil_div(rows, most)));
  }

  void for_each_row(int count, const std::function<void()>& body) {
    writer_.block(format("UNROLL for (u32 i = 0; i < {}; ++i)", count), [&] {
      source_.line("const u32 y = first + i * {};", rows_at_once());
      source_.line("if (y >= height) continue;");
      writer_.declare_axes(loops_.row_axes, "(tile.top + y)");
      body();
    });
  }

  /// The compiler would convert it again for each row.
  int widened(int load) const {
    const auto found = std::ranges::find_if(kernel_.exprs, [&](const Expr& expr) {
      return expr.kind == Expr::Kind::Apply && expr.primitive == ir::Primitive::Convert &&
             expr.operands[0] == load;
    });
    return found == kernel_.exprs.end() ? load : static_cast<int>(found - kernel_.exprs.begin());
  }

  /// A thread keeps to its columns, so it loads their biases and scales once.
  void finish() {
    source_.line("const u32 thread = threadIdx.x % {0}, x = thread % {1} * {2};", kFinishingThreads,
                 threads_across(), lanes_);
    source_.line("if (thread >= {} || tile.left + x >= {} || tile.top >= rows) return;",
                 rows_at_once() * threads_across(), loops_.columns);
    source_.line("const u32 height = min({}u, rows - tile.top);", tiles_.half_height);
    writer_.declare_axes(loops_.batch_axes, "tile.batch");
    loops_.declare_column("tile.left + x", writer_, source_);
    for (const int id : loops_.epilogue_loads(false)) writer_.value(widened(id));
    const std::vector<int> loads = loops_.epilogue_loads(true);
    const int count = rows_of_turn(loads);
    source_.line("#pragma unroll 1");
    writer_.block(format("for (u32 first = thread / {}; first < height; first += {})", threads_across(),
                         count * rows_at_once()),
                  [&] {
                    for (const int id : loads) {
                      source_.line("{} e{}[{}];", writer_.type_of(id), id, count);
                      writer_.keep_in(id, format("e{}[i]", id));
                    }
                    for_each_row(count, [&] {
                      for (const int id : loads) writer_.value(id);
                    });
                    source_.line("if (first < {}) sums.wait();", rows_at_once());
                    for_each_row(count, [&] {
                      source_.line("const auto total = sums.at<{}>(y, x);", lanes_);
                      writer_.bind(loops_.sum.sum, lanes_ > 1 ? "total" : "total[0]");
                      for (const Store& store : kernel_.stores) writer_.store(store, "");
                    });
                  });
  }

  const Kernel& product_;
  const ProductLoops loops_;
  const Kernel& kernel_;
  const PersistentSchedule& tiles_;
  const int lanes_;  // of the epilogue
  Source source_;
  ExprWriter writer_;
};

}  // namespace

CudaKernel fitted_to(const Kernel& product, CudaKernel persistent, const PersistentSchedule& schedule,
                     const Hardware& hardware) {
  const std::array<OperandMap, 2> operands = operand_maps(product).value();
  persistent.tensor_maps = {operands[0].map, operands[1].map};
  persistent.tensor_maps[0].rows = schedule.height();
  persistent.tensor_maps[1].rows = schedule.width();
  persistent.blocks = std::min<int64_t>(ProductSizes(product).tile_count(schedule.height(), schedule.width()),
                                        hardware.multiprocessors);
  persistent.scalars[0] = product.extents[0];
  return persistent;
}

CudaKernel emit_persistent_product(const Kernel& product, const PersistentSchedule& schedule,
                                   const Hardware& hardware) {
  return PersistentProductEmitter(product, schedule).emit(hardware);
}

}  // namespace graphrun::codegen::cuda
