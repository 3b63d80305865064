#include "serialization/samediff/compose.h"

#include <optional>

namespace graphrun::samediff {

Var slice(Var x, int64_t axis, int64_t start, int64_t end) {
  GraphBuilder& g = *x.builder;
  return g.op("slice", {x, g.integers({start}), g.integers({end}), g.integers({axis})});
}

Var merge_last_axes(Var x, size_t kept) {
  Shape shape(kept, 0);
  shape.push_back(-1);
  return x.builder->op("reshape", {x, x.builder->integers(shape)}, {{"zero_copies", true}});
}

Var iota(Var count) {
  GraphBuilder& g = *count.builder;
  return g.op("range", {g.scalar_like(count, 0), count, g.scalar_like(count, 1)});
}

Var unit_shape(Var count) { return combine("full", as_vector(count), 1); }

Var align_leading(Var x, Var like) {
  return reshape(x, concat({shape_of(x), unit_shape(relu(rank_of(like) - rank_of(x)))}));
}

Var larger(Var a, Var b) { return where(combine("greater", a, b), a, b); }
Var smaller(Var a, Var b) { return where(combine("less", a, b), a, b); }

Var divide_or_zero(Var a, Var b) { return where(combine("equal", b, 0), 0, a / b); }

Var axes_or_all(GraphBuilder& g, const Integers& axes) {
  return axes.empty() || axes == Integers{kAllAxes} ? Var{} : g.integers(axes);
}

Var axes_of(OpCall& call, size_t index) {
  const Integers listed = call.integers.from(0);
  if (!call.has_input(index)) return axes_or_all(call.g, listed);
  const std::optional<Integers> fixed = call.constant_integers(index);
  return fixed ? axes_or_all(call.g, *fixed) : call.indices(index);
}

}  // namespace graphrun::samediff
