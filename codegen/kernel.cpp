#include "codegen/kernel.h"

#include <algorithm>
#include <bit>

#include "graph/format.h"

namespace graphrun::codegen {
namespace {

using AtomKind = Index::Atom::Kind;

/// The index with `axis` as lanes * axis + lane, where the lane is a new axis after all others.
Index with_lanes(const Kernel& kernel, const Index& index, int axis, int64_t lanes) {
  return index.substitute([&](const Index::Atom& atom) {
    if (atom.kind == AtomKind::Value) return Index::value(atom.id, atom.max + 1);
    if (atom.id != axis) return Index::axis(atom.id, atom.max + 1);
    // Any number of groups: the outer extent may differ at run time.
    const ir::Dim groups = atom.max.is_static() ? divide_up(atom.max + 1, lanes) : atom.max + 1;
    return Index::axis(axis, groups + (axis == 0 ? 1 : 0)) * lanes + Index::axis(kernel.rank(), lanes);
  });
}

int64_t points_of(const Kernel& kernel, AxisSet axes) {
  int64_t points = 1;
  for (int axis = 0; axis < kernel.rank(); ++axis)
    points *= (axes >> axis & 1) != 0 ? kernel.extents[axis] : 1;
  return points;
}

std::string guard_text(int guard) { return guard == kNoGuard ? "" : format(" if e{}", guard); }

std::string expr_text(const Expr& expr) {
  std::vector<std::string> operands;
  for (const int operand : expr.operands) operands.push_back(format("e{}", operand));
  switch (expr.kind) {
    case Expr::Kind::Constant: return to_string(expr.value);
    case Expr::Kind::Load: return format("load b{}[{}]{}", expr.buffer, expr.index, guard_text(expr.guard));
    case Expr::Kind::Position: return format("position {}", expr.index);
    case Expr::Kind::InRange: return format("0 <= {} < {}", expr.index, expr.extent);
    case Expr::Kind::Head: return "head";
    case Expr::Kind::Partner: return format("partner {} distance={}", operands[0], expr.extent);
    case Expr::Kind::Apply:
      return format("{} {}{}", expr.primitive, join(operands, ", "),
                    expr.accuracy ? format(" accuracy={}", *expr.accuracy) : "");
    case Expr::Kind::Reduce: break;
  }
  return format("reduce.{} {}", expr.combiner, operands[0]);
}

std::string head_text(const Kernel& kernel, bool with_outer_extent) {
  const ir::Operation& operation = kernel.head->operation;
  const bool is_batched = operation.type.rank() > 2 && operation.primitive != ir::Primitive::Conv;
  const bool is_product =
      operation.primitive == ir::Primitive::MatMul || operation.primitive == ir::Primitive::Attention;
  std::vector<std::string> operands;
  for (const Head::Operand& operand : kernel.head->operands) {
    std::string shape = to_string(operand.dims());
    const bool shares_outer_axis = (operands.empty() || (is_product && is_batched)) && !operand.shape.empty();
    if (shares_outer_axis && !with_outer_extent) shape.replace(1, shape.find_first_of(",]") - 1, "n");
    operands.push_back(format("b{}{} strides={}", operand.buffer, shape, operand.stride_dims()));
  }
  return format("  head = {} {}{} : {}\n", name_of(operation), join(operands, ", "), settings_text(operation),
                operation.type.dtype);
}

std::string body_text(const Kernel& kernel) {
  std::string text;
  for (size_t i = 0; i < kernel.exprs.size(); ++i)
    text += format("  e{} = {} : {}\n", i, expr_text(kernel.exprs[i]), kernel.exprs[i].dtype);
  for (const Store& store : kernel.stores) {
    text +=
        format("  store b{}[{}] = e{}{}\n", store.buffer, store.index, store.value, guard_text(store.guard));
  }
  return text;
}

}  // namespace

Head::Operand& Head::Operand::set(const ir::Dims& dims, const ir::Dims& stride_dims) {
  shape = dims.typical();
  strides = stride_dims.typical();
  run_time_shape = dims.is_static() ? ir::Dims() : dims;
  run_time_strides = stride_dims.is_static() ? ir::Dims() : stride_dims;
  return *this;
}

void Kernel::set_extents(const ir::Dims& dims) {
  extents = dims.typical();
  run_time_extents = dims.is_static() ? ir::Dims() : dims;
}

std::vector<int> inputs_of(const Expr& expr) {
  std::vector<int> inputs = expr.operands;
  if (expr.guard != kNoGuard) inputs.push_back(expr.guard);
  expr.index.for_each_atom([&](const Index::Atom& atom) {
    if (atom.kind == AtomKind::Value) inputs.push_back(atom.id);
  });
  return inputs;
}

AxisSet axes_of(const Kernel& kernel, const Index& index) {
  AxisSet axes = 0;
  index.for_each_atom([&](const Index::Atom& atom) {
    if (atom.kind == AtomKind::Axis) axes |= AxisSet{1} << atom.id;
    if (atom.kind == AtomKind::Value) axes |= kernel.exprs[atom.id].axes;
  });
  return axes;
}

std::optional<int64_t> lane_stride(const Kernel& kernel, const Index& index, int axis, int64_t lanes) {
  bool regular = true;
  const Index spread = with_lanes(kernel, index, axis, lanes);
  spread.for_each_atom([&](const Index::Atom& atom) {
    if (atom.kind == AtomKind::Value) regular &= (kernel.exprs[atom.id].axes >> axis & 1) == 0;
    if (atom.dividend) regular &= atom.dividend->coefficient(kernel.rank()) == 0;
  });
  const ir::Dim stride = spread.coefficient(kernel.rank());
  return regular && stride.is_static() ? std::optional(stride.fixed()) : std::nullopt;
}

std::optional<int64_t> steady_stride(const Kernel& kernel, const Index& index, int axis) {
  bool regular = index.coefficient(axis).is_static();
  index.for_each_atom([&](const Index::Atom& atom) {
    if (atom.kind == AtomKind::Value) regular &= (kernel.exprs[atom.id].axes >> axis & 1) == 0;
    if (atom.dividend) regular &= atom.dividend->coefficient(axis) == 0;
  });
  return regular ? std::optional(index.stride(axis)) : std::nullopt;
}

bool lanes_are_aligned(const Kernel& kernel, const Index& index, int axis, int64_t lanes) {
  return with_lanes(kernel, index, axis, lanes) % lanes == Index::axis(kernel.rank(), lanes);
}

Kernel with_part(const Kernel& first, const Kernel& next) {
  Kernel both{.parallel_rank = 1, .parts = first.parts.empty() ? std::vector{first} : first.parts};
  both.parts.push_back(next);
  ir::Dim points;
  for (const Kernel& part : both.parts) {
    both.buffers.insert(both.buffers.end(), part.buffers.begin(), part.buffers.end());
    points = points + part.dims().count();
  }
  both.set_extents({points});
  return both;
}

int64_t bytes_moved(const Kernel& kernel) {
  std::vector<int64_t> touched(kernel.buffers.size());
  for (const Expr& expr : kernel.exprs) {
    if (expr.kind == Expr::Kind::Load) touched[expr.buffer] += points_of(kernel, expr.axes);
  }
  for (const Store& store : kernel.stores) touched[store.buffer] += points_of(kernel, store.axes);
  if (kernel.head) {
    for (const Head::Operand& operand : kernel.head->operands)
      touched[operand.buffer] = element_count(operand.shape);
  }
  int64_t bytes = 0;
  for (size_t i = 0; i < touched.size(); ++i)
    bytes += std::min(touched[i], kernel.buffers[i].size) * size_of(kernel.buffers[i].dtype);
  for (const Kernel& part : kernel.parts) bytes += bytes_moved(part);
  return bytes;
}

int64_t operation_count(const Kernel& kernel) {
  int64_t count = 0;
  for (const Expr& expr : kernel.exprs) {
    if (expr.kind == Expr::Kind::Apply) count += points_of(kernel, expr.axes);
    if (expr.kind == Expr::Kind::Reduce) count += element_count(kernel.extents);
  }
  for (const Kernel& part : kernel.parts) count += operation_count(part);
  if (!kernel.head) return count;
  const int64_t results = element_count(kernel.extents);
  const Shape& first = kernel.head->operands[0].shape;
  const Shape& last = kernel.head->operands.back().shape;
  switch (as_head(kernel.head->operation.primitive)) {
    case ir::HeadKind::PackedMatMul:
    case ir::HeadKind::MatMul: return count + 2 * results * first.back();
    case ir::HeadKind::Conv: return count + 2 * results * (element_count(last) / last[0]);
    case ir::HeadKind::Attention:
      return 2 * (element_count(first) + results) * kernel.head->operands[1].shape.end()[-2];
    case ir::HeadKind::Fourier:
      return 5 * element_count(first) / 2 * std::bit_width(static_cast<uint64_t>(first[1] - 1));
    case ir::HeadKind::Scan:
    case ir::HeadKind::ArgSort:
    case ir::HeadKind::Scatter: break;
  }
  return results;
}

std::string kind_of(const Kernel& kernel) {
  return kernel.head ? to_string(kernel.head->operation.primitive) : kernel.reduces() ? "reduce" : "map";
}

std::string to_text(const Kernel& kernel, bool with_outer_extent) {
  if (!kernel.parts.empty()) {
    std::string text = "side by side\n";
    for (const Kernel& part : kernel.parts) text += to_text(part, with_outer_extent);
    return text;
  }
  std::string text = "kernel [";
  for (int axis = 0; axis < kernel.rank(); ++axis) {
    text += axis == kernel.parallel_rank ? "] reduce [" : axis > 0 ? ", " : "";
    text += axis == 0 && !with_outer_extent ? "a0 < n" : format("a{} < {}", axis, kernel.extent(axis));
  }
  text += "]\n";
  for (size_t i = 0; i < kernel.buffers.size(); ++i) {
    const Buffer& buffer = kernel.buffers[i];
    text += format("  b{} = {} {}{}\n", i,
                   buffer.is_written    ? "out"
                   : buffer.is_constant ? "constant"
                                        : "in",
                   buffer.dtype, buffer.alignment < 16 ? format(" align={}", buffer.alignment) : "");
  }
  if (kernel.prologue)
    text += format(" prologue {}\n{} then\n", kernel.prologue->extents, body_text(*kernel.prologue));
  if (kernel.head) text += head_text(kernel, with_outer_extent);
  return text + body_text(kernel);
}

}  // namespace graphrun::codegen
