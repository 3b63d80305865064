// Small pieces of graph that several translations need.
#pragma once

#include "serialization/onnx/node.h"

namespace graphrun::onnx {

/// f16 and bf16 as f32, so that a formula of several ops rounds once.
inline Var widen(Var x) { return apply("widen", x); }
inline Var cast_like(Var x, Var like) { return x.builder->op("cast_like", {x, like}); }
inline Var shape_of(Var x) { return apply("shape_of", x); }
inline Var size_of_axis(Var x, int64_t axis) { return apply("size_of", x, {{"axis", axis}}); }
inline Var move_axis(Var x, int64_t from, int64_t to) {
  return apply("move_axis", x, {{"from", from}, {"to", to}});
}

/// Exporters often give a scalar as a vector of one element. Var{} stays as it is.
inline Var as_scalar(Var x) { return x ? reshape(x, {}) : x; }

Var expand_dims(Var x, const Integers& axes);
Var slice_axis(Var x, int64_t axis, int64_t start, int64_t end = INT64_MAX);
Var element(Var x, int64_t index, int64_t axis = 0);
Var zeros(Var shape, Var like);

/// 0, 1, ..., count - 1
Var count_up_to(Var count);

/// first, first + 1, ..., the last axis of x
Var axes_from(int64_t first, Var x);

/// Counts negative positions from the end.
Var wrapped(Var positions, Var extent);

/// Calls `step` with 0, 1, ..., count - 1 and the state, in a loop; gives the final state.
Vars counted_loop(Var count, const Vars& initial, const std::function<Vars(Var, const Vars&)>& step);

/// The node as ONNX's LSTM, with these further attributes of ours.
Vars lstm_layer(NodeContext& n, Attributes attributes = {});

/// x in the node's `dtype`, or else in that of its first input.
Var in_requested_dtype(NodeContext& n, Var x);

/// The result of `then` if x has this rank, else x. It must not branch itself.
Var if_rank(Var x, int64_t rank, const std::function<Var()>& then);

/// x + addend, which may be Var{}.
inline Var plus_optional(Var x, Var addend) { return addend ? x + addend : x; }

/// The strides, dilations and padding of a convolution or pooling.
Attributes window_attributes(NodeContext& n);
Attributes conv_attributes(NodeContext& n);

}  // namespace graphrun::onnx
