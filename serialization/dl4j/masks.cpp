#include "serialization/dl4j/masks.h"

#include <algorithm>

#include "serialization/dl4j/compose.h"

namespace graphrun::dl4j {
namespace {

Var is_given(Var mask) { return apply_number("greater", apply("size_of", mask), 0); }

/// Each example's steps at its own positions, which are [batch, ..., 1].
Var pick_steps(Var series, Var positions) {
  return series.builder->op("gather_nd", {series, positions}, {{"batch_dims", 1}});
}

}  // namespace

Var Mask::choose(const std::function<Var()>& masked, Var otherwise) const {
  return form == Form::None ? otherwise : either(is_given(value), masked, otherwise);
}

Mask Mask::transformed(Form result, const std::function<Var(Var)>& transform) const {
  if (form == Form::None) return {};
  return {result, choose([&] { return transform(value); }, value)};
}

Var Mask::apply_to(Var x, const Integers& new_axes) const {
  return choose([&] { return x * expand_dims(value, new_axes); }, x);
}

Mask combine_masks(const std::vector<Mask>& masks, const char* op) {
  const Mask& first = masks.front();
  if (first.form == Mask::Form::None ||
      std::ranges::count(masks, first.form, &Mask::form) != std::ssize(masks))
    return {};
  GraphBuilder& g = *first.value.builder;
  Vars values;
  Var all_given = is_given(first.value);
  for (const Mask& mask : masks) {
    values.push_back(mask.value);
    all_given = g.op("and", {all_given, is_given(mask.value)});
  }
  return {first.form, either(all_given, [&] { return g.op(op, values); }, slice_axis(first.value, 0, 0, 0))};
}

Var last_step(Var series, const Mask& mask) {
  const Var last = series.builder->op("gather", {series, integer(*series.builder, -1)}, {{"axis", 1}});
  return mask.only(Mask::Form::Series)
      .choose(
          [&] {
            return pick_steps(series,
                              apply_with("arg_max", mask.value, {1}, {{"keep_dims", true}, {"last", true}}));
          },
          last);
}

Var reverse_steps(Var series, const Mask& mask) {
  const auto among_real_steps = [&] {
    // The real step that is number k from the end takes the one that is number k from the start.
    const Var real = cast(cast(mask.value, DType::Bool), DType::I32);
    const Var from_start = expand_dims(apply_with("cumsum", real, {1}), {1});
    const Var from_end = expand_dims(apply_with("cumsum", real, {1}, {{"reverse", true}}), {2});
    const Var is_earlier = cast(series.builder->op("less", {from_start, from_end}), DType::I32);
    return fill_unless(expand_dims(mask.value, {2}), pick_steps(series, reduce_sum(is_earlier, {2}, true)),
                       0);
  };
  return mask.only(Mask::Form::Series).choose(among_real_steps, apply_with("reverse", series, {1}));
}

}  // namespace graphrun::dl4j
