// Matmul and convolution for the sizes at which a launch takes a few microseconds. Slabs of both operands are
// copied into shared memory several stages ahead, constant weights even before the previous kernel has ended.
// f16, bf16 and bytes go through the tensor cores. The warps' sums meet in shared memory, and take any
// epilogue.
#include "codegen/cuda/device_code.h"
#include "codegen/cuda/families.h"

namespace graphrun::codegen::cuda {
namespace {

constexpr int kPipelinedThreads = 32 * PipelinedSchedule::kWarps;

/// With up to this many results for each thread, what the epilogue reads is loaded ahead of the product.
constexpr int kMostPrefetchedResults = 16;

class PipelinedProductEmitter {
 public:
  PipelinedProductEmitter(const ProductLoops& loops, const PipelinedSchedule& tiles)
      : loops_(loops),
        kernel_(loops.sum.kernel),
        tiles_(tiles),
        run_(16 / static_cast<int>(size_of(loops.dtype))),
        lanes_(loops.columns % 4 == 0 ? 4 : 1),
        operands_(kernel_, {loops.depth_axes.back(), run_}, source_),
        epilogue_(kernel_, {loops.column_axis, lanes_}, source_) {}

  CudaKernel emit() {
    source_.block(signature(loops_.name, kernel_, kPipelinedThreads, {"n"}), [&] {
      loops_.declare_tile(tiles_.height(), tiles_.width(), operands_, source_);
      declare_warp();
      define_fetch(true);
      define_fetch(false);
      multiply();
      finish();
    });
    const char* product = loops_.uses_tensor_cores() ? "product_tensor_cores.cuh" : "product_floats.cuh";
    return {.name = loops_.name,
            .source = device_code({product}) + source_.text(),
            .blocks = loops_.tile_count(tiles_.height(), tiles_.width()),
            .threads = kPipelinedThreads,
            .shared_bytes = tiles_.shared_bytes(loops_.dtype),
            .scalars = {kernel_.extents[0]},
            .summary = format("tiles of {} x {} by {} x {} x {} warps, {} stages of {}", tiles_.height(),
                              tiles_.width(), tiles_.warps_down, tiles_.warps_across, tiles_.warps_deep(),
                              tiles_.stages, tiles_.slab)};
  }

 private:
  const Expr& load_of(bool is_left) const {
    const Expr& factor = kernel_.exprs[is_left ? loops_.sum.left : loops_.sum.right];
    return factor.kind == Expr::Kind::Load ? factor : kernel_.exprs[factor.operands[0]];
  }

  void declare_warp() {
    source_.line("const int kHeight = {}, kWidth = {}, kDepth = {};  // a warp's share", tiles_.warp_height,
                 tiles_.warp_width, tiles_.slab / tiles_.warps_deep());
    source_.line("const int kPitch = {}, kSumsPitch = {}, kStages = {};", tiles_.slab + run_,
                 tiles_.sums_pitch(), tiles_.stages);
    source_.line("const u32 warp_top = warp_id() % {} * kHeight;", tiles_.warps_down);
    source_.line("const u32 warp_left = warp_id() / {} % {} * kWidth;", tiles_.warps_down,
                 tiles_.warps_across);
    source_.line("const u32 warp_deep = warp_id() / {};", tiles_.warps_down * tiles_.warps_across);
    source_.line(
        "const auto stage = [](u32 slab) {{ return ({}*)(dynamic_shared() + slab % kStages * {}); }};",
        loops_.dtype, tiles_.stage_bytes(loops_.dtype));
    source_.line("{}kHeight, kWidth> product;",
                 loops_.uses_tensor_cores()
                     ? format("TensorCoreProduct<{}, ",
                              is_half(loops_.dtype) ? format_of(loops_.dtype) : "ByteFactors")
                     : "FloatProduct<");
  }

  /// A thread copies the same run of several rows. Whatever lies outside the operand becomes zeros.
  void define_fetch(bool is_left) {
    const int count = is_left ? tiles_.height() : tiles_.width();
    const int runs = tiles_.slab / run_;
    const int step = kPipelinedThreads / runs;
    const Expr& load = load_of(is_left);
    source_.lambda(is_left ? "fetch_left" : "fetch_right", "u32 slab", [&] {
      source_.line("const {} run = slab * {} + threadIdx.x % {};", operands_.index_type(), runs, runs);
      operands_.declare_axes(loops_.depth_axes, "run");
      operands_.block(format("UNROLL for (u32 i = 0; i < {}; i += {})", count, step), [&] {
        source_.line("const u32 across = i + threadIdx.x / {};", runs);
        if (count % step != 0) source_.line("if (across >= {}) break;", count);
        if (is_left) operands_.declare_axes(loops_.row_axes, "(top + across)");
        loops_.declare_column(is_left ? "0" : "left + across", operands_, source_);
        std::string valid = is_left ? "top + across < rows" : format("left + across < {}", loops_.columns);
        if (loops_.depth % tiles_.slab != 0) valid += format(" && run < {}", loops_.depth / run_);
        if (load.guard != kNoGuard) valid += " && " + operands_.value(load.guard);
        source_.line("const bool valid = {};", valid);
        source_.line("auto* const to = stage(slab) + ({} + across) * kPitch + threadIdx.x % {} * {};",
                     is_left ? 0 : tiles_.height(), runs, run_);
        source_.line("copy_async(to, b{} + (valid ? {} : 0), valid);", load.buffer,
                     operands_.address(load.index, false));
      });
    });
  }

