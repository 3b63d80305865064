#include <algorithm>

#include "serialization/samediff/compose.h"

namespace graphrun::samediff {
namespace {

/// The I arguments start with the window, strides, padding and dilations, each for `space` axes; then the
/// mode.
Attributes window_attributes(OpCall& c, size_t space) {
  const Integers strides = c.integers.range(space, space);
  const Integers pads = c.integers.range(2 * space, space);
  Attributes attributes{{"strides", strides}, {"dilations", c.integers.range(3 * space, space)}};
  const std::string_view mode = c.choice(4 * space, {"explicit", "same_upper", "causal"});
  if (mode == "explicit") {
    Integers both_sides = pads;
    both_sides.insert(both_sides.end(), pads.begin(), pads.end());
    attributes.set({"pads", both_sides});
  } else {
    // ND4J lets SAME padding go negative, which shifts the windows only if a stride exceeds one by 2 or more.
    const bool may_crop = mode == "same_upper" && std::ranges::max(strides) > 2;
    attributes.set({"padding", may_crop ? "same_cropping" : std::string(mode)});
  }
  return attributes;
}

/// After the mode come the layouts of the data and of the weights. The weights say the size of the window.
Attributes filter_attributes(OpCall& c, size_t space, std::initializer_list<const char*> weight_layouts) {
  c.integers.range(0, space);
  Attributes attributes = window_attributes(c, space);
  attributes.set({"channels_last", c.integers(4 * space + 1, 0) != 0});
  attributes.set({"weight_layout", c.choice(4 * space + 2, weight_layouts)});
  return attributes;
}

Attributes conv_attributes(OpCall& c, size_t space) {
  return filter_attributes(c, space, {"*io", "oi*", "o*i"});
}

Attributes deconv_attributes(OpCall& c, size_t space) {
  Attributes attributes = filter_attributes(c, space, {"*oi", "io*", "i*o"});
  // A transposed convolution's padding may be negative in every `same` mode.
  if (attributes.text("padding", "") == "same_cropping") attributes.set({"padding", "same_upper"});
  return attributes;
}

template <size_t kSpace>
Results convolution(OpCall& c) {
  return c.g.op("conv", {c.input(0), c.input(1), c.optional_input(2)}, conv_attributes(c, kSpace));
}

template <size_t kSpace>
Results deconvolution(OpCall& c) {
  return c.g.op("conv_transpose", {c.input(0), c.input(1), c.optional_input(2)},
                deconv_attributes(c, kSpace));
}

/// The inputs are the shape of the result, the weights and the data.
template <size_t kSpace>
Results deconvolution_to_shape(OpCall& c) {
  const Attributes attributes = deconv_attributes(c, kSpace);
  const int64_t first = attributes.flag("channels_last") ? 1 : 2;
  return c.g.op("conv_transpose", {c.input(2), c.input(1), {}, slice(c.indices(0), 0, first, first + kSpace)},
                attributes);
}

Results separable_convolution(OpCall& c) {
  const Attributes attributes = conv_attributes(c, 2);
  const auto depthwise = [&](Var bias) {
    return c.g.op("depthwise_conv", {c.input(0), c.input(1), bias}, attributes);
  };
  const auto both = [&] {
    return c.g.op("conv", {depthwise({}), c.input(2), c.optional_input(3)},
                  {*attributes.find("channels_last"), *attributes.find("weight_layout")});
  };
  if (c.input_count() != 3) return c.has_input(2) ? both() : depthwise({});
  // Only its rank tells whether a third input is the pointwise weights or the bias.
  return c.g.if_else(
      combine("equal", rank_of(c.input(2)), 4), [&] { return Vars{both()}; },
      [&] { return Vars{depthwise(c.input(2))}; });
}

/// After the mode come an argument whose meaning depends on the op, and the layout.
Var pool(OpCall& c, const char* op, size_t space, std::optional<Attribute> extra = {}) {
  Attributes attributes = window_attributes(c, space);
  attributes.set({"window", c.integers.range(0, space)});
  attributes.set({"channels_last", c.integers(4 * space + 2, 0) != 0});
  if (extra) attributes.set(*extra);
  return apply(op, c.input(0), attributes);
}

template <size_t kSpace>
Results max_pool(OpCall& c) {
  c.integers(4 * kSpace + 1, 0);
  return pool(c, "max_pool", kSpace);
}

template <size_t kSpace>
Results average_pool(OpCall& c) {
  return pool(c, "average_pool", kSpace, Attribute{"count_padding", c.integers(4 * kSpace + 1, 0) != 0});
}

template <size_t kSpace>
Results upsample(OpCall& c) {
  Integers counts = c.integers.range(0, kSpace);
  const bool channels_first = c.integers(kSpace, 0) != 0;
  c.integers.ignore_from(
      kSpace);  // Java repeats a factor before its layout flag, which the kernel never sees
  counts.insert(channels_first ? counts.begin() : counts.end(), 1);
  counts.insert(counts.begin(), 1);
  return combine("repeat", c.input(0), c.g.integers(counts));
}

Results image_to_columns(OpCall& c) {
  Attributes attributes = window_attributes(c, 2);
  attributes.set({"window", c.integers.range(0, 2)});
  return transpose(apply("patches", c.input(0), attributes), {0, 3, 4, 5, 1, 2});
}

Results image_patches(OpCall& c) {
  const Var patches = apply("patches", c.input(0),
                            {{"window", c.integers.range(0, 2)},
                             {"strides", c.integers.range(2, 2)},
                             {"dilations", c.integers.range(4, 2)},
                             {"padding", c.choice(6, {"explicit", "same_upper"})},
                             {"channels_last", true}});
  return merge_last_axes(move_axis(patches, 3, -1), 3);
}

template <OpName kOp>
Results square_blocks(OpCall& c) {
  const int64_t block = c.integers(0);
  c.integers.ignore_from(1);  // Java repeats it for each axis
  return c.g.op(kOp.text, {c.input(0), c.g.integers({block, block}), c.indices(1)});
}

template <OpName kOp>
Results any_blocks(OpCall& c) {
  return c.g.op(kOp.text, {c.input(0), c.indices(1), c.indices(2)});
}

template <OpName kOp>
Results depth_blocks(OpCall& c) {
  return apply(kOp.text, c.input(0), {{"block", c.integers(0)}, {"channels_last", c.integers(1) != 0}});
}

constexpr OpTranslation kWindowOps[] = {
    {"conv1d", 3, convolution<1>},
    {"conv2d", 3, convolution<2>},
    {"conv3dnew", 3, convolution<3>},
    {"depthwise_conv2d", 3,
     [](OpCall& c) -> Results {
       return c.g.op("depthwise_conv", {c.input(0), c.input(1), c.optional_input(2)}, conv_attributes(c, 2));
     }},
    {"sconv2d", 4, separable_convolution},
    {"deconv2d", 3, deconvolution<2>},
    {"deconv3d", 3, deconvolution<3>},
    {"deconv2d_tf", 0, deconvolution_to_shape<2>},
    {"maxpool2d", 1, max_pool<2>},
    {"maxpool3dnew", 1, max_pool<3>},
    {"max_pool_with_argmax", 1,
     [](OpCall& c) -> Results {
       return Vars{max_pool<2>(c)[0],
                   c.g.unsupported("the indices of SameDiff op 'max_pool_with_argmax'", 1, {})[0]};
     }},
    {"avgpool2d", 1, average_pool<2>},
    {"avgpool3dnew", 1, average_pool<3>},
    {"pnormpool2d", 1,
     [](OpCall& c) -> Results { return pool(c, "lp_pool", 2, Attribute{"p", c.integers(9)}); }},
    {"upsampling2d", 0, upsample<2>},
    {"upsampling3d", 0, upsample<3>},
    {"im2col", 0, image_to_columns},
    {"extract_image_patches", 0, image_patches},
    {"space_to_depth", 0, depth_blocks<"space_to_depth">},
    {"depth_to_space", 0, depth_blocks<"depth_to_space">},
    {"space_to_batch", 0, square_blocks<"space_to_batch">},
    {"batch_to_space", 0, square_blocks<"batch_to_space">},
    {"space_to_batch_nd", 0, any_blocks<"space_to_batch">},
    {"batch_to_space_nd", 0, any_blocks<"batch_to_space">},
};

}  // namespace

OpGroup convolution_group() { return {"Convolution and pooling", Role::Custom, kWindowOps}; }

}  // namespace graphrun::samediff
