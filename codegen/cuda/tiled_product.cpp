// Matmul and convolution without a library: one implicit matrix product, in tiles through shared memory. It
// takes any strides, float dtype and epilogue. Each thread holds 4 x 4 results, and fetches the next slab of
// both operands while it multiplies the current one.
#include "codegen/cuda/families.h"
#include "codegen/head_rewrites.h"

namespace graphrun::codegen::cuda {
namespace {

constexpr int kProductTile = 64;
constexpr int kSlabDepth = 16;
constexpr int kProductThreads = 256;

std::vector<int> axes_between(int begin, int end) {
  const Integers axes = axis_range(begin, end);
  return {axes.begin(), axes.end()};
}

class TiledProductEmitter {
 public:
  explicit TiledProductEmitter(const Kernel& kernel)
      : product_(as_sum_of_products(kernel)),
        last_(kernel.rank() - 1),
        is_conv_(kernel.head->operation.primitive == ir::Primitive::Conv),
        dtype_(compute_dtype(kernel.head->operation.type.dtype)),
        batch_axes_(axes_between(0, is_conv_ ? 0 : last_ - 1)),
        row_axes_(axes_between(is_conv_ ? 0 : last_ - 1, last_)),
        depth_axes_(axes_between(kernel.rank(), product_.kernel.rank())),
        columns_(kernel.extents.back() / kernel.head->operation.settings.groups),
        left_along_depth_(is_conv_ || kernel.head->operands[0].strides.back() == 1),
        right_along_depth_(is_conv_ || kernel.head->operands[1].strides.back() != 1),
        operands_(product_.kernel, {}, source_),
        epilogue_(product_.kernel, {last_, columns_ % 4 == 0 ? 4 : 1}, source_) {}

  CudaKernel emit() {
    const Kernel& kernel = product_.kernel;
    const std::string name = is_conv_ ? "conv_kernel" : "matmul_kernel";
    source_.block(signature(name, kernel, kProductThreads, {"n"}), [&] {
      find_tile();
      multiply();
      finish();
    });
    int64_t rows = 1;
    for (const int axis : row_axes_) rows *= kernel.extents[axis];
    const int64_t tiles = ceil_div(rows, kProductTile) * ceil_div(columns_, kProductTile);
    return {name, source_.text(),     kernel.rows() / (rows * columns_) * tiles, kProductThreads,
            0,    {kernel.extents[0]}};
  }

 private:
  void find_tile() {
    const char* index = operands_.index_type();
    const int64_t column_tiles = ceil_div(columns_, kProductTile);
    source_.line("const {0} rows = {1}, row_tiles = (rows + {2} - 1) / {2};", index,
                 operands_.position_count(row_axes_), kProductTile);
    source_.line("const {0} left = ({0})blockIdx.x % {1} * {2};", index, column_tiles, kProductTile);
    source_.line("const {0} top = ({0})blockIdx.x / {1} % row_tiles * {2};", index, column_tiles,
                 kProductTile);
    source_.line("const {0} batch = ({0})blockIdx.x / {1} / row_tiles;", index, column_tiles);
    operands_.declare_axes(batch_axes_, "batch");
    source_.line("const {} first_column = {};", index, is_conv_ ? format("batch * {}", columns_) : "0");
    source_.line("const u32 x = threadIdx.x % 16, y = threadIdx.x / 16;");
    source_.line("wait_for_previous_kernel();");
  }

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
    const char* index = operands_.index_type();
    const char* slab = is_left ? "next_left" : "next_right";
    for_each_slab_element(is_left ? left_along_depth_ : right_along_depth_, [&] {
      source_.line("{}[i] = 0;", slab);
      const std::string inside = is_left ? "top + across < rows" : format("left + across < {}", columns_);
      source_.block(format("if ({} && depth + down < {})", inside, product_.kernel.row_length()), [&] {
        if (is_left) operands_.declare_axes(row_axes_, "(top + across)");
        source_.line("const {} a{} = first_column{};", index, last_, is_left ? "" : " + left + across");
        operands_.declare_axes(depth_axes_, "(depth + down)");
        source_.line("{}[i] = {};", slab, operands_.value(is_left ? product_.left : product_.right));
      });
    });
  }

  void multiply() {
    source_.line("__shared__ __align__(16) {0} left_slab[{1}][{2}];", dtype_, kSlabDepth, kProductTile + 4);
    source_.line("__shared__ __align__(16) {0} right_slab[{1}][{2}];", dtype_, kSlabDepth, kProductTile + 4);
    source_.line("Vec<{0}, 4> sums[4] = {{}}, next_left, next_right;", dtype_);
    const int64_t depth = product_.kernel.row_length();
    source_.block(format("for ({} depth = 0; ; depth += {})", operands_.index_type(), kSlabDepth), [&] {
      fetch(true);
      fetch(false);
      source_.block(format("if (depth > 0) UNROLL for (u32 k = 0; k < {}; ++k)", kSlabDepth), [&] {
        source_.line(
            "const Vec<{}, 4> a = load<4>(&left_slab[k][4 * y]), b = load<4>(&right_slab[k][4 * x]);",
            dtype_);
        source_.line("UNROLL for (u32 i = 0; i < 4; ++i) LANES(4) sums[i][l] += a[i] * b[l];");
      });
      source_.line("if (depth >= {}) break;", depth);
      source_.line("__syncthreads();");
      for_each_slab_element(left_along_depth_,
                            [&] { source_.line("left_slab[down][across] = next_left[i];"); });
      for_each_slab_element(right_along_depth_,
                            [&] { source_.line("right_slab[down][across] = next_right[i];"); });
      source_.line("__syncthreads();");
    });
  }

  void finish() {
    const bool whole_vectors = epilogue_.varies(product_.sum);
    source_.block(format("UNROLL for (u32 i = 0; i < 4; ++i) UNROLL for (u32 j = 0; j < {}; ++j)",
                         whole_vectors ? 1 : 4),
                  [&] {
                    source_.line("const {} row = top + 4 * y + i, column = left + 4 * x + j;",
                                 epilogue_.index_type());
                    source_.line("if (row >= rows || column >= {}) continue;", columns_);
                    epilogue_.declare_axes(row_axes_, "row");
                    source_.line("const {} a{} = first_column + column;", epilogue_.index_type(), last_);
                    epilogue_.bind(product_.sum, whole_vectors ? "sums[i]" : "sums[i][j]");
                    for (const Store& store : product_.kernel.stores) epilogue_.store(store, "");
                  });
  }

  const SumOfProducts product_;
  const int last_;  // the axis of the columns
  const bool is_conv_;
  const DType dtype_;
  const std::vector<int> batch_axes_;  // a convolution's batches are its groups, which have no axis
  const std::vector<int> row_axes_;
  const std::vector<int> depth_axes_;
  const int64_t columns_;  // of one batch
  const bool left_along_depth_;
  const bool right_along_depth_;
  Source source_;
  ExprWriter operands_;
  ExprWriter epilogue_;
};

}  // namespace

CudaKernel emit_tiled_product(const Kernel& kernel) { return TiledProductEmitter(kernel).emit(); }

}  // namespace graphrun::codegen::cuda
