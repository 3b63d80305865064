#include "codegen/cuda/vector_product.h"

#include <algorithm>

#include "codegen/cuda/device_code.h"
#include "codegen/cuda/families.h"

namespace graphrun::codegen::cuda {
namespace {

/// A block does its prologue once, and fetches each tile while it ends the one before. This many threads on
/// a multiprocessor keep the memory busy.
constexpr int64_t kThreadsWithPrologue = 768;

int64_t tiles_per_block(const Kernel& product, const Hardware& hardware, int threads, int64_t tile_columns) {
  if (!product.prologue) return 1;
  return ceil_div(ceil_div(product.extents.back(), tile_columns) * threads,
                  hardware.multiprocessors * kThreadsWithPrologue);
}

}  // namespace

std::optional<int64_t> partner_distance(const Kernel& product) {
  const auto partner = std::ranges::find(product.exprs, Expr::Kind::Partner, &Expr::kind);
  return partner == product.exprs.end() ? std::nullopt : std::optional(partner->extent.fixed());
}

bool is_vector_product(const Kernel& kernel) {
  if (!kernel.head) return false;
  const auto is_fixed = [](const Head::Operand& operand) {
    return operand.run_time_shape.empty() && operand.run_time_strides.empty();
  };
  const std::vector<Head::Operand>& operands = kernel.head->operands;
  if (!std::all_of(operands.begin() + 1, operands.end(), is_fixed)) return false;
  return kernel.head->operation.primitive == ir::Primitive::PackedMatMul ||
         (is_fixed(operands[0]) && is_matrix_vector(kernel));
}

VectorProductWriter::VectorProductWriter(const Kernel& product, const Hardware& hardware, int threads,
                                         int64_t tile_rows, int64_t tile_columns)
    : kernel_(product),
      hardware_(hardware),
      threads_(threads),
      tile_rows_(tile_rows),
      tile_columns_(tile_columns),
      tiles_per_block_(tiles_per_block(product, hardware, threads, tile_columns)),
      epilogue_(product, {}, source) {}

bool VectorProductWriter::has_constant_weights() const {
  const std::vector<Head::Operand>& operands = kernel_.head->operands;
  return std::all_of(operands.begin() + 1, operands.end(), [&](const Head::Operand& operand) {
    return kernel_.buffers[operand.buffer].is_constant;
  });
}

/// Its operands are then on their way during the product.
void VectorProductWriter::start_epilogue(const std::string& is_live) {
  const char* index = epilogue_.index_type();
  source.line("const bool live = {} && product.column() < {};", is_live, kernel_.extents.back());
  for (int axis = 0; axis + 2 < kernel_.rank(); ++axis) source.line("const {} a{} = 0;", index, axis);
  source.line("const {} a{} = live ? product.row() : 0, a{} = live ? product.column() : 0;", index,
              kernel_.rank() - 2, kernel_.rank() - 1);
  std::vector<bool> needs_sum;
  for (const Expr& expr : kernel_.exprs) {
    const auto id = static_cast<int>(needs_sum.size());
    needs_sum.push_back(expr.kind == Expr::Kind::Head ||
                        std::ranges::any_of(inputs_of(expr), [&](int input) { return needs_sum[input]; }));
    if (expr.kind == Expr::Kind::Load && !needs_sum[id]) epilogue_.value(id);
  }
}

void VectorProductWriter::finish_epilogue() {
  source.line("const auto total = product.total();");
  // Partners exchange their results, for which their whole warp must stay.
  const bool has_partners = partner_distance(kernel_).has_value();
  epilogue_.block(format("if ({})", has_partners ? "warp_id() == 0" : "live"), [&] {
    const auto sum = std::ranges::find(kernel_.exprs, Expr::Kind::Head, &Expr::kind);
    epilogue_.bind(static_cast<int>(sum - kernel_.exprs.begin()), "total");
    for (const Store& store : kernel_.stores) epilogue_.store(store, has_partners ? "live" : "");
  });
}

void VectorProductWriter::run_prologue() {
  const Head::Operand& row = kernel_.head->operands[0];
  source.line("__shared__ Vec<{}, {}> own_row;", kernel_.buffers[row.buffer].dtype, row.shape.back());
  emit_prologue(*kernel_.prologue, hardware_, threads_, {row.buffer, "own_row.lane"}, source);
}

void VectorProductWriter::take_tiles(const Calls& calls) {
  const std::string multiply =
      calls.multiply(kernel_.prologue ? "own_row.lane" : format("b{}", kernel_.head->operands[0].buffer));
  if (tiles_per_block_ == 1) {
    start_epilogue(calls.is_live);
    if (kernel_.prologue) run_prologue();
    source.line("{};", multiply);
    return finish_epilogue();
  }
  run_prologue();
  source.line("#pragma unroll 1");
  epilogue_.block("while (true)", [&] {
    start_epilogue(calls.is_live);
    source.line("{};", multiply);
    source.line("const bool has_next = (product.tile += gridDim.x) < {};",
                ceil_div(kernel_.extents.back(), tile_columns_));
    source.line("if (has_next) {};", calls.fetch);
    finish_epilogue();
    source.line("if (!has_next) break;");
    source.line("__syncthreads();");
  });
}

CudaKernel VectorProductWriter::write(const std::string& name, std::string_view file, const Calls& calls) {
  source.block("$SIGNATURE", [&] {
    if (!has_constant_weights()) source.line("wait_for_previous_kernel();");
    calls.declare();
    source.line("{};", calls.fetch);
    if (kernel_.prologue) prefetch_constants(*kernel_.prologue, source);
    if (has_constant_weights()) source.line("wait_for_previous_kernel();");
    take_tiles(calls);
  });
  CudaKernel kernel = epilogue_.finish(name, threads_,
                                       {{kernel_.extent(kernel_.rank() - 2), tile_rows_},
                                        {kernel_.extents.back(), tile_columns_ * tiles_per_block_}});
  kernel.source.insert(0, device_code({file}));
  return kernel;
}

}  // namespace graphrun::codegen::cuda
