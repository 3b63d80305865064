// Shorthands for ops, beyond those of graph/builder.h.
#pragma once

#include <functional>

#include "graph/builder.h"

namespace graphrun::dl4j {

/// An op whose second input is a list of integers.
inline Var apply_with(const char* op, Var x, const Integers& list, Attributes attributes = {}) {
  return x.builder->op(op, {x, x.builder->integers(list)}, std::move(attributes));
}

/// An op whose second input is a number in the dtype of the first.
inline Var apply_number(const char* op, Var x, double number) {
  return x.builder->op(op, {x, x.builder->scalar_like(x, number)});
}

inline Var integer(GraphBuilder& g, int64_t value) { return g.constant(Tensor::scalar(DType::I64, value)); }
inline Var extent(Var x, int64_t axis) { return apply("size_of", x, {{"axis", axis}}); }
inline Var expand_dims(Var x, const Integers& axes) { return apply_with("expand_dims", x, axes); }
inline Var move_axis(Var x, int64_t from, int64_t to) {
  return apply("move_axis", x, {{"from", from}, {"to", to}});
}

inline Var has_rank(Var x, int64_t rank) {
  return apply_number("equal", apply("rank_of", x), static_cast<double>(rank));
}

/// What `build` builds if the condition holds, else `otherwise`.
inline Var either(Var condition, const std::function<Var()>& build, Var otherwise) {
  return condition.builder->if_else(
      condition, [&] { return Vars{build()}; }, [&] { return Vars{otherwise}; })[0];
}

/// Between [batch, channels, time] and [batch, time, channels].
inline Var swap_time_and_channels(Var x) { return transpose(x, {0, 2, 1}); }

/// A 0 keeps the size of that axis.
inline Var reshape_keeping(Var x, const Shape& shape) {
  return apply_with("reshape", x, shape, {{"zero_copies", true}});
}

/// The sizes are scalars or vectors of i64.
inline Var reshape_to(Var x, const Vars& sizes) {
  return x.builder->op("reshape", {x, x.builder->op("concat", sizes, {{"loose", true}})});
}

inline Var slice_axis(Var x, int64_t axis, int64_t begin, int64_t end = INT64_MAX) {
  GraphBuilder& g = *x.builder;
  return g.op("slice", {x, g.integers({begin}), g.integers({end}), g.integers({axis})});
}

/// first, first + 1, ... up to the last axis of x.
inline Var axes_from(Var x, int64_t first) {
  GraphBuilder& g = *x.builder;
  return g.op("range", {integer(g, first), apply("rank_of", x), integer(g, 1)});
}

/// x where `keep` is not 0, else `fill`.
inline Var fill_unless(Var keep, Var x, double fill) {
  return x.builder->op("select", {apply_number("not_equal", keep, 0), x, x.builder->scalar_like(x, fill)});
}

}  // namespace graphrun::dl4j
