#include "serialization/onnx/ops/common.h"

namespace graphrun::onnx {
namespace {

Var i64_scalar(Var beside, int64_t value) {
  return beside.builder->constant(Tensor::scalar(DType::I64, value));
}

}  // namespace

Var expand_dims(Var x, const Integers& axes) {
  return x.builder->op("expand_dims", {x, x.builder->integers(axes)});
}

Var slice_axis(Var x, int64_t axis, int64_t start, int64_t end) {
  GraphBuilder& g = *x.builder;
  return g.op("slice", {x, g.integers({start}), g.integers({end}), g.integers({axis})});
}

Var element(Var x, int64_t index, int64_t axis) {
  return x.builder->op("squeeze", {slice_axis(x, axis, index, index + 1), x.builder->integers({axis})});
}

Var zeros(Var shape, Var like) {
  return like.builder->op("full", {shape, like.builder->scalar_like(like, 0)});
}

Var count_up_to(Var count) {
  return count.builder->op("range", {i64_scalar(count, 0), count, i64_scalar(count, 1)});
}

Var axes_from(int64_t first, Var x) {
  return x.builder->op("range", {i64_scalar(x, first), apply("rank_of", x), i64_scalar(x, 1)});
}

Var wrapped(Var positions, Var extent) {
  GraphBuilder& g = *extent.builder;
  positions = cast(positions, DType::I64);
  return g.op("select", {g.op("less", {positions, i64_scalar(extent, 0)}), positions + extent, positions});
}

Vars counted_loop(Var count, const Vars& initial, const std::function<Vars(Var, const Vars&)>& step) {
  GraphBuilder::ForLoop loop{.count = count, .state = initial};
  loop.state.push_back(i64_scalar(count, 0));
  Vars last = count.builder->for_loop(loop, [&](const Vars& state) {
    Vars next = step(state.back(), {state.begin(), state.end() - 1});
    next.push_back(state.back() + 1);
    return next;
  });
  last.pop_back();
  return last;
}

Var in_requested_dtype(NodeContext& n, Var x) {
  return n.has("dtype") ? cast(x, n.dtype("dtype")) : cast_like(x, n.input(0));
}

Var if_rank(Var x, int64_t rank, const std::function<Var()>& then) {
  GraphBuilder& g = *x.builder;
  return g.if_else(
      g.op("equal", {apply("rank_of", x), i64_scalar(x, rank)}), [&] { return Vars{then()}; },
      [&] { return Vars{x}; })[0];
}

Attributes window_attributes(NodeContext& n) {
  Attributes attributes = n.forwarded("strides dilations pads");
  attributes.set({"padding", n.choice("auto_pad", {{"NOTSET", "explicit"},
                                                   {"", "explicit"},
                                                   {"VALID", "explicit"},
                                                   {"SAME_UPPER", "same_upper"},
                                                   {"SAME_LOWER", "same_lower"}})});
  return attributes;
}

Attributes conv_attributes(NodeContext& n) {
  n.accept("kernel_shape");  // the weights have it
  Attributes attributes = window_attributes(n);
  attributes.set({"groups", n.integer("group", 1)});
  return attributes;
}

}  // namespace graphrun::onnx
