// Matmul and convolution of bytes, with an epilogue that no library takes, or of a few microseconds. Slabs of
// both operands are copied into shared memory several stages ahead, constant weights even before the previous
// kernel has ended. f16, bf16 and bytes go through the tensor cores, and on Hopper so may f32. The warps'
// sums meet in shared memory, and take any epilogue.
#include <algorithm>
#include <numeric>

#include "codegen/cuda/device_code.h"
#include "codegen/cuda/families.h"
#include "codegen/cuda/slab_fetch.h"

namespace graphrun::codegen::cuda {
namespace {

constexpr int kPipelinedThreads = PipelinedSchedule::kThreads;

/// With up to this many results for each thread, what the epilogue reads is loaded ahead of the product.
constexpr int kMostPrefetchedResults = 16;

/// With more, it is loaded once the sums have left the registers, if it takes no more than this.
constexpr int64_t kMostHeldBytes = 256;

/// As many as leave every thread some, and a store no more than 16 bytes.
int epilogue_lanes(const ProductLoops& loops, const PipelinedSchedule& tiles) {
  const bool is_large =
      tiles.height() / tiles.blocks_deep * tiles.width() > kMostPrefetchedResults * kPipelinedThreads;
  if (is_large && loops.has_narrow_factors() && loops.columns % 8 == 0) return 8;
  return static_cast<int>(std::gcd(loops.columns, 4));
}

class PipelinedProductEmitter {
 public:
  PipelinedProductEmitter(const ProductLoops& loops, const PipelinedSchedule& tiles)
      : loops_(loops),
        kernel_(loops.sum.kernel),
        tiles_(tiles),
        lanes_(epilogue_lanes(loops, tiles)),
        operands_(kernel_, {loops.depth_axes.back(), loops.run_elements()}, source_),
        epilogue_(operands_, {loops.column_axis, lanes_}) {}

  CudaKernel emit() {
    const int resident_blocks = tiles_.uses_warpgroups ? PipelinedSchedule::kFewestResidentBlocks : 0;
    source_.block("$SIGNATURE", [&] {
      loops_.declare_tile(tiles_.height(), tiles_.width(), operands_, source_, tiles_.blocks_deep);
      declare_warp();
      for (const Side side : {Side::Left, Side::Right})
        define_slab_fetch(loops_, tiles_, side, operands_, source_);
      multiply();
      finish();
    });
    CudaKernel emitted =
        epilogue_.finish(loops_.name, {kPipelinedThreads, resident_blocks, tiles_.blocks_deep},
                         loops_.grid(tiles_.height(), tiles_.width()));
    emitted.source.insert(0, include_lines({product_file()}));
    if (is_cluster()) emitted.source.insert(0, include_lines({"cluster.cuh"}));
    emitted.shared_bytes = tiles_.shared_bytes(loops_.dtype);
    emitted.summary = format("tiles of {} x {} by {} x {} x {} warps, {} stages of {}{}", tiles_.height(),
                             tiles_.width(), tiles_.warps_down, tiles_.warps_across, tiles_.warps_deep(),
                             tiles_.stages, tiles_.slab, tiles_.uses_warpgroups ? ", with wgmma" : "");
    if (is_cluster()) emitted.summary += format(", in clusters of {}", tiles_.blocks_deep);
    emitted.cluster_blocks = tiles_.blocks_deep;
    emitted.spreads = true;
    return emitted;
  }

 private:
  bool is_cluster() const { return tiles_.blocks_deep > 1; }
  bool splits_floats() const { return tiles_.splits_floats(loops_.dtype); }

  const char* product_file() const {
    if (tiles_.uses_warpgroups)
      return splits_floats() ? "product_split_floats.cuh" : "product_warpgroups.cuh";
    return loops_.has_narrow_factors() ? "product_tensor_cores.cuh" : "product_floats.cuh";
  }

