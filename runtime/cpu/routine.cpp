#include "runtime/cpu/routine.h"

#include "codegen/cpu/schedule/clipped_conv.h"
#include "codegen/cpu/schedule/rewrites.h"
#include "codegen/cpu/schedule/winograd.h"
#include "codegen/head_rewrites.h"
#include "runtime/cpu/quantized_routines.h"

namespace graphrun::cpu {

std::unique_ptr<Routine> make_routine(const Kernel& kernel, Preparation& preparation) {
  if (!kernel.parts.empty()) return make_parts_routine(kernel, preparation);
  if (!kernel.head) return make_loop_routine(kernel, preparation);
  switch (as_head(kernel.head->operation.primitive)) {
    case ir::HeadKind::Attention: return make_attention_routine(kernel, preparation);
    case ir::HeadKind::Fourier: return make_fourier_routine(kernel, preparation);
    case ir::HeadKind::Scan:
    case ir::HeadKind::ArgSort:
    case ir::HeadKind::Scatter: return make_sequential_routine(kernel, preparation);
    case ir::HeadKind::PackedMatMul: return make_packed_product_routine(kernel, preparation);
    case ir::HeadKind::MatMul:
    case ir::HeadKind::Conv: break;
  }
  const Kernel& typical = preparation.typical();
  if (!is_float(kernel.head->operation.type.dtype)) {
    return is_better_as_reduction(typical) ? make_reduction_routine(preparation.planned(), preparation)
                                           : make_byte_product_routine(kernel, preparation);
  }
  if (is_better_as_map(preparation.planned()))
    return make_loop_routine(as_map(preparation.planned()), preparation);
  if (const auto method = choose_winograd_method(typical))
    return make_winograd_routine(kernel, *method, preparation);
  const Isa& isa = preparation.machine().isa;
  if (const auto conv = direct_conv_of(typical, isa)) {
    const bool has_any_width = !preparation.planned().head->operands[0].dims().end()[-2].is_static();
    return make_direct_conv_routine(kernel, resized(*conv, kernel, has_any_width, isa), preparation);
  }
  if (is_better_as_reduction(typical) || is_better_as_jammed_sums(preparation.planned()) ||
      has_tiny_matrix(preparation.planned(), isa))
    return make_reduction_routine(preparation.planned(), preparation);
  if (is_better_clipped(typical, isa)) return make_clipped_conv_routine(kernel, preparation);
  return make_product_routine(kernel, preparation);
}

}  // namespace graphrun::cpu
