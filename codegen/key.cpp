#include "codegen/key.h"

#include "codegen/run_time_sizes.h"
#include "graph/error.h"

namespace graphrun::codegen {
namespace {

/// Of a size that varies, code knows only which argument holds it.
void add_size(Key& key, const SizeArguments& arguments, const ir::Dim& size) {
  const SizeArguments::Use use =
      size.is_static() ? SizeArguments::Use{size.fixed(), -1} : arguments.find(size);
  key.add(use.factor, use.number);
}

/// The bounds of atoms are left out: they follow from the extents.
void add_index(Key& key, const SizeArguments& arguments, const Index& index) {
  add_size(key, arguments, index.offset());
  key.add(index.terms().size());
  for (const auto& [coefficient, atom] : index.terms()) {
    add_size(key, arguments, coefficient);
    add_size(key, arguments, atom.divisor);
    key.add(atom.kind, atom.id);
    if (atom.dividend) add_index(key, arguments, *atom.dividend);
  }
}

/// `axes` and `pass` follow from the other fields, here and in a store.
void add_expr(Key& key, const SizeArguments& arguments, const Expr& expr) {
  const auto& [kind, dtype, primitive, combiner, operands, buffer, index, guard, extent, value, accuracy,
               axes, pass] = expr;
  key.add(kind, dtype, primitive, combiner, operands, buffer, guard, accuracy);
  add_index(key, arguments, index);
  add_size(key, arguments, extent);
  if (kind == Expr::Kind::Constant) key.add(value.as<double>(), value.as<uint64_t>());
}

}  // namespace

void add_fields(Key& key, const Kernel& kernel) {
  const auto& [extents, parallel_rank, head, buffers, exprs, stores, run_time_extents, prologue, parts] =
      kernel;
  const SizeArguments arguments(kernel);
  if (head) fail_internal("a kernel with a head has no key");
  for (int axis = 1; axis < kernel.rank(); ++axis) add_size(key, arguments, kernel.extent(axis));
  key.add(kernel.rank(), parallel_rank, buffers.size(), exprs.size(), stores.size());
  for (const auto& [dtype, is_written, is_constant, alignment, value, offset, size] : buffers)
    key.add(dtype, is_written, is_constant, alignment);
  if (prologue) key.add(*prologue);
  for (const Kernel& part : parts) key.add(part);
  for (const Expr& expr : exprs) add_expr(key, arguments, expr);
  for (const auto& [buffer, index, value, guard, axes, pass] : stores) {
    key.add(buffer, value, guard);
    add_index(key, arguments, index);
  }
}

}  // namespace graphrun::codegen
