// The kernel IR: what one launch computes at each point of a loop nest, with no word on how it is scheduled.
//
//   kernel [a0 < n] reduce [a1 < 1024]
//     e0 = load b0[1024*a0 + a1] : f32
//     e1 = reduce.sum e0 : f32
//     e2 = div e0, e1 : f32
//     store b1[1024*a0 + a1] = e2
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/function.h"
#include "ir/index.h"

namespace graphrun::codegen {

using ir::Index;

/// Bit i stands for loop axis i.
using AxisSet = uint64_t;

inline constexpr int kNoGuard = -1;

/// A pointer argument. A kernel never writes to memory that it also reads.
struct Buffer {
  DType dtype = DType::F32;
  bool is_written = false;
  bool is_constant = false;  // fixed for the life of the plan, so a back end may rearrange it beforehand
  int64_t alignment = 16;    // in bytes, up to 16, given that whole values are aligned to 16

  // These differ between the launches of one compiled kernel, so generated code must not depend on them.
  ir::Id value = 0;
  int64_t offset = 0;  // of the pointer within that value, in elements
  int64_t size = 0;    // the elements from there to the end of the value
};

/// One scalar. Only Load, Convert and Bitcast ever give f16 or bf16, and only Convert, Bitcast and stores
/// read them: all arithmetic on those is done in f32.
struct Expr {
  enum class Kind : uint8_t {
    Constant,  // `value`
    Load,      // buffer[index], or 0 without touching memory where `guard` is false
    Position,  // `index`, as i64
    InRange,   // 0 <= index < extent
    Head,      // the head's result at this point, in its compute dtype
    Partner,   // operands[0] at the column `extent` later, or earlier in every second run of that many
    Apply,     // the elementwise `primitive` of `operands`
    Reduce,    // operands[0] joined by `combiner` over all the reduced axes, starting from its identity
  };

  Kind kind = Kind::Constant;
  DType dtype = DType::F32;
  ir::Primitive primitive = ir::Primitive::Add;
  ir::Combiner combiner = ir::Combiner::Sum;
  std::vector<int> operands;  // earlier expressions, as are the guard and the Value atoms of the index
  int buffer = 0;
  Index index;
  int guard = kNoGuard;
  ir::Dim extent;
  Scalar value;

  /// Of erf and tanh: f16 or bf16, where the model expects no more than that dtype's accuracy.
  std::optional<DType> accuracy;

  AxisSet axes = 0;  // those along which it varies
  int pass = 0;      // the sweeps over the reduced axes that must finish before it can be computed
};

/// buffer[index] = value, where the guard holds. Unguarded stores write each element exactly once.
struct Store {
  int buffer = 0;
  Index index;
  int value = 0;
  int guard = kNoGuard;

  AxisSet axes = 0;  // without a reduced axis, it is done once for each row
  int pass = 0;
};

/// Whether it sets the one flag of a check, at any point that fails it.
inline bool is_check(const Store& store) { return store.guard != kNoGuard && store.index == 0; }

/// A primitive with a loop structure of its own, such as a matmul.
struct Head {
  struct Operand {
    int buffer = 0;
    Shape shape;
    Integers
        strides;  // 0 on axes of size 1; row-major, except where Target::reads_in_place allowed otherwise

    // Empty unless they vary, in which case the numbers above are only typical.
    ir::Dims run_time_shape;
    ir::Dims run_time_strides;

    ir::Dims dims() const { return run_time_shape.empty() ? ir::Dims(shape) : run_time_shape; }
    ir::Dims stride_dims() const { return run_time_strides.empty() ? ir::Dims(strides) : run_time_strides; }
    Operand& set(const ir::Dims& dims, const ir::Dims& stride_dims);

    bool operator==(const Operand&) const = default;
  };

  ir::Operation operation;
  std::vector<Operand> operands;  // each with a buffer of its own

  /// Its numbers stand for sizes that vary, so code that suits only these would seldom be used again.
  bool was_measured = false;

  bool operator==(const Head&) const = default;
};

struct Kernel {
  /// The parallel axes, outermost first, then the reduced ones. A point of the parallel axes is a row. There
  /// is always a parallel axis, and back ends take extents[0] at run time so that other batch sizes share the
  /// code.
  Shape extents;
  int parallel_rank = 0;

