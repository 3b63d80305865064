#include "codegen/kernel_editor.h"

#include <utility>

namespace graphrun::codegen {

using ir::Primitive;

int KernelEditor::add(Expr expr) {
  for (const int input : inputs_of(expr)) expr.axes |= kernel_.exprs[input].axes;
  expr.axes |= axes_of(kernel_, expr.index);
  if (expr.kind == Expr::Kind::Reduce) expr.axes &= ~kernel_.reduced_axes();
  const Identity identity(expr.kind, expr.dtype, expr.primitive, expr.combiner, expr.operands, expr.buffer,
                          expr.index, expr.guard, expr.extent, expr.accuracy,
                          expr.kind == Expr::Kind::Constant ? to_string(expr.value) : "");
  const auto [entry, is_new] = known_.try_emplace(identity, static_cast<int>(kernel_.exprs.size()));
  if (is_new) kernel_.exprs.push_back(std::move(expr));
  return entry->second;
}

int KernelEditor::literal(DType dtype, Scalar value) {
  return add({.kind = Expr::Kind::Constant, .dtype = dtype, .value = value.converted(dtype)});
}

int KernelEditor::size(const ir::Dim& value) {
  return value.is_static() ? literal(DType::I64, value.fixed()) : position(value);
}

int KernelEditor::position(const Index& index) {
  return add({.kind = Expr::Kind::Position, .dtype = DType::I64, .index = index});
}

int KernelEditor::apply(Primitive primitive, DType dtype, std::vector<int> operands) {
  return add(
      {.kind = Expr::Kind::Apply, .dtype = dtype, .primitive = primitive, .operands = std::move(operands)});
}

int KernelEditor::convert(int expr, DType dtype) {
  const Expr& source = kernel_.exprs[expr];
  if (source.dtype == dtype) return expr;
  const bool was_widened = source.kind == Expr::Kind::Apply && source.primitive == Primitive::Convert &&
                           source.dtype == DType::F32;
  if (is_half(dtype) && was_widened && kernel_.exprs[source.operands[0]].dtype == dtype)
    return source.operands[0];
  return apply(Primitive::Convert, dtype, {is_half(dtype) ? convert(expr, DType::F32) : expr});
}

int KernelEditor::widen(int expr) { return convert(expr, compute_dtype(kernel_.exprs[expr].dtype)); }

int KernelEditor::load(int buffer, const Index& index, int guard) {
  const DType dtype = kernel_.buffers[buffer].dtype;
  return widen(
      add({.kind = Expr::Kind::Load, .dtype = dtype, .buffer = buffer, .index = index, .guard = guard}));
}

int KernelEditor::also_in_range(int guard, const Index& index, const ir::Dim& extent) {
  if (index.is_within(extent)) return guard;
  const int test = add({.kind = Expr::Kind::InRange, .dtype = DType::Bool, .index = index, .extent = extent});
  return guard == kNoGuard ? test : apply(Primitive::And, DType::Bool, {guard, test});
}

int KernelEditor::select(int condition, int if_true, int if_false) {
  if (condition == kNoGuard) return if_true;
  return apply(Primitive::Select, kernel_.exprs[if_true].dtype, {condition, if_true, if_false});
}

void KernelEditor::replace_head(const std::function<int()>& write) {
  std::vector<Expr> epilogue = std::exchange(kernel_.exprs, {});
  known_.clear();
  const int result = write();
  std::vector<int> renamed;
  for (Expr& expr : epilogue) {
    rename_inputs(expr, renamed);
    renamed.push_back(expr.kind == Expr::Kind::Head ? result : add(std::move(expr)));
  }
  for (Store& store : kernel_.stores) rename_inputs(store, renamed);
  kernel_.head.reset();
  find_axes_and_passes(kernel_);
}

Index strided_index(const ir::Coordinates& coordinates, const ir::Dims& strides) {
  Index index;
  for (size_t axis = 0; axis < strides.size(); ++axis) index = index + coordinates[axis] * strides[axis];
  return index;
}

std::optional<Index> as_bounded_index(const Kernel& kernel, int id) {
  const auto small_operand = [&](const Expr& expr, Primitive primitive) -> std::optional<int64_t> {
    if (expr.kind != Expr::Kind::Apply || expr.primitive != primitive) return std::nullopt;
    const Expr& operand = kernel.exprs[expr.operands[1]];
    if (operand.kind != Expr::Kind::Constant || operand.value.as<uint64_t>() > INT32_MAX) return std::nullopt;
    return operand.value.as<int64_t>();
  };
  const Expr& expr = kernel.exprs[id];
  if (expr.kind == Expr::Kind::Position) return expr.index;
  if (expr.kind != Expr::Kind::Apply || expr.dtype != DType::I64) return std::nullopt;
  const Expr& first = kernel.exprs[expr.operands[0]];
  if (const auto most = small_operand(expr, Primitive::Min);
      most && small_operand(first, Primitive::Max) == 0)
    return Index::value(id, *most + 1);
  if (const auto factor = small_operand(expr, Primitive::Mul); factor && first.kind == Expr::Kind::Position)
    return first.index * *factor;
  if (expr.primitive != Primitive::Add) return std::nullopt;
  const std::optional<Index> right = as_bounded_index(kernel, expr.operands[1]);
  const std::optional<Index> left = right ? as_bounded_index(kernel, expr.operands[0]) : std::nullopt;
  return left && right ? std::optional(*left + *right) : std::nullopt;
}

void rename_inputs(Expr& expr, const std::vector<int>& renamed) {
  for (int& operand : expr.operands) operand = renamed[operand];
  if (expr.guard != kNoGuard) expr.guard = renamed[expr.guard];
  if (expr.index.is_affine()) return;
  expr.index = expr.index.substitute([&](const Index::Atom& atom) {
    return atom.kind == Index::Atom::Kind::Value ? Index::value(renamed[atom.id], atom.max + 1)
                                                 : Index::axis(atom.id, atom.max + 1);
  });
}

void rename_inputs(Store& store, const std::vector<int>& renamed) {
  store.value = renamed[store.value];
  if (store.guard != kNoGuard) store.guard = renamed[store.guard];
}

}  // namespace graphrun::codegen