  void declare_warp() {
    source_.line("const int kHeight = {}, kWidth = {}, kDepth = {};  // a warp's share", tiles_.warp_height,
                 tiles_.warp_width, tiles_.slab / tiles_.warps_deep());
    source_.line("const int kPitch = {}, kSumsPitch = {}, kStages = {};", tiles_.slab, tiles_.sums_pitch(),
                 tiles_.stages);
    source_.line("const u32 warp_top = warp_id() % {} * kHeight;", tiles_.warps_down);
    source_.line("const u32 warp_left = warp_id() / {} % {} * kWidth;", tiles_.warps_down,
                 tiles_.warps_across);
    source_.line("const u32 warp_deep = warp_id() / {};", tiles_.warps_down * tiles_.warps_across);
    if (is_cluster()) source_.line("const u32 block_deep = blockIdx.x % {};", tiles_.blocks_deep);
    source_.line("const auto stage = [](u32 number) {{ return ({}*)({} + number * {}); }};", loops_.dtype,
                 tiles_.uses_warpgroups ? "Panel::first()" : "dynamic_shared()",
                 tiles_.stage_bytes(loops_.dtype));
    const std::string factors = is_half(loops_.dtype) ? format_of(loops_.dtype) : "ByteFactors";
    if (splits_floats()) {
      source_.line("SplitFloatProduct<kWidth> product;");
    } else if (tiles_.uses_warpgroups) {
      source_.line("WarpgroupProduct<{}, kWidth> product;", factors);
    } else if (loops_.has_narrow_factors()) {
      source_.line("TensorCoreProduct<{}, kHeight, kWidth> product;", factors);
    } else {
      source_.line("FloatProduct<kHeight, kWidth> product;");
    }
  }

  void multiply() {
    const int64_t slabs = tiles_.own_slabs(loops_);
    const int ahead = slabs == tiles_.stages ? tiles_.stages : tiles_.stages - 1;
    const bool has_weights = kernel_.buffers[load_of(loops_, Side::Right).buffer].is_constant;
    const auto fetch_ahead = [&](const std::vector<Side>& sides) {
      source_.block(format("for (u32 slab = 0; slab < {}; ++slab)", ahead), [&] {
        fetch(sides, "slab", "slab");
        land(sides, "slab");
        if (sides[0] == Side::Left) source_.line("commit_copies();");
      });
    };
    const std::vector both{Side::Left, Side::Right};
    if (has_weights) fetch_ahead({Side::Right});
    source_.line("wait_for_previous_kernel();");
    fetch_ahead(has_weights ? std::vector{Side::Left} : both);
    const std::string has_more = format("if (slab + {} < {})", ahead, slabs);
    if (has_few_results()) prefetch_epilogue();
    source_.line("#pragma unroll 1");
    source_.block(
        format("for (u32 slab = 0, now = 0, last = kStages - 1; slab < {}; ++slab, last = now, now = now + 1 "
               "< kStages ? now + 1 : 0)",
               slabs),
        [&] {
          source_.line("wait_for_copies<{}>();", ahead - 1);
          source_.line("const {}* const first = stage(now);", loops_.dtype);
          if (splits_floats()) split_right();
          if (tiles_.uses_warpgroups) source_.line("publish_copies();");
          source_.line("__syncthreads();");
          source_.line("const {}* const right = first + ({} + warp_left) * kPitch;", loops_.dtype,
                       tiles_.height());
          if (splits_floats()) {
            source_.line("product.start(first + warp_top * kPitch, right, remainders + warp_left * kPitch);");
          } else if (tiles_.uses_warpgroups) {
            source_.line("product.start(first + warp_top / 64 * 64 * kPitch, right);");
          }
          if (ahead < slabs)
            source_.block(has_more, [&] { fetch(both, format("slab + {}", ahead), "last"); });
          source_.line("commit_copies();");
          if (tiles_.uses_warpgroups) {
            source_.line("product.wait();");
          } else {
            source_.line(
                "product.multiply<kDepth, kPitch>(first + warp_top * kPitch, right, warp_deep * kDepth);");
          }
          if (ahead < slabs && (loops_.is_held(Side::Left) || loops_.is_held(Side::Right)))
            source_.block(has_more, [&] { land(both, "last"); });
        });
  }

  void fetch(const std::vector<Side>& sides, const std::string& slab, const char* stage) {
    for (const Side side : sides) source_.line("fetch_{}({}, stage({}));", name_of(side), slab, stage);
  }

  void land(const std::vector<Side>& sides, const char* stage) {
    for (const Side side : sides) {
      if (loops_.is_held(side)) source_.line("land_{}(stage({}));", name_of(side), stage);
    }
  }

  /// Two panels take turns, since the other warpgroup may still be reading the last.
  void split_right() {
    source_.line("f32* const remainders = stage(kStages) + slab % 2 * {} * kPitch;", tiles_.width());
    source_.line("product.split_own_runs<{}, {}>(first + {} * kPitch, remainders);", tiles_.width(),
                 kPipelinedThreads, tiles_.height());
  }

