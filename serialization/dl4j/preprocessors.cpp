// The reshapes that Deeplearning4j puts between layers of different kinds. All keep the order in memory.
#include "serialization/dl4j/translation.h"

namespace graphrun::dl4j {
namespace {

struct Preprocessor {
  Translation& network;
  const Config& config;
  Signal x;

  bool is_series_channels_last() const { return is_channels_last(config, "rnnDataFormat"); }

  /// Of the images or volumes that it flattens or forms.
  Layout layout() const {
    if (!config.has("inputDepth")) return {2, is_channels_last(config, "format")};
    return {3, !config.flag("ncdhw", config.flag("isNCDHW", true))};
  }

  Shape example_shape() const {
    Shape shape{config.integer("inputHeight"), config.integer("inputWidth")};
    if (layout().space == 3) shape.insert(shape.begin(), config.integer("inputDepth"));
    shape.insert(shape.begin() + layout().channel_axis() - 1, config.integer("numChannels"));
    return shape;
  }
};

Signal flattened(const Signal& x) { return {apply("flatten", x.value), x.mask.only(Mask::Form::Rows)}; }

Signal flatten_images(Preprocessor& p) {
  const Layout layout = p.layout();
  const Shape example = p.example_shape();
  p.x.trace.expect(layout, example[layout.channel_axis() - 1]);
  p.x.trace.allow_other_ranks();
  for (int64_t i = 0; i < layout.space; ++i)
    p.x.trace.expect_extent(i, example[layout.first_spatial_axis() - 1 + i]);
  return flattened(p.x);
}

Signal flatten_as_tensorflow(Preprocessor& p) {
  p.x.value = move_axis(p.x.value, 1, -1);
  return flatten_images(p);
}

Signal flatten_series(Preprocessor& p) {
  p.x.trace.expect_extent(0, p.config.integer("tsLength", 0));
  return flattened(p.x);
}

/// Images pass unchanged.
Signal form_images(Preprocessor& p) {
  Shape shape = p.example_shape();
  p.x.trace.expect({}, element_count(shape));
  p.x.trace.allow_other_ranks();
  shape.insert(shape.begin(), 0);
  const Var x = p.x.value;
  const Var is_formed = has_rank(x, std::ssize(shape));
  return {p.network.g.if_else(
              is_formed, [&] { return Vars{x}; }, [&] { return Vars{reshape_keeping(x, shape)}; })[0],
          p.x.mask};
}

Signal series_as_rows(Preprocessor& p) {
  p.x.trace.allow_other_ranks();
  return series_to_rows(p.x, p.is_series_channels_last());
}

Signal series_as_images(Preprocessor& p) {
  p.x = series_as_rows(p);
  return form_images(p);
}

Signal rows_as_series(Preprocessor& p) {
  p.x.trace.expect({});
  return rows_to_series(p.x, p.network.batch_size, p.is_series_channels_last());
}

Signal images_as_series(Preprocessor& p) {
  p.x = flatten_images(p);
  return rows_as_series(p);
}

Signal reshape_examples(Preprocessor& p) {
  const auto example_shape = [&](const char* key) {
    Shape shape = p.config.integers(key);
    if (p.config.flag("hasMiniBatchDimension") && !shape.empty()) shape.erase(shape.begin());
    return shape;
  };
  if (const Shape source = p.config.has("inputShape") ? example_shape("inputShape") : Shape{};
      !source.empty() && std::ssize(source) <= kMostSpatialAxes + 1) {
    const Layout layout{std::ssize(source) - 1, true};
    p.x.trace.expect(layout, source.back());
    p.x.trace.allow_other_ranks();
    if (p.x.trace.is_unchanged()) {
      for (int64_t i = 0; i < layout.space; ++i) p.x.trace.expect_extent(i, source[i]);
    }
  }
  return {reshape_to(p.x.value, {p.network.batch_size, p.network.g.integers(example_shape("targetShape"))}),
          p.x.mask};
}

Signal permute_axes(Preprocessor& p) {
  Integers order = p.config.integers("permutationIndices");
  if (!contains(order, 0)) order.insert(order.begin(), 0);
  return {transpose(p.x.value, order), p.x.mask};
}

Signal compose_preprocessors(Preprocessor& p) {
  for (const Config& step : p.config["inputPreProcessors"].items())
    p.x = translate_preprocessor(p.network, step, p.x);
  return p.x;
}

struct PreprocessorDefinition {
  std::string_view name;
  Signal (*translate)(Preprocessor&);
};

constexpr PreprocessorDefinition kPreprocessors[] = {
    {"CnnToFeedForwardPreProcessor", flatten_images},
    {"Cnn3DToFeedForwardPreProcessor", flatten_images},
    {"TensorFlowCnnToFeedForwardPreProcessor", flatten_as_tensorflow},
    {"KerasFlattenRnnPreprocessor", flatten_series},
    {"FeedForwardToCnnPreProcessor", form_images},
    {"FeedForwardToCnn3DPreProcessor", form_images},
    {"RnnToFeedForwardPreProcessor", series_as_rows},
    {"RnnToCnnPreProcessor", series_as_images},
    {"FeedForwardToRnnPreProcessor", rows_as_series},
    {"CnnToRnnPreProcessor", images_as_series},
    {"ReshapePreprocessor", reshape_examples},
    {"PermutePreprocessor", permute_axes},
    {"ComposableInputPreProcessor", compose_preprocessors},
};

}  // namespace

Texts preprocessor_names() {
  Texts names;
  for (const PreprocessorDefinition& definition : kPreprocessors) names.emplace_back(definition.name);
  return names;
}

Signal translate_preprocessor(Translation& network, const Config& config, Signal x) {
  const std::string name = config.class_name();
  Preprocessor preprocessor{network, config, std::move(x)};
  for (const PreprocessorDefinition& definition : kPreprocessors) {
    if (definition.name == name) return definition.translate(preprocessor);
  }
  config.refuse_class();
}

}  // namespace graphrun::dl4j
