// Short names for the graph ops from which SameDiff's are composed. Ranks and shapes are not known while
// reading, so they are computed in the graph; that arithmetic folds away once the inputs' shapes are known.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>

#include "graph/builder.h"
#include "serialization/samediff/op_call.h"

namespace graphrun::samediff {

/// Java's Integer.MAX_VALUE, which stands for all axes.
inline constexpr int64_t kAllAxes = 2147483647;

inline Var combine(std::string op, Var a, Var b) { return a.builder->op(std::move(op), {a, b}); }
inline Var combine(std::string op, Var a, double b) {
  return combine(std::move(op), a, a.builder->scalar_like(a, b));
}
inline Var where(Var condition, Var a, Var b) { return a.builder->op("select", {condition, a, b}); }
inline Var where(Var condition, Var a, double b) { return where(condition, a, a.builder->scalar_like(a, b)); }
inline Var where(Var condition, double a, Var b) { return where(condition, b.builder->scalar_like(b, a), b); }
inline Var filled_like(Var like, double value) { return apply("full_like", like, {{"value", value}}); }
inline Var abs(Var x) { return apply("abs", x); }
inline Var log(Var x) { return apply("log", x); }
inline Var square(Var x) { return apply("square", x); }

inline Var shape_of(Var x) { return apply("shape_of", x); }
inline Var rank_of(Var x) { return apply("rank_of", x); }
inline Var size_of(Var x) { return apply("size_of", x); }
inline Var size_of(Var x, int64_t axis) { return apply("size_of", x, {{"axis", axis}}); }

inline Var reshape(Var x, Var shape) { return combine("reshape", x, shape); }
inline Var as_vector(Var x) { return reshape(x, Shape{-1}); }
inline Var expand_dims(Var x, const Integers& axes) {
  return combine("expand_dims", x, x.builder->integers(axes));
}
inline Var move_axis(Var x, int64_t from, int64_t to) {
  return apply("move_axis", x, {{"from", from}, {"to", to}});
}
inline Var gather(Var x, Var indices, int64_t axis = 0) {
  return x.builder->op("gather", {x, indices}, {{"axis", axis}});
}
inline Var concat(const Vars& pieces, int64_t axis = 0) {
  return pieces[0].builder->op("concat", pieces, {{"axis", axis}});
}
inline Var stack(const Vars& pieces, int64_t axis = 0) {
  return pieces[0].builder->op("stack", pieces, {{"axis", axis}});
}

/// x, or in training what the node's kind of dropout makes of it.
Var dropped_in_training(OpCall& c, Var x);

/// Equal pieces along an axis.
inline Vars split(Var x, size_t count, int64_t axis) {
  return x.builder->op_with_outputs("split", count, {x}, {{"axis", axis}});
}

/// `axes` may be Var{} for all.
inline Var reduce(std::string op, Var x, Var axes, bool keep_dims = false) {
  return x.builder->op(std::move(op), {x, axes}, {{"keep_dims", keep_dims}});
}

/// Python's x[start:end] on one axis.
Var slice(Var x, int64_t axis, int64_t start, int64_t end = INT64_MAX);

/// Keeps the first `kept` axes, and makes one of the rest.
Var merge_last_axes(Var x, size_t kept);

/// i64 [0, 1, ..., count - 1]
Var iota(Var count);

/// A shape of `count` ones.
Var unit_shape(Var count);

/// x with axes of size 1 appended up to the rank of `like`, so that it broadcasts from the first axis.
Var align_leading(Var x, Var like);

/// ND4J's maximum and minimum, which give b unless a compares as larger or smaller. So only b's NaN survives.
Var larger(Var a, Var b);
Var smaller(Var a, Var b);

/// 0 where the divisor is 0.
Var divide_or_zero(Var a, Var b);

/// Var{} if the list is empty or says all axes.
Var axes_or_all(GraphBuilder& g, const Integers& axes);

/// The axes of a custom reduction: input `index` if there is one, else the I arguments, else all.
Var axes_of(OpCall& call, size_t index);

/// A string literal as a template argument.
template <size_t kSize>
struct OpName {
  constexpr OpName(const char (&name)[kSize]) { std::copy_n(name, kSize, text); }
  char text[kSize];
};

/// Translates to one graph op on the same inputs.
template <OpName kOp>
Results same_as(OpCall& call) {
  return call.g.op(kOp.text, call.inputs());
}

/// Likewise, for an op that gives bools.
template <OpName kOp>
Results tested_by(OpCall& call) {
  return call.with_dtype(DType::Bool, call.g.op(kOp.text, call.inputs()));
}

/// Likewise, for an op that takes bools.
template <OpName kOp>
Results logical(OpCall& call) {
  return call.with_dtype(DType::Bool, combine(kOp.text, call.condition(0), call.condition(1)));
}

}  // namespace graphrun::samediff
