// The optimiser. Each pass is a function in the file of its name; optimize() lists them in order.
//
// Every pass rebuilds the function through a Rewriter, which also simplifies, merges common subexpressions
// and drops dead code. All but simplify expect a simplified function.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "ir/function.h"
#include "ir/product_sides.h"
#include "ir/reduction_sizes.h"
#include "ir/window_limits.h"

namespace graphrun::ir {

using AttentionFilter = std::function<bool(std::span<const TensorType> operands)>;
using ProductPadder = std::function<ProductSides(Primitive, ProductSides)>;
using ReductionSplitter = std::function<int64_t(const ReductionSizes&)>;

struct OptimizeOptions {
  std::optional<DType> product_dtype;  // f16 or bf16, to run f32 matmuls and convolutions in
  AttentionFilter fuses_attention;     // empty for none
  ReductionSplitter reduction_parts;   // empty to leave reductions whole
  ProductPadder padded_sides;          // empty for no padding
  bool packs_conv_taps = false;
  bool packs_arg_extremes = false;
  bool repeats_exponentials = false;
  bool slices_gathered_runs = false;
  bool sorts_scatters = false;
  bool spares_memory = false;  // then no convolution stores partial sums, nor is a sampled image transposed
  int64_t vector_lanes = 0;    // of a CPU, in f32
  std::optional<WindowLimits> lines_first;  // empty to leave windows whole
  std::optional<int64_t> most_packed_rows;  // of a PackedMatMul; more take an ordinary matmul
  int64_t filling_results = 0;  // if set, deep products become matmuls, and those with fewer are split
};

Function optimize(Function function, const OptimizeOptions& options);

Function simplify(const Function& function);
Function recognize_quantized(const Function& function);
Function multiply_before_gathers(const Function& function);
Function recognize_attention(const Function& function, const AttentionFilter& accepts);
Function sweep_arg_extremes_once(const Function& function, bool packs, const ReductionSplitter& parts);
Function unfold_wide_convs(const Function& function);
Function assign_layouts(const Function& function, bool gathers_slowly);
Function fold_scales(const Function& function);
Function keep_channels_first(const Function& function, int64_t lanes);
Function merge_matmuls(const Function& function);
Function forget_layouts(const Function& function);
Function split_depth(const Function& function, int64_t filling_results, std::optional<DType> product_dtype);
Function narrow_products(const Function& function, DType narrow, const AttentionFilter& accepts);
Function spread_conv_taps(const Function& function, int64_t lanes);
Function convolve_channels_apart(const Function& function, int64_t lanes);
Function pack_conv_taps(const Function& function);
Function pad_products(const Function& function, const ProductPadder& padded_sides);
Function fold_constants(const Function& function);
Function decode_weights(const Function& function, int64_t most_packed_rows);
Function slice_gathered_runs(const Function& function);
Function reduce_lines_first(const Function& function, const WindowLimits& limits);
Function sort_scatters(const Function& function);
Function split_reductions(const Function& function, const ReductionSplitter& parts,
                          bool repeats_exponentials);

}  // namespace graphrun::ir
