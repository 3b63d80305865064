#pragma once

#include <memory>
#include <string>
#include <vector>

#include "codegen/cuda/program.h"
#include "codegen/cuda/source.h"

namespace graphrun::codegen::cuda {

/// Each thread takes `count` neighbouring points along `axis`, whose extent is a multiple of that.
struct Lanes {
  int axis = 0;
  int count = 1;
};

/// Writes a kernel's expressions and stores as statements, for the point that the variables a0, a1, ... hold.
/// An expression is written when it is first needed: as a scalar if all lanes agree on it, else as a Vec.
class ExprWriter {
 public:
  ExprWriter(const Kernel& kernel, Lanes lanes, Source& source);

  /// For the same kernel and source as `other`, with which it shares its scalars.
  ExprWriter(const ExprWriter& other, Lanes lanes) : ExprWriter(other.kernel_, lanes, other.source_) {
    sizes_ = other.sizes_;
  }

  /// Sizes that vary are read from the scalars s0, s1, ... From here on so are the fixed extents and strides
  /// of the parallel axes, offsets and bounds, so that kernels which differ only in those share one source.
  void take_sizes_at_run_time() { passes_fixed_sizes_ = true; }
  std::string size(const ir::Dim& value);

  /// From here on a GELU of halves takes its tanh form, as in cuBLASLt. It needs compute capability 7.5.
  void approximate_gelu() { approximates_gelu_ = true; }

  /// From here on a sigmoid in f32 has no branch either, so that several overlap. It may be off by two units
  /// in the last place.
  void approximate_sigmoid() { approximates_sigmoid_ = true; }

  /// The arguments that the source has needed so far.
  ir::Dims scalars() const { return ir::Dims{kernel_.extent(0)}.followed_by(*sizes_); }
  std::vector<std::string> scalar_names() const;

  /// The kernel of a source that was written with this, and has $SIGNATURE for its signature.
  CudaKernel finish(const std::string& name, LaunchBounds bounds, std::vector<RunTimeLaunch::Tiling> grid,
                    const std::vector<std::string>& tensor_maps = {}) const;

  /// "u32", or "u64" if an index could need it.
  const char* index_type() const { return index_type_; }

  /// Declares the variables of `axes` (outermost first) from their joint position, counted in groups of
  /// lanes.
  void declare_axes(const std::vector<int>& axes, const std::string& position);

  /// The number of such positions; the kernel's scalar n stands for its outer extent.
  std::string position_count(const std::vector<int>& axes);

  /// The loads and stores that a group of lanes takes.
  int access_count() const;

  bool varies(int expr) const { return varies_[expr]; }
  std::string type_of(int expr) const;

  /// `statement` for each lane l, if the expression varies.
  std::string per_lane(int expr, const std::string& statement) const;

  /// The expression at lane l.
  std::string value(int expr);

  /// The index at lane l, or at the first lane.
  std::string address(const Index& index, bool at_lane);

  /// The schedule has computed this expression itself, into `variable`.
  void bind(int expr, const std::string& variable) { variables_[expr] = variable; }

  /// When the expression is needed, assign it to this existing variable, which outlives the scope.
  void keep_in(int expr, const std::string& variable) { kept_in_[expr] = variable; }

  /// Undoes that: the expression is written anew when it is next needed.
  void release(int expr) { kept_in_[expr] = variables_[expr] = ""; }

  /// Source::block, after which what was declared inside is forgotten.
  void block(const std::string& header, const std::function<void()>& body);

  /// `condition` may be empty.
  void store(const Store& store, const std::string& condition);

 private:
  bool find_whether_varies(const Expr& expr) const;
  bool is_vector_access(int buffer, const Index& index, int guard) const;

  std::string argument(const ir::Dim& value);
  std::string formula(int id);
  void define(int id);

  const Kernel& kernel_;
  const Lanes lanes_;
  Source& source_;
  const char* index_type_;
  std::vector<bool> varies_;
  std::vector<int> uses_;
  std::vector<std::string> variables_;  // empty until defined
  std::vector<std::string> kept_in_;
  bool passes_fixed_sizes_ = false;
  bool approximates_gelu_ = false;
  bool approximates_sigmoid_ = false;
  std::shared_ptr<ir::Dims> sizes_ = std::make_shared<ir::Dims>();
};

}  // namespace graphrun::codegen::cuda