  /// With a head, the axes are those of its result, none is reduced, and the expressions are its epilogue.
  /// Only MatMul and Conv get an epilogue, and Attention a strided store; the others store their result as it
  /// is.
  std::optional<Head> head;

  std::vector<Buffer> buffers;
  std::vector<Expr> exprs;
  std::vector<Store> stores;

  /// Empty unless some extent varies, in which case `extents` are only typical: see run_time_sizes.h.
  ir::Dims run_time_extents;

  /// A static kernel on the same buffers, which writes the head's first operand. Only Target::joined() makes
  /// one, or a Partner.
  std::shared_ptr<const Kernel> prologue;

  /// Independent maps that share its launch. Its buffers are then theirs, one map after another, its one
  /// extent counts their points, and it computes nothing itself. Only Target::side_by_side() makes such.
  std::vector<Kernel> parts;

  ir::Dims dims() const { return run_time_extents.empty() ? ir::Dims(extents) : run_time_extents; }
  ir::Dim extent(int axis) const { return run_time_extents.empty() ? extents[axis] : run_time_extents[axis]; }
  void set_extents(const ir::Dims& dims);
  bool has_static_rows() const { return run_time_extents.empty() || dims().from(parallel_rank).is_static(); }

  int rank() const { return static_cast<int>(extents.size()); }
  bool reduces() const { return rank() > parallel_rank; }
  int64_t rows() const { return element_count({extents.begin(), extents.begin() + parallel_rank}); }
  int64_t row_length() const { return element_count({extents.begin() + parallel_rank, extents.end()}); }
  AxisSet reduced_axes() const { return (AxisSet{1} << rank()) - (AxisSet{1} << parallel_rank); }
};

/// The expressions that this one reads: operands, guard, and the Value atoms of its index.
std::vector<int> inputs_of(const Expr& expr);

/// The axes that an index varies along, directly or through its Value atoms.
AxisSet axes_of(const Kernel& kernel, const Index& index);

/// How far `index` moves from one lane to the next, when `lanes` neighbours along `axis` are taken together
/// starting at a multiple of `lanes`: 0 for a broadcast, 1 for a contiguous access. Nothing if that varies.
std::optional<int64_t> lane_stride(const Kernel& kernel, const Index& index, int axis, int64_t lanes);

/// The same for lanes that start anywhere.
std::optional<int64_t> steady_stride(const Kernel& kernel, const Index& index, int axis);

/// Whether lanes that start anywhere move no less regularly than those that start at a multiple of `lanes`.
inline bool may_start_anywhere(const Kernel& kernel, const Index& index, int axis, int64_t lanes) {
  return steady_stride(kernel, index, axis) || !lane_stride(kernel, index, axis, lanes);
}

/// Whether the first of each such group of lanes is at a multiple of `lanes`.
bool lanes_are_aligned(const Kernel& kernel, const Index& index, int axis, int64_t lanes);

/// Drops unused expressions and axes of size 1, splits and merges axes to make indices as plain as can be,
/// moves constant offsets out into the buffers, and fills in `axes` and `pass`. Axes of a head are left
/// alone.
void canonicalize(Kernel& kernel);

/// The same, but with the buffers left as they are, for a kernel that a plan has already placed.
void canonicalize_loops(Kernel& kernel);

/// Whatever divisions that takes.
void merge_with_next_axis(Kernel& kernel, int axis);

/// Fills in `axes` and `pass` alone.
void find_axes_and_passes(Kernel& kernel);

/// One with both as its parts. `first` may have parts already.
Kernel with_part(const Kernel& first, const Kernel& next);

/// The least memory traffic, and a count of arithmetic operations.
int64_t bytes_moved(const Kernel& kernel);
int64_t operation_count(const Kernel& kernel);

/// "matmul", "reduce" or "map".
std::string kind_of(const Kernel& kernel);

/// For people to read. The outermost extent shows as "n" unless `with_outer_extent`.
std::string to_text(const Kernel& kernel, bool with_outer_extent = true);

}  // namespace graphrun::codegen
