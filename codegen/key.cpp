#include "codegen/key.h"

#include "graph/error.h"

namespace graphrun::codegen {
namespace {

/// `axes` and `pass` follow from the other fields, here and in a store.
void add_expr(Key& key, const Expr& expr) {
  const auto& [kind, dtype, primitive, combiner, operands, buffer, index, guard, extent, value, accuracy,
               axes, pass] = expr;
  key.add(kind, dtype, primitive, combiner, operands, buffer, index, guard, extent, accuracy);
  if (kind == Expr::Kind::Constant) key.add(value.as<double>(), value.as<uint64_t>());
}

}  // namespace

// The bounds of atoms are left out: they follow from the extents.
void add_fields(Key& key, const Index& index) {
  key.add(index.constant(), index.terms().size());
  for (const auto& [coefficient, atom] : index.terms()) {
    key.add(coefficient, atom.kind, atom.id, atom.divisor);
    if (atom.dividend) key.add(*atom.dividend);
  }
}

void add_fields(Key& key, const Kernel& kernel) {
  const auto& [extents, parallel_rank, head, buffers, exprs, stores] = kernel;
  if (head) fail_internal("a kernel with a head has no key");
  key.add(Shape(extents.begin() + 1, extents.end()), parallel_rank, buffers.size(), exprs.size(),
          stores.size());
  for (const auto& [dtype, is_written, is_constant, alignment, value, offset, size] : buffers)
    key.add(dtype, is_written, is_constant, alignment);
  for (const Expr& expr : exprs) add_expr(key, expr);
  for (const auto& [buffer, index, value, guard, axes, pass] : stores) key.add(buffer, index, value, guard);
}

}  // namespace graphrun::codegen
