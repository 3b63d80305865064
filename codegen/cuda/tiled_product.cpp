// The matmul and convolution that work everywhere: any GPU, strides, dtype and epilogue. Each thread
// holds 4 x 4 results, and fetches the next slab of both operands while it multiplies the current one.
#include "codegen/cuda/families.h"
#include "codegen/cuda/product_loops.h"

namespace graphrun::codegen::cuda {
namespace {

constexpr int kProductTile = 64;
constexpr int kSlabDepth = 16;
constexpr int kProductThreads = 256;

class TiledProductEmitter {
 public:
  explicit TiledProductEmitter(const Kernel& kernel)
      : loops_(kernel),
        dtype_(loops_.sum_dtype),
        left_along_depth_(loops_.is_conv || kernel.head->operands[0].strides.back() == 1),
        right_along_depth_(loops_.is_conv || kernel.head->operands[1].strides.back() != 1),
        operands_(loops_.sum.kernel, {}, source_),
        epilogue_(loops_.sum.kernel, {loops_.column_axis, loops_.columns % 4 == 0 ? 4 : 1}, source_) {}

  CudaKernel emit() {
    source_.block(signature(loops_.name, loops_.sum.kernel, {kProductThreads}, {"n"}), [&] {
      loops_.declare_tile(kProductTile, kProductTile, operands_, source_);
      source_.line("const u32 x = threadIdx.x % 16, y = threadIdx.x / 16;");
      source_.line("wait_for_previous_kernel();");
      multiply();
      finish();
    });
    return {loops_.name,
            source_.text(),
            loops_.tile_count(kProductTile, kProductTile),
            kProductThreads,
            0,
            {loops_.sum.kernel.extents[0]}};
  }

 private:
  /// For each of a thread's four elements of a slab: `across` is its row or column, and `down` its depth.
  void for_each_slab_element(bool along_depth, const std::function<void()>& body) {
    operands_.block("UNROLL for (u32 i = 0; i < 4; ++i)", [&] {
      source_.line("const u32 {};", along_depth
                                        ? "across = y + 16 * i, down = x"
                                        : "across = threadIdx.x % 64, down = threadIdx.x / 64 + 4 * i");
      body();
    });
  }

  void fetch(bool is_left) {
    const char* slab = is_left ? "next_left" : "next_right";
    for_each_slab_element(is_left ? left_along_depth_ : right_along_depth_, [&] {
      source_.line("{}[i] = 0;", slab);
      const std::string inside =
          is_left ? "top + across < rows" : format("left + across < {}", loops_.columns);
      source_.block(format("if ({} && depth + down < {})", inside, loops_.depth), [&] {
        if (is_left) operands_.declare_axes(loops_.row_axes, "(top + across)");
        loops_.declare_column(is_left ? "0" : "left + across", operands_, source_);
        operands_.declare_axes(loops_.depth_axes, "(depth + down)");
        source_.line("{}[i] = {};", slab, operands_.value(is_left ? loops_.sum.left : loops_.sum.right));
      });
    });
  }

  void multiply() {
    source_.line("__shared__ __align__(16) {0} left_slab[{1}][{2}];", dtype_, kSlabDepth, kProductTile + 4);
    source_.line("__shared__ __align__(16) {0} right_slab[{1}][{2}];", dtype_, kSlabDepth, kProductTile + 4);
    source_.line("Vec<{0}, 4> sums[4] = {{}}, next_left, next_right;", dtype_);
    source_.block(format("for ({} depth = 0; ; depth += {})", operands_.index_type(), kSlabDepth), [&] {
      fetch(true);
      fetch(false);
      source_.block(format("if (depth > 0) UNROLL for (u32 k = 0; k < {}; ++k)", kSlabDepth), [&] {
        source_.line(
            "const Vec<{}, 4> a = load<4>(&left_slab[k][4 * y]), b = load<4>(&right_slab[k][4 * x]);",
            dtype_);
        source_.line("UNROLL for (u32 i = 0; i < 4; ++i) LANES(4) sums[i][l] += a[i] * b[l];");
      });
      source_.line("if (depth >= {}) break;", loops_.depth);
      source_.line("__syncthreads();");
      for_each_slab_element(left_along_depth_,
                            [&] { source_.line("left_slab[down][across] = next_left[i];"); });
      for_each_slab_element(right_along_depth_,
                            [&] { source_.line("right_slab[down][across] = next_right[i];"); });
      source_.line("__syncthreads();");
    });
  }

  void finish() {
    const bool whole_vectors = epilogue_.varies(loops_.sum.sum);
    source_.block(format("UNROLL for (u32 i = 0; i < 4; ++i) UNROLL for (u32 j = 0; j < {}; ++j)",
                         whole_vectors ? 1 : 4),
                  [&] {
                    source_.line("const {} row = top + 4 * y + i, column = left + 4 * x + j;",
                                 epilogue_.index_type());
                    source_.line("if (row >= rows || column >= {}) continue;", loops_.columns);
                    epilogue_.declare_axes(loops_.row_axes, "row");
                    loops_.declare_column("column", epilogue_, source_);
                    epilogue_.bind(loops_.sum.sum, whole_vectors ? "sums[i]" : "sums[i][j]");
                    for (const Store& store : loops_.sum.kernel.stores) epilogue_.store(store, "");
                  });
  }

  const ProductLoops loops_;
  const DType dtype_;
  const bool left_along_depth_;
  const bool right_along_depth_;
  Source source_;
  ExprWriter operands_;
  ExprWriter epilogue_;
};

}  // namespace

CudaKernel emit_tiled_product(const Kernel& kernel) { return TiledProductEmitter(kernel).emit(); }

}  // namespace graphrun::codegen::cuda
