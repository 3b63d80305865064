#include "ir/ops/op.h"

namespace graphrun::ir {
namespace {

Integers axes_from(const OpContext& c) {
  const int64_t rank = c.input(0).rank();
  return axis_range(normalize_axis(c.attributes.integer("axis"), rank), rank);
}

Value inverse_root(const OpContext& c, Value mean_square) {
  return 1 / sqrt(mean_square + c.attributes.real("epsilon"));
}

/// Applies the optional inputs `gain` and `gain + 1`, each shaped by `arrange`, and restores the input's
/// dtype.
template <class Arrange>
Value scale_and_shift(const OpContext& c, Value y, size_t gain, Arrange arrange) {
  if (c.has_input(gain)) y = y * convert(arrange(c.input(gain)), y.dtype());
  if (c.has_input(gain + 1)) y = y + convert(arrange(c.input(gain + 1)), y.dtype());
  return convert(y, c.input(0).dtype());
}

Outputs lower_layer_norm(OpContext& c) {
  const Value x = widen(c.input(0));
  const Integers axes = axes_from(c);
  const Value scale = inverse_root(c, variance(x, axes));
  return Values{scale_and_shift(c, (x - mean(x, axes)) * scale, 1, std::identity()), mean(x, axes), scale};
}

Outputs lower_rms_norm(OpContext& c) {
  const Value x = widen(c.input(0));
  return scale_and_shift(c, x * inverse_root(c, mean(x * x, axes_from(c))), 1, std::identity());
}

Outputs lower_group_norm(OpContext& c) {
  const Value x = widen(c.input(0));
  const int64_t groups = c.attributes.integer("groups", x.dim(1));
  if (groups < 1 || x.dim(1) % groups != 0)
    fail_argument("{} channels do not make {} groups", x.dim(1), groups);
  const Value rows = reshape(x, {x.extent(0), groups, x.dims().from(2).count() * (x.dim(1) / groups)});
  const Value y = reshape((rows - mean(rows, {2})) * inverse_root(c, variance(rows, {2})), x.dims());
  return scale_and_shift(c, y, 1, [&](Value vector) { return along_axis(vector, 1, x.rank()); });
}

Outputs lower_batch_norm(OpContext& c) {
  const Value x = widen(c.input(0));
  const auto per_channel = [&](size_t index) {
    const Value values = convert(c.input(index), x.dtype());
    return values.rank() == 1 && x.rank() > 1 ? along_axis(values, c.attributes.integer("axis"), x.rank())
                                              : values;
  };
  Value scale = inverse_root(c, per_channel(2));
  if (c.has_input(3)) scale = scale * per_channel(3);
  const Value y = (x - per_channel(1)) * scale;
  return convert(c.has_input(4) ? y + per_channel(4) : y, c.input(0).dtype());
}

Outputs lower_lrn(OpContext& c) {
  const Value x = widen(c.input(0));
  const int64_t axis = c.attributes.integer("axis");
  const int64_t size = c.attributes.integer("size");
  if (size < 1) fail_argument("the size is {}", size);
  const Value squares = pad_axes(x * x, {axis}, {(size - 1) / 2}, {size / 2}, c.builder.scalar(x.dtype(), 0));
  const Value total = squeeze(sum(window(squares, {axis}, {size}, {1}, {1}), {-1}), {-1});
  const Value base = c.attributes.real("bias") + c.attributes.real("alpha") * total;
  return convert(x / binary(Primitive::Pow, base, c.attributes.real("beta")), c.input(0).dtype());
}

constexpr OpDefinition kNormalizationOps[] = {
    {"batch_norm", "x mean variance gain? bias?", "axis=1 epsilon=1e-5",
     "With stored statistics; vectors lie along the axis, anything else broadcasts", lower_batch_norm},
    {"layer_norm", "x gain? bias?", "axis=-1 epsilon=1e-5",
     "Over the axes from `axis` on; further outputs are the mean and 1 / the deviation", lower_layer_norm},
    {"rms_norm", "x gain? bias?", "axis=-1 epsilon=1e-5", "x over its root mean square, likewise",
     lower_rms_norm},
    {"group_norm", "x gain? bias?", "groups epsilon=1e-5",
     "Over groups of axis 1; by default each channel alone", lower_group_norm},
    {"lrn", "x", "size alpha beta bias=1 axis=1",
     "x / (bias + alpha·Σx²)^beta, over `size` neighbours on the axis", lower_lrn},
};

}  // namespace

OpFamily normalization_ops() { return {"Normalisation", kNormalizationOps}; }

}  // namespace graphrun::ir
