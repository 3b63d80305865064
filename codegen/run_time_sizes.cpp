#include "codegen/run_time_sizes.h"

#include <algorithm>
#include <functional>

#include "codegen/key.h"
#include "graph/error.h"

namespace graphrun::codegen {
namespace {

/// Those of its loops and its indices, but for the outermost extent.
void for_each_size(const Kernel& kernel, const std::function<void(const ir::Dim&)>& visit) {
  for (int axis = 1; axis < kernel.rank(); ++axis) visit(kernel.extent(axis));
  for (const Expr& expr : kernel.exprs) {
    expr.index.for_each_number(visit);
    visit(expr.extent);
  }
  for (const Store& store : kernel.stores) store.index.for_each_number(visit);
  for (const Kernel& part : kernel.parts) {
    visit(part.extent(0));
    for_each_size(part, visit);
  }
}

/// Gives each size a number, and no extent less than `least_extent`.
Kernel measured(Kernel kernel, const ir::Measure& measure, int64_t least_extent) {
  const auto extents_of = [&](const ir::Dims& dims) {
    Shape shape;
    for (const ir::Dim& dim : dims)
      shape.push_back(dim.is_static() ? dim.fixed() : std::max(measure(dim), least_extent));
    return shape;
  };
  if (kernel.head && !is_static(kernel)) kernel.head->was_measured = true;
  kernel.set_extents(extents_of(kernel.dims()));
  for (Expr& expr : kernel.exprs) {
    expr.index = expr.index.measured(measure);
    expr.extent = measure(expr.extent);
  }
  for (Store& store : kernel.stores) store.index = store.index.measured(measure);
  for (Kernel& part : kernel.parts) part = measured(std::move(part), measure, least_extent);
  if (!kernel.head) return kernel;
  kernel.head->operation.set_dims(kernel.extents);
  for (Head::Operand& operand : kernel.head->operands) {
    // Weights are packed beforehand only if the same ones serve every run.
    if (!operand.run_time_shape.empty()) kernel.buffers[operand.buffer].is_constant = false;
    const Shape shape = extents_of(operand.dims());
    Integers strides;
    for (const ir::Dim& stride : operand.stride_dims())
      strides.push_back(shape[strides.size()] == 1 ? 0 : measure(stride));
    operand.set(shape, strides);
  }
  return kernel;
}

}  // namespace

bool is_static(const Kernel& kernel) {
  bool varies = !kernel.run_time_extents.empty();
  for_each_size(kernel, [&](const ir::Dim& size) { varies |= !size.is_static(); });
  const auto is_run_time = [](const Head::Operand& operand) {
    return !operand.run_time_shape.empty() || !operand.run_time_strides.empty();
  };
  return !varies && (!kernel.head || std::ranges::none_of(kernel.head->operands, is_run_time));
}

Kernel bound(Kernel kernel, ir::Sizes sizes) {
  return bound(std::move(kernel), [&](const ir::Dim& dim) { return dim.evaluate(sizes); });
}

Kernel bound(Kernel kernel, const ir::Measure& measure) { return measured(std::move(kernel), measure, 1); }

Kernel typical(Kernel kernel) {
  return is_static(kernel) ? kernel : measured(std::move(kernel), &ir::Dim::typical, 2);
}

bool compute_alike(const Kernel& a, const Kernel& b) {
  if (a.dims() != b.dims() || a.exprs.size() != b.exprs.size() || a.head != b.head ||
      !std::ranges::equal(a.parts, b.parts, compute_alike))
    return false;
  const auto body_key = [](Kernel kernel) {
    kernel.head.reset();
    return key_of(kernel);
  };
  return SizeArguments(a).values() == SizeArguments(b).values() && body_key(a) == body_key(b);
}

SizeArguments::SizeArguments(const Kernel& kernel) {
  for_each_size(kernel, [&](const ir::Dim& size) {
    if (size.is_static()) return;
    const ir::Dim value = *size.divided_exactly(size.content());
    if (std::ranges::count(values_, value) == 0) values_.push_back(value);
  });
}

SizeArguments::Use SizeArguments::find(const ir::Dim& size) const {
  const auto found = std::ranges::find(values_, *size.divided_exactly(size.content()));
  if (found == values_.end()) fail_internal("the kernel has no argument for {}", size);
  return {size.content(), static_cast<int>(found - values_.begin())};
}

}  // namespace graphrun::codegen
