#include <algorithm>
#include <chrono>

#include "graph/error.h"
#include "graph/log.h"
#include "ir/passes/passes.h"
#include "ir/passes/rewriter.h"

namespace graphrun::ir {
namespace {

void run_pass(const char* name, Function& function, const std::function<Function(const Function&)>& pass) {
  const auto start = std::chrono::steady_clock::now();
  const Id before = function.size();
  function = pass(function);
  const std::chrono::duration<double, std::milli> elapsed = std::chrono::steady_clock::now() - start;
  log_debug("{}: {} -> {} instructions in {:.2f} ms", name, before, function.size(), elapsed.count());
#ifndef NDEBUG
  with_context(format("after {}", name), [&] { verify(function); });
#endif
}

bool converts_bytes(const Function& function) {
  return std::ranges::any_of(function.instructions, [&](const Instruction& instruction) {
    if (instruction.primitive != Primitive::Convert) return false;
    const DType from = function[instruction.operands[0]].type.dtype;
    return from == DType::U8 || from == DType::I8;
  });
}

}  // namespace

Function optimize(Function function, const OptimizeOptions& options) {
  const auto run = [&](const char* name, const auto& pass, const auto&... settings) {
    run_pass(name, function, [&](const Function& input) { return pass(input, settings...); });
  };
  const auto has = [&](Primitive primitive) { return has_primitive(function, primitive); };

  run("simplify", simplify);
  if (converts_bytes(function)) run("recognize_quantized", recognize_quantized);
  if (has(Primitive::MatMul) && has(Primitive::Gather))
    run("multiply_before_gathers", multiply_before_gathers);
  if (options.fuses_attention && has(Primitive::MatMul) && has(Primitive::Exp))
    run("recognize_attention", recognize_attention, options.fuses_attention);
  if (has(Primitive::Reduce))
    run("sweep_arg_extremes_once", sweep_arg_extremes_once, options.packs_arg_extremes,
        options.reduction_parts);
  if (options.filling_results > 0 && has(Primitive::Conv)) run("unfold_wide_convs", unfold_wide_convs);
  if (has(Primitive::Transpose))
    run("assign_layouts", assign_layouts, options.vector_lanes > 0 && !options.spares_memory);
  if (has(Primitive::MatMul) || has(Primitive::Conv)) run("fold_scales", fold_scales);
  if (has(Primitive::Conv)) run("keep_channels_first", keep_channels_first, options.vector_lanes);
  if (has(Primitive::MatMul) || has(Primitive::PackedMatMul)) run("merge_matmuls", merge_matmuls);
  if (has(Primitive::Transpose) || has(Primitive::Conv)) run("forget_layouts", forget_layouts);
  if (options.filling_results > 0 && has(Primitive::MatMul))
    run("split_depth", split_depth, options.filling_results, options.product_dtype);
  if (options.product_dtype)
    run("narrow_products", narrow_products, *options.product_dtype, options.fuses_attention);
  if ((options.packs_conv_taps || options.vector_lanes > 0) && !options.spares_memory &&
      has(Primitive::Conv)) {
    run("spread_conv_taps", spread_conv_taps, options.vector_lanes);
    run("convolve_channels_apart", convolve_channels_apart, options.vector_lanes);
  }
  if (options.packs_conv_taps && has(Primitive::Conv)) run("pack_conv_taps", pack_conv_taps);
  if (options.padded_sides) run("pad_products", pad_products, options.padded_sides);
  if (options.slices_gathered_runs && has(Primitive::Gather)) run("slice_gathered_runs", slice_gathered_runs);
  if (options.lines_first && has(Primitive::Window))
    run("reduce_lines_first", reduce_lines_first, *options.lines_first);
  run("fold_constants", fold_constants);
  if (options.most_packed_rows && has(Primitive::PackedMatMul))
    run("decode_weights", decode_weights, *options.most_packed_rows);
  if (options.sorts_scatters && has(Primitive::Scatter)) run("sort_scatters", sort_scatters);
  if (options.reduction_parts && has(Primitive::Reduce))
    run("split_reductions", split_reductions, options.reduction_parts, options.repeats_exponentials);
  return function;
}

}  // namespace graphrun::ir
