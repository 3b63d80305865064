// Layers without parameters that pad, crop, repeat, mask or pool the spatial axes.
#include <cmath>

#include "serialization/dl4j/translation.h"

namespace graphrun::dl4j {
namespace {

/// The amounts are a (before, after) pair for each spatial axis.
Signal change_margins(const Layer& layer, const char* key, int64_t sign) {
  const Integers pairs = layer.config.integers(key);
  const int64_t space = layer.layout.space;
  if (std::ssize(pairs) != 2 * space) fail_file("{} {} does not fit {} axes", key, pairs, space);
  Integers amounts(2 * space);
  ShapeTrace trace = layer.x.trace;
  for (int64_t i = 0; i < space; ++i) {
    amounts[i] = sign * pairs[2 * i];
    amounts[space + i] = sign * pairs[2 * i + 1];
    trace.change_extent(i, 1, static_cast<double>(-amounts[i] - amounts[space + i]));
  }
  GraphBuilder& g = layer.g();
  const int64_t first = layer.layout.first_spatial_axis();
  return {
      g.op("pad", {layer.x.value, g.integers(amounts), Var{}, g.integers(axis_range(first, first + space))}),
      layer.x.mask, trace};
}

Signal zero_padding(Layer& layer) { return change_margins(layer, "padding", 1); }
Signal cropping(Layer& layer) { return change_margins(layer, "cropping", -1); }

Signal upsampling(Layer& layer) {
  const Integers sizes = layer.config.integers("size");
  if (std::ssize(sizes) < layer.layout.space) fail_file("size {} is too short", sizes);
  Integers counts(layer.layout.space + 2, 1);
  ShapeTrace trace = layer.x.trace;
  for (int64_t i = 0; i < layer.layout.space; ++i) {
    if (sizes[i] < 1) fail_file("size {} is out of range", sizes);
    counts[layer.layout.first_spatial_axis() + i] = sizes[i];
    trace.change_extent(i, 1 / static_cast<double>(sizes[i]), 0);
  }
  return {apply_with("repeat", layer.x.value, counts), layer.x.mask, trace};
}

Signal space_to_depth(Layer& layer) {
  const int64_t block = layer.config.integer("blockSize");
  Signal y = layer.x.with_channels(apply("space_to_depth", layer.x.value,
                                         {{"block", block}, {"channels_last", layer.layout.channels_last}}));
  for (const int64_t axis : {0, 1}) y.trace.change_extent(axis, static_cast<double>(block), 0);
  return y;
}

Signal space_to_batch(Layer& layer) {
  GraphBuilder& g = layer.g();
  const Integers blocks = layer.config.integers("blocks");
  Integers margins;
  for (const Config& pair : layer.config["padding"].items()) {
    for (const int64_t amount : pair.as_integers()) margins.push_back(amount);
  }
  if (blocks.size() != 2 || margins.size() != 4) fail_file("its blocks and padding do not fit 2 axes");
  const int64_t channels = layer.layout.channel_axis();
  const Var y = g.op("space_to_batch",
                     {move_axis(layer.x.value, channels, -1), g.integers(blocks), g.integers(margins)});
  Signal signal = layer.x.with(move_axis(y, -1, channels));
  for (const int64_t i : {0, 1})
    signal.trace.change_extent(i, static_cast<double>(blocks[i]),
                               static_cast<double>(-margins[2 * i] - margins[2 * i + 1]));
  return signal;
}

Signal apply_mask(Layer& layer) {
  layer.network.reads_image_masks = true;
  const Mask& mask = layer.x.mask;
  return layer.x.with(
      mask.apply_to(layer.x.value, mask.form == Mask::Form::Series ? Integers{1} : Integers{}));
}

class GlobalPooling {
 public:
  explicit GlobalPooling(const Layer& layer)
      : config_(layer.config),
        x_(cast(layer.x.value, compute_dtype(layer.network.dtype()))),
        axes_(config_.has("poolingDimensions") ? layer.g().integers(config_.integers("poolingDimensions"))
                                               : axes_from(x_, 2)),
        kind_(static_cast<Kind>(config_.choice("poolingType", {"MAX", "AVG", "SUM", "PNORM"}))) {}

  /// `keep` broadcasts against the input, or is absent.
  Var pool(Var keep = {}) const {
    const auto kept = [&](Var values, double fill) {
      return keep ? fill_unless(keep, values, fill) : values;
    };
    switch (kind_) {
      case Kind::Max: return reduce("reduce_max", kept(x_, -HUGE_VAL));
      case Kind::Sum: return reduce("reduce_sum", kept(x_, 0));
      case Kind::Average:
        if (!keep) return reduce("reduce_mean", x_);
        return reduce("reduce_sum", kept(x_, 0)) /
               reduce("reduce_sum", kept(apply("full_like", x_, {{"value", 1.0}}), 0));
      case Kind::Norm: break;
    }
    const double p = config_.real("pnorm");
    return apply_number("pow", reduce("reduce_sum", apply_number("pow", apply("abs", kept(x_, 0)), p)),
                        1 / p);
  }

 private:
  enum class Kind { Max, Average, Sum, Norm };

  Var reduce(const char* op, Var values) const {
    return values.builder->op(op, {values, axes_},
                              {{"keep_dims", !config_.flag("collapseDimensions", true)}});
  }

  const Config& config_;
  Var x_;
  Var axes_;
  Kind kind_;
};

Signal global_pooling(Layer& layer) {
  layer.network.reads_image_masks = true;
  const GlobalPooling pooling(layer);
  const Mask& mask = layer.x.mask;
  const bool is_time_first =
      layer.config.has("poolingDimensions") && layer.config.integers("poolingDimensions") == Integers{1};
  Var y = pooling.pool();
  if (mask.form == Mask::Form::Image) y = mask.choose([&] { return pooling.pool(mask.value); }, y);
  if (mask.form == Mask::Form::Series)
    y = mask.choose([&] { return pooling.pool(expand_dims(mask.value, {is_time_first ? 2 : 1})); }, y);
  return {cast(y, layer.network.dtype())};
}

constexpr LayerDefinition kSpatialLayers[] = {
    {"ZeroPadding1DLayer", zero_padding, 1},
    {"ZeroPaddingLayer", zero_padding, 2, "dataFormat", true},
    {"ZeroPadding3DLayer", zero_padding, 3},
    {"Cropping1D", cropping, 1},
    {"Cropping2D", cropping, 2, "dataFormat", true},
    {"Cropping3D", cropping, 3},
    {"Upsampling1D", upsampling, 1},
    {"Upsampling2D", upsampling, 2, "format", true},
    {"Upsampling3D", upsampling, 3, "dataFormat"},
    {"SpaceToDepthLayer", space_to_depth, 2, "dataFormat", true},
    {"SpaceToBatchLayer", space_to_batch, 2, "format", true},
    {"MaskLayer", apply_mask},
    {"GlobalPoolingLayer", global_pooling},
};

}  // namespace

std::span<const LayerDefinition> spatial_layers() { return kSpatialLayers; }

}  // namespace graphrun::dl4j
