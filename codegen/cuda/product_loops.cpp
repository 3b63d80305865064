#include "codegen/cuda/product_loops.h"

#include <algorithm>
#include <numeric>

#include "codegen/cuda/generate.h"

namespace graphrun::codegen::cuda {

int depth_run_bytes(const Kernel& product) {
  const Head& head = *product.head;
  const int64_t element_bytes = size_of(product.buffers[head.operands[0].buffer].dtype);
  const auto run_bytes = [&](const Head::Operand& operand, const Integers& strides, int64_t depth_axis) {
    int64_t run = operand.shape[depth_axis];
    for (int64_t axis = 0; axis < std::ssize(strides); ++axis)
      run = axis == depth_axis ? run : std::gcd(run, strides[axis]);
    return strides[depth_axis] == 1 ? std::gcd(run * element_bytes, product.buffers[operand.buffer].alignment)
                                    : 0;
  };
  const int64_t last = product.rank() - 1;
  return static_cast<int>(
      std::min(run_bytes(head.operands[0], head.operands[0].strides, last),
               run_bytes(head.operands[1], weight_strides(product),
                         head.operation.primitive == ir::Primitive::Conv ? last : last - 1)));
}

ProductLoops::ProductLoops(const Kernel& product)
    : sum(as_sum_of_products(product)),
      name(kind_of(product) + "_kernel"),
      dtype(product.buffers[product.head->operands[0].buffer].dtype),
      sum_dtype(compute_dtype(product.head->operation.type.dtype)),
      run_bytes(depth_run_bytes(product)),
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
  batches = product.rows() / (rows * columns);
}

std::vector<RunTimeLaunch::Tiling> ProductLoops::grid(int height, int width) const {
  const auto count = [&](const std::vector<int>& axes) {
    return sum.kernel.dims().permuted({axes.begin(), axes.end()}).count();
  };
  return {{is_conv ? batches : count(batch_axes)}, {count(row_axes), height}, {columns, width}};
}

void ProductLoops::declare_tile(int height, int width, ExprWriter& writer, Source& source) const {
  const char* index = writer.index_type();
  const int64_t column_tiles = ceil_div(columns, width);
  source.line("const {0} rows = {1}, row_tiles = (rows + {2} - 1) / {2};", index,
              writer.position_count(row_axes), height);
  source.line("const {0} left = ({0})blockIdx.x % {1} * {2};", index, column_tiles, width);
  source.line("const {0} top = ({0})blockIdx.x / {1} % row_tiles * {2};", index, column_tiles, height);
  source.line("const {0} batch = ({0})blockIdx.x / {1} / row_tiles;", index, column_tiles);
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