  int threads_across() const { return tiles_.width() / lanes_; }
  int rows_at_once() const { return kPipelinedThreads / threads_across(); }
  int own_rows() const { return tiles_.height() / tiles_.blocks_deep; }  // of the epilogue
  int rows_per_thread() const { return static_cast<int>(ceil_div(own_rows(), rows_at_once())); }
  bool has_few_results() const { return rows_per_thread() * lanes_ <= kMostPrefetchedResults; }

  void for_each_result(const std::function<void()>& body) {
    source_.line("#pragma unroll{}", holds_operands_ || has_few_results() ? "" : " 2");
    epilogue_.block(format("for (u32 i = 0; i < {}; ++i)", rows_per_thread()), [&] {
      source_.line("const u32 own_row = i * {} + threadIdx.x / {}, y = own_row{};", rows_at_once(),
                   threads_across(), is_cluster() ? format(" + block_deep * {}", own_rows()) : "");
      source_.line("if (!has_column || own_row >= {} || top + y >= rows) continue;", own_rows());
      epilogue_.declare_axes(loops_.row_axes, "(top + y)");
      body();
    });
  }

  /// A thread keeps to its columns, so it loads their biases and scales once.
  void prefetch_epilogue() {
    source_.line("const u32 x = threadIdx.x % {} * {};", threads_across(), lanes_);
    source_.line("const bool has_column = threadIdx.x < {} && left + x < {};",
                 rows_at_once() * threads_across(), loops_.columns);
    loops_.declare_column("(has_column ? left + x : 0)", epilogue_, source_);
    for (const int id : loops_.epilogue_loads(false)) epilogue_.value(id);
    const std::vector<int> of_rows = loops_.epilogue_loads(true);
    int64_t bytes = 0;
    for (const int id : of_rows)
      bytes += rows_per_thread() * (epilogue_.varies(id) ? lanes_ : 1) * size_of(kernel_.exprs[id].dtype);
    holds_operands_ = !of_rows.empty() && (has_few_results() || bytes <= kMostHeldBytes);
    if (!holds_operands_) return;
    for (const int id : of_rows) {
      source_.line("{} e{}[{}];", epilogue_.type_of(id), id, rows_per_thread());
      epilogue_.keep_in(id, format("e{}[i]", id));
    }
    for_each_result([&] {
      for (const int id : of_rows) epilogue_.value(id);
    });
  }

  void finish() {
    source_.line("{0}* const parts = ({0}*)dynamic_shared();", loops_.sum_dtype);
    source_.line("__syncthreads();");
    source_.line("product.save<kSumsPitch>(parts + (warp_deep * {} + warp_top) * kSumsPitch + warp_left);",
                 tiles_.height());
    if (!has_few_results()) prefetch_epilogue();
    source_.line("{}();", is_cluster() ? "sync_cluster" : "__syncthreads");
    const auto part_of_sums = [&](const char* part) {
      const std::string parts =
          is_cluster() ? format("in_block(parts, {} / {})", part, tiles_.warps_deep()) : "parts";
      return format("load<{}>({} + ({} % {} * {} + y) * kSumsPitch + x)", lanes_, parts, part,
                    tiles_.warps_deep(), tiles_.height());
    };
    for_each_result([&] {
      source_.line("auto total = {};", part_of_sums("0"));
      source_.block(
          format("UNROLL for (u32 part = 1; part < {}; ++part)", tiles_.warps_deep() * tiles_.blocks_deep),
          [&] {
            source_.line("const auto next = {};", part_of_sums("part"));
            source_.line("LANES({}) total[l] += next[l];", lanes_);
          });
      epilogue_.bind(loops_.sum.sum, lanes_ > 1 ? "total" : "total[0]");
      for (const Store& store : kernel_.stores) epilogue_.store(store, "");
    });
    if (is_cluster()) source_.line("sync_cluster();");
  }

  const ProductLoops& loops_;
  const Kernel& kernel_;
  const PipelinedSchedule& tiles_;
  const int lanes_;  // of the epilogue
  Source source_;
  ExprWriter operands_;
  ExprWriter epilogue_;
  bool holds_operands_ = false;  // of the epilogue, in arrays of registers
};

}  // namespace

CudaKernel emit_pipelined_product(const ProductLoops& loops, const PipelinedSchedule& schedule) {
  return PipelinedProductEmitter(loops, schedule).emit();
}

}  // namespace graphrun::codegen::cuda