  void multiply() {
    const int64_t slabs = ceil_div(loops_.depth, tiles_.slab);
    const int ahead = slabs == tiles_.stages ? tiles_.stages : tiles_.stages - 1;
    const bool has_weights = kernel_.buffers[load_of(false).buffer].is_constant;
    if (has_weights) source_.line("for (u32 slab = 0; slab < {}; ++slab) fetch_right(slab);", ahead);
    source_.line("wait_for_previous_kernel();");
    source_.line("for (u32 slab = 0; slab < {}; ++slab) {{ fetch_left(slab); {}commit_copies(); }}", ahead,
                 has_weights ? "" : "fetch_right(slab); ");
    prefetch_epilogue();
    source_.line("#pragma unroll 1");
    source_.block(format("for (u32 slab = 0; slab < {}; ++slab)", slabs), [&] {
      source_.line("wait_for_copies<{}>();", ahead - 1);
      source_.line("__syncthreads();");
      if (ahead < slabs)
        source_.line("if (slab + {0} < {1}) {{ fetch_left(slab + {0}); fetch_right(slab + {0}); }}", ahead,
                     slabs);
      source_.line("commit_copies();");
      source_.line("const {}* const first = stage(slab) + warp_deep * kDepth;", loops_.dtype);
      source_.line(
          "product.multiply<kDepth, kPitch>(first + warp_top * kPitch, first + ({} + warp_left) * kPitch);",
          tiles_.height());
    });
  }

  int results_per_thread() const {
    return static_cast<int>(ceil_div(tiles_.height() * tiles_.width() / lanes_, kPipelinedThreads));
  }

  void for_each_result(const std::function<void()>& body) {
    const int per_row = tiles_.width() / lanes_;
    source_.line("#pragma unroll{}", results_per_thread() * lanes_ <= kMostPrefetchedResults ? "" : " 2");
    epilogue_.block(format("for (u32 i = 0; i < {}; ++i)", results_per_thread()), [&] {
      source_.line("const u32 y = (i * {0} + threadIdx.x) / {1}, x = (i * {0} + threadIdx.x) % {1} * {2};",
                   kPipelinedThreads, per_row, lanes_);
      source_.line("if (y >= {} || top + y >= rows || left + x >= {}) continue;", tiles_.height(),
                   loops_.columns);
      epilogue_.declare_axes(loops_.row_axes, "(top + y)");
      loops_.declare_column("left + x", epilogue_, source_);
      body();
    });
  }

  void prefetch_epilogue() {
    std::vector<int> loads;
    for (int id = loops_.sum.sum + 1;
         id < std::ssize(kernel_.exprs) && results_per_thread() * lanes_ <= kMostPrefetchedResults; ++id) {
      if (kernel_.exprs[id].kind != Expr::Kind::Load || kernel_.exprs[id].pass > 0) continue;
      source_.line("{} e{}[{}];", epilogue_.type_of(id), id, results_per_thread());
      epilogue_.keep_in(id, format("e{}[i]", id));
      loads.push_back(id);
    }
    if (loads.empty()) return;
    for_each_result([&] {
      for (const int id : loads) epilogue_.value(id);
    });
  }

  void finish() {
    source_.line("{0}* const parts = ({0}*)dynamic_shared();", loops_.sum_dtype);
    source_.line("__syncthreads();");
    source_.line("product.save<kSumsPitch>(parts + (warp_deep * {} + warp_top) * kSumsPitch + warp_left);",
                 tiles_.height());
    source_.line("__syncthreads();");
    for_each_result([&] {
      source_.line("auto total = load<{0}>(parts + y * kSumsPitch + x);", lanes_);
      source_.block(format("UNROLL for (u32 part = 1; part < {}; ++part)", tiles_.warps_deep()), [&] {
        source_.line("const auto next = load<{0}>(parts + (part * {1} + y) * kSumsPitch + x);", lanes_,
                     tiles_.height());
        source_.line("LANES({}) total[l] += next[l];", lanes_);
      });
      epilogue_.bind(loops_.sum.sum, lanes_ > 1 ? "total" : "total[0]");
      for (const Store& store : kernel_.stores) epilogue_.store(store, "");
    });
  }

  const ProductLoops& loops_;
  const Kernel& kernel_;
  const PipelinedSchedule& tiles_;
  const int run_;    // elements in 16 bytes
  const int lanes_;  // of the epilogue
  Source source_;
  ExprWriter operands_;
  ExprWriter epilogue_;
};

}  // namespace

CudaKernel emit_pipelined_product(const ProductLoops& loops, const PipelinedSchedule& schedule) {
  return PipelinedProductEmitter(loops, schedule).emit();
}

}  // namespace graphrun::codegen::cuda
