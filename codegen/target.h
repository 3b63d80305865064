#pragma once

#include <optional>
#include <string>

#include "codegen/kernel.h"
#include "ir/fusion/fusion.h"
#include "ir/product_sides.h"
#include "ir/reduction_sizes.h"
#include "ir/window_limits.h"

namespace graphrun::codegen {

/// What a back end tells the optimiser about the kernels it can schedule well.
class Target {
 public:
  virtual ~Target() = default;

  /// Why a kernel that fusion proposes should stay apart; empty to accept it. It is not asked about the
  /// kernels that fusion starts from: a bare head, or one map or reduction with everything inlined that it
  /// reads.
  virtual std::string objection(const Kernel& kernel) const = 0;

  /// The scattered stores of a smaller result take less time than a kernel that transposes it does.
  virtual int64_t fewest_transposed_elements() const = 0;

  /// One kernel for two that fusion has left apart, of which the second reads what the first writes.
  virtual std::optional<Kernel> joined(const Kernel& /*producer*/, const Kernel& /*consumer*/) const {
    return std::nullopt;
  }

  /// One kernel for two that write pieces of the same concat, and read nothing of each other.
  virtual std::optional<Kernel> side_by_side(const Kernel& /*first*/, const Kernel& /*next*/) const {
    return std::nullopt;
  }

  /// Whether a MatMul or an Attention can read this operand with these strides. If not, it is copied to
  /// row-major order first.
  virtual bool reads_in_place(const ir::Operation& consumer, size_t operand, const Shape& shape,
                              const ir::View& view) const = 0;

  /// Whether to make an Attention of these q, k, v and bias types. If not, it stays two matmuls and a
  /// softmax.
  virtual bool fuses_attention(std::span<const TensorType> /*operands*/) const { return false; }

  /// Whether convolutions over very few channels should take some of their taps as channels, and those of
  /// very few filters as filters.
  virtual bool packs_conv_taps() const { return false; }

  /// Whether one sweep with 64-bit keys finds an argmax faster than two sweeps with floats do.
  virtual bool packs_arg_extremes() const { return false; }

  /// Whether the exponentials of a row that is cut are computed again sooner than they are stored and loaded.
  virtual bool repeats_exponentials() const { return false; }

  /// Whether an interpolation is faster as one kernel, which repeats what its points share: the positions of
  /// a warp for each few channels, and the first axis of a linear resize for each tap of the second.
  virtual bool repeats_interpolations() const { return false; }

  /// Whether a small gather should check its indices at each of their uses, since a launch costs more.
  virtual bool repeats_checks() const { return false; }

  /// Whether gathering single elements is so slow that rows which are sampled, as the channels of a warped
  /// image are, repay a transpose before and another after.
  virtual bool gathers_slowly() const { return false; }

  /// What a large MatMul or Attention in f16 or bf16 is padded to.
  virtual ir::ProductSides padded_sides(ir::Primitive /*product*/, ir::ProductSides sides) const {
    return sides;
  }

  /// Whether a line is copied faster in pieces than it is gathered through a table.
  virtual bool slices_gathered_runs() const { return false; }

  /// The floats in a CPU's vector. 0 where threads take their place.
  virtual int64_t vector_lanes() const { return 0; }

  /// Nothing to leave all windows whole.
  virtual std::optional<ir::WindowLimits> lines_first() const { return std::nullopt; }

  /// Whether it takes a Scatter whose updates are sorted, and gains by that.
  virtual bool sorts_scatters() const { return false; }

  /// A PackedMatMul of more rows than this has its weights decoded first, for an ordinary matmul.
  virtual std::optional<int64_t> most_packed_rows() const { return std::nullopt; }

  /// How many results a product needs to keep the device busy. A deep one with fewer is split along its
  /// depth.
  virtual int64_t filling_results() const { return 0; }

  /// Into how many parts a reduction is cut, whose results a second kernel then joins. 1 leaves it whole.
  virtual int64_t reduction_parts(const ir::ReductionSizes& sizes) const = 0;
};

}  // namespace graphrun::codegen
