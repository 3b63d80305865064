#include "codegen/loop_rows.h"

#include <algorithm>
#include <numeric>

#include "codegen/kernel_editor.h"

namespace graphrun::codegen {
namespace {

using Role = LoopValue::Role;

bool has_fixed_matrices(const Kernel& kernel) {
  return kernel.head->operation.primitive == ir::Primitive::MatMul && kernel.rank() <= 3 &&

         compute_dtype(kernel.head->operation.type.dtype) == DType::F32 &&
         kernel.head->operands[1].run_time_shape.empty() && kernel.head->operands[1].run_time_strides.empty();
}

bool is_plain(const Kernel& kernel) {
  return !kernel.reduces() && !kernel.prologue && kernel.parts.empty() &&
         (!kernel.head || has_fixed_matrices(kernel)) &&
         std::ranges::count(kernel.exprs, Expr::Kind::Partner, &Expr::kind) == 0;
}

class RowSplitter {
 public:
  explicit RowSplitter(const Kernel& product)
      : batch_{product.rank() == 3 ? product.extent(0) : 1, product.extent(product.rank() - 2)} {}

  bool add(const LoopStep& step) {
    const Kernel& kernel = step.kernel;
    const std::optional<int64_t> points = in_each_row(kernel.dims().count());
    if (!points) return false;
    const ir::Dims shape = batch_.followed_by({*points});
    point_ = ir::reshape_coordinates(ir::loop_coordinates(shape, LoopRows::kMatrix), shape, kernel.dims());
    most_points_ = std::max(most_points_, *points);

    std::vector<Expr>& exprs = rows_.kernel.exprs;
    LoopRows::Phase phase{.points = *points, .begin = static_cast<int>(exprs.size())};
    std::vector<int> renamed(kernel.exprs.size());
    std::iota(renamed.begin(), renamed.end(), phase.begin);
    for (Expr expr : kernel.exprs) {
      rename_inputs(expr, renamed);
      expr.index = at_point(expr.index);
      if (expr.kind == Expr::Kind::Load &&
          (step.values[expr.buffer].role == Role::Output || !move(step, expr)))
        return false;
      exprs.push_back(std::move(expr));
    }
    for (Store store : kernel.stores) {
      if (!store.index.is_affine() || store.guard != kNoGuard) return false;
      rename_inputs(store, renamed);
      store.index = at_point(store.index);
      if (!move(step, store)) return false;
      phase.stores.push_back(store);
      rows_.kernel.stores.push_back(store);
    }
    phase.end = static_cast<int>(exprs.size());
    if (kernel.head) phase.product = product_of(step);
    rows_.phases.push_back(phase);
    return !kernel.head || (phase.product && kernel.extent(kernel.rank() - 1) == *points);
  }

  LoopRows finish() {
    rows_.kernel.set_extents({1, batch_[0], batch_[1], most_points_});
    rows_.kernel.parallel_rank = rows_.kernel.rank();
    return std::move(rows_);
  }

 private:
  struct Access {
    int buffer;
    Index index;
  };

  std::optional<int64_t> in_each_row(const ir::Dim& count) const {
    const std::optional<ir::Dim> share = count.divided_exactly(batch_.count());
    return share && share->is_static() ? std::optional(share->fixed()) : std::nullopt;
  }

  Index at_point(const Index& index) const {
    return index.substitute([&](const Index::Atom& atom) {
      return atom.kind == Index::Atom::Kind::Value ? Index::value(atom.id, atom.max + 1) : point_[atom.id];
    });
  }

  int buffer_for(const LoopValue& value, const Buffer& own) {
    const auto found = std::ranges::find_if(rows_.values, [&](const LoopValue& known) {
      return known.role == value.role && known.number == value.number;
    });
    if (found != rows_.values.end()) return static_cast<int>(found - rows_.values.begin());
    rows_.values.push_back(value);
    rows_.kernel.buffers.push_back(
        {.dtype = own.dtype, .is_written = own.is_written, .is_constant = own.is_constant});
    return static_cast<int>(rows_.values.size()) - 1;
  }

  /// From the step's buffer to the loop's. False if it may reach into another row.
  bool move(const LoopStep& step, auto& access) {
    const LoopValue& value = step.values[access.buffer];
    const Buffer& own = step.kernel.buffers[access.buffer];
    access.index = access.index + own.offset;
    access.buffer = buffer_for(value, own);
    if (!value.is_passed_on()) return true;
    const std::optional<int64_t> length = in_each_row(value.size);
    if (!length) return false;
    access.index =
        access.index + ir::linearize(ir::loop_coordinates(batch_, LoopRows::kMatrix), batch_) * -*length;
    return access.index.is_within(*length);
  }

  std::optional<LoopRows::Product> product_of(const LoopStep& step) {
    const Head::Operand& left = step.kernel.head->operands[0];
    const Head::Operand& right = step.kernel.head->operands[1];
    const int64_t depth = right.shape.end()[-2];
    ir::Coordinates at = point_;
    at.back() = Index::axis(LoopRows::kPoint, depth);
    Access row{left.buffer, strided_index(at, left.stride_dims())};
    Access matrix{right.buffer, right.shape.size() == 3 ? point_[0] * right.strides[0] : 0};
    if (!step.values[left.buffer].is_passed_on() || in_each_row(step.values[left.buffer].size) != depth ||
        !move(step, row) || row.index != at.back() || step.values[right.buffer].role != Role::Fixed ||
        !move(step, matrix))
      return std::nullopt;
    return LoopRows::Product{row.buffer, matrix.buffer,           matrix.index,
                             depth,      right.strides.end()[-2], right.strides.back()};
  }

  const ir::Dims batch_;
  LoopRows rows_;
  ir::Coordinates point_;  // of the step at hand
  int64_t most_points_ = 1;
};

}  // namespace

std::optional<LoopRows> split_into_rows(std::span<const LoopStep> steps) {
  const auto product =
      std::ranges::find_if(steps, [](const LoopStep& step) { return step.kernel.head.has_value(); });
  if (product == steps.end() || !std::ranges::all_of(steps, is_plain, &LoopStep::kernel)) return std::nullopt;
  RowSplitter splitter(product->kernel);
  for (const LoopStep& step : steps) {
    if (!splitter.add(step)) return std::nullopt;
  }
  return splitter.finish();
}

}  // namespace graphrun::codegen
