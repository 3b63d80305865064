#include "codegen/cuda/vector_product.h"

#include <algorithm>

#include "codegen/cuda/device_code.h"
#include "codegen/cuda/families.h"

namespace graphrun::codegen::cuda {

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

VectorProductWriter::VectorProductWriter(const Kernel& product, const Hardware& hardware, int threads)
    : kernel_(product), hardware_(hardware), threads_(threads), epilogue_(product, {}, source) {}

bool VectorProductWriter::has_constant_weights() const {
  const std::vector<Head::Operand>& operands = kernel_.head->operands;
  return std::all_of(operands.begin() + 1, operands.end(), [&](const Head::Operand& operand) {
    return kernel_.buffers[operand.buffer].is_constant;
  });
}

void VectorProductWriter::load_epilogue_operands() {
  std::vector<bool> needs_sum;
  for (const Expr& expr : kernel_.exprs) {
    const auto id = static_cast<int>(needs_sum.size());
    needs_sum.push_back(expr.kind == Expr::Kind::Head ||
                        std::ranges::any_of(inputs_of(expr), [&](int input) { return needs_sum[input]; }));
    if (expr.kind == Expr::Kind::Load && !needs_sum[id]) epilogue_.value(id);
  }
}

void VectorProductWriter::write(const std::function<void()>& fetch, const std::string& is_live,
                                const std::function<std::string(const std::string&)>& multiply) {
  const Head::Operand& rows = kernel_.head->operands[0];
  source.block("$SIGNATURE", [&] {
    if (!has_constant_weights()) source.line("wait_for_previous_kernel();");
    fetch();
    if (kernel_.prologue) prefetch_constants(*kernel_.prologue, source);
    if (has_constant_weights()) source.line("wait_for_previous_kernel();");
    const char* index = epilogue_.index_type();
    source.line("const bool live = {} && product.column() < {};", is_live, kernel_.extents.back());
    for (int axis = 0; axis + 2 < kernel_.rank(); ++axis) source.line("const {} a{} = 0;", index, axis);
    source.line("const {} a{} = live ? product.row() : 0, a{} = live ? product.column() : 0;", index,
                kernel_.rank() - 2, kernel_.rank() - 1);
    load_epilogue_operands();  // which are on their way meanwhile
    if (kernel_.prologue) {
      source.line("__shared__ Vec<{}, {}> own_row;", kernel_.buffers[rows.buffer].dtype, rows.shape.back());
      emit_prologue(*kernel_.prologue, hardware_, threads_, {rows.buffer, "own_row.lane"}, source);
    }
    source.line("const {} total = {};", compute_dtype(kernel_.head->operation.type.dtype),
                multiply(kernel_.prologue ? "own_row.lane" : format("b{}", rows.buffer)));
    // Partners exchange their results, for which their whole warp must stay.
    const bool has_partners = partner_distance(kernel_).has_value();
    source.line("if ({}) return;", has_partners ? "warp_id() > 0" : "!live");
    const auto sum = std::ranges::find(kernel_.exprs, Expr::Kind::Head, &Expr::kind);
    epilogue_.bind(static_cast<int>(sum - kernel_.exprs.begin()), "total");
    for (const Store& store : kernel_.stores) epilogue_.store(store, has_partners ? "live" : "");
  });
}

CudaKernel VectorProductWriter::finish(const std::string& name, std::string_view file,
                                       std::vector<RunTimeLaunch::Tiling> grid) const {
  CudaKernel kernel = epilogue_.finish(name, {threads_}, std::move(grid));
  kernel.source.insert(0, include_lines({file}));
  return kernel;
}

}  // namespace graphrun::codegen::cuda
