#include "codegen/cuda/product_loops.h"

#include <algorithm>
#include <numeric>

#include "codegen/cuda/generate.h"

namespace graphrun::codegen::cuda {

int depth_run_bytes(const Kernel& product, Side side) {
  const Head& head = *product.head;
  const Head::Operand& operand = head.operands[side == Side::Left ? 0 : 1];
  const Integers strides = side == Side::Left ? operand.strides : weight_strides(product);
  const int depth_axis =
      product.rank() - (side == Side::Left || head.operation.primitive == ir::Primitive::Conv ? 1 : 2);
  if (strides[depth_axis] != 1) return 0;
  int64_t run = operand.shape[depth_axis];
  for (int axis = 0; axis < std::ssize(strides); ++axis)
    run = axis == depth_axis ? run : std::gcd(run, strides[axis]);
  const Buffer& buffer = product.buffers[operand.buffer];
  return static_cast<int>(std::gcd(run * size_of(buffer.dtype), buffer.alignment));
}

int depth_run_bytes(const Kernel& product) {
  return std::min(depth_run_bytes(product, Side::Left), depth_run_bytes(product, Side::Right));
}

ProductLoops::ProductLoops(const Kernel& product)
    : sum(as_sum_of_products(product)),
      name(kind_of(product) + "_kernel"),
      dtype(product.buffers[product.head->operands[0].buffer].dtype),
      sum_dtype(compute_dtype(product.head->operation.type.dtype)),
      gathers_left(depth_run_bytes(product, Side::Left) < kShortestCopyBytes),
      gathers_right(depth_run_bytes(product, Side::Right) < kShortestCopyBytes),
      is_conv(product.head->operation.primitive == ir::Primitive::Conv),
      column_axis(product.rank() - 1),
      columns(product.extents.back() / (is_conv ? product.head->operation.as<ir::ConvSettings>().groups : 1)),
      depth(sum.kernel.row_length()) {
  for (int axis = 0; axis < sum.kernel.rank(); ++axis) {
    if (axis > column_axis) {
      depth_axes.push_back(axis);
    } else if (axis < column_axis - 1 && !is_conv) {
      batch_axes.push_back(axis);
    } else if (axis < column_axis) {
      row_axes.push_back(axis);
      rows *= product.extents[axis];
    }
  }
  for (const Side side : {Side::Left, Side::Right}) {
    if (!is_gathered(side)) run_bytes = std::min(run_bytes, depth_run_bytes(product, side));
  }
  batches = product.rows() / (rows * columns);
}

std::vector<RunTimeLaunch::Tiling> ProductLoops::grid(int height, int width) const {
  const auto count = [&](const std::vector<int>& axes) {
    return sum.kernel.dims().permuted({axes.begin(), axes.end()}).count();
  };
  return {{is_conv ? batches : count(batch_axes)}, {count(row_axes), height}, {columns, width}};
}

void ProductLoops::declare_tile(int height, int width, ExprWriter& writer, Source& source,
                                int blocks_each) const {
  const char* index = writer.index_type();
  const int64_t column_tiles = ceil_div(columns, width);
  source.line("const {0} rows = {1}, row_tiles = (rows + {2} - 1) / {2};", index,
              writer.position_count(row_axes), height);
  const std::string tile =
      format("({})blockIdx.x{}", index, blocks_each > 1 ? format(" / {}", blocks_each) : "");
  source.line("const {} left = {} % {} * {};", index, tile, column_tiles, width);
  source.line("const {} top = {} / {} % row_tiles * {};", index, tile, column_tiles, height);
  source.line("const {} batch = {} / {} / row_tiles;", index, tile, column_tiles);
  writer.declare_axes(batch_axes, "batch");
}

std::vector<int> ProductLoops::epilogue_loads(bool vary_by_row) const {
  std::vector<int> loads;
  for (int id = sum.sum + 1; id < std::ssize(sum.kernel.exprs); ++id) {
    const Expr& expr = sum.kernel.exprs[id];
    const bool varies = std::ranges::any_of(row_axes, [&](int axis) { return (expr.axes >> axis & 1) != 0; });
    if (expr.kind == Expr::Kind::Load && expr.pass == 0 && varies == vary_by_row) loads.push_back(id);
  }
  return loads;
}

void ProductLoops::declare_column(const std::string& column, const ExprWriter& writer, Source& source) const {
  source.line("const {} a{} = {}{};", writer.index_type(), column_axis,
              is_conv && batches > 1 ? format("batch * {} + ", columns) : "", column);
}

}  // namespace graphrun::codegen::cuda
