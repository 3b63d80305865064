#include "serialization/dl4j/translation.h"

#include <algorithm>
#include <array>

#include "serialization/dl4j/activations.h"

namespace graphrun::dl4j {
namespace {

constexpr std::array kLayerFamilies{dense_layers,     window_layers,    spatial_layers,
                                    recurrent_layers, attention_layers, capsule_layers};

const LayerDefinition& find_layer(const Config& config) {
  const std::string name = config.class_name();
  for (const auto family : kLayerFamilies) {
    for (const LayerDefinition& definition : family()) {
      if (definition.name == name) return definition;
    }
  }
  config.refuse_class();
}

/// Deeplearning4j swaps the axes of a series between neighbours that declare different layouts.
void adopt_layout(Signal& x, Layout layout) {
  if (!x.declared || x.declared->space != layout.space || x.declared->channels_last == layout.channels_last)
    return;
  if (layout.space != 1)
    fail_unsupported("its data format differs from that of the layer before it; give both the same");
  x.value = swap_time_and_channels(x.value);
}

}  // namespace

Signal Signal::with_channels(Var result) const {
  Signal signal = with(result);
  signal.trace.change_channels();
  return signal;
}

const Signal& Translation::input(const std::string& name) const {
  const auto found = inputs.find(name);
  if (found == inputs.end()) fail_file("the network has no input {}", quote(name));
  return found->second;
}

/// Gives the offset of the parameters that it passes.
int64_t Translation::advance(int64_t count) {
  if (count < 0 || count > parameters_->size() - taken_) {
    fail_file("it needs {} parameters, but coefficients.bin has only {} of its {} left; save the model again",
              count, parameters_->size() - taken_, parameters_->size());
  }
  taken_ += count;
  return taken_ - count;
}

void Translation::skip_parameters(int64_t count) { note_skipped(advance(count), count); }

Var Translation::take(const Shape& stored_shape, bool is_column_major) {
  const int64_t offset = advance(element_count(stored_shape));
  const std::byte* start = parameters_->data() + offset * size_of(dtype());
  return make_parameter(Tensor::view_of({dtype(), stored_shape}, start, parameters_), offset,
                        is_column_major);
}

Var Translation::take_row_major(const Shape& shape) { return take(shape, false); }

Var Translation::take_column_major(const Shape& shape) {
  return apply("transpose", take({shape.rbegin(), shape.rend()}, true));
}

void Translation::expect_no_more_parameters() const {
  if (taken_ != parameters_->size()) {
    fail_file(
        "the layers have {} parameters, but coefficients.bin has {}; save the model again with "
        "Deeplearning4j 1.0.0-M2.1",
        taken_, parameters_->size());
  }
}

Var Layer::take_bias() const {
  return config.flag("hasBias", true) ? network.take_row_major({outputs()}) : Var{};
}

Var Layer::activate(Var z) const {
  const Var activations = Activation(config, "activationFn")(z);
  network.note_activation(*this, z, activations);
  return activations;
}

Texts layer_names() {
  Texts names;
  for (const auto family : kLayerFamilies) {
    for (const LayerDefinition& definition : family()) names.emplace_back(definition.name);
  }
  return names;
}

Signal translate_layer(Translation& network, const Config& config, Signal x, bool forces_mask) {
  const LayerDefinition& definition = find_layer(config);
  const Layout layout{definition.space,
                      definition.layout_key != nullptr && is_channels_last(config, definition.layout_key)};
  if (definition.declares_layout) adopt_layout(x, layout);
  if (layout.space >= 0) x.trace.expect(layout);
  Layer layer{network, config, std::move(x), layout, forces_mask};
  network.begin_layer(layer, definition);
  Signal y = definition.translate(layer);
  if (definition.declares_layout) y.declared = layout;
  if (config.integer("nout", 0) > 0) y.channels = config.integer("nout");
  return y;
}

bool is_channels_last(const Config& config, std::string_view key) {
  return config.choice(key, {"NCW", "NCHW", "NCDHW", "NWC", "NHWC", "NDHWC"}) >= 3;
}

std::map<std::string, Var> take_listed_parameters(Translation& network, const Config& list) {
  std::map<std::string, Var> parameters;
  for (const char* group : {"weightParams", "biasParams"}) {
    if (!list.has(group)) continue;
    for (const Config& entry : list[group].items())
      parameters[entry.key()] = network.take_row_major(entry.as_integers());
  }
  return parameters;
}

Signal series_to_rows(Signal series, bool channels_last) {
  GraphBuilder& g = *series.value.builder;
  series.trace.expect({1, channels_last});
  // Rows pass unchanged, as a series of one step.
  const Var x = series.value;
  const Var steps = channels_last
                        ? transpose(reshape_to(x, {extent(x, 0), integer(g, -1), extent(x, -1)}), {1, 0, 2})
                        : transpose(reshape_keeping(x, {0, 0, -1}), {2, 0, 1});
  Signal rows = series.with(apply("flatten", steps, {{"axis", 2}}));
  if (series.mask.form == Mask::Form::Series)
    rows.mask = series.mask.transformed(Mask::Form::Rows,
                                        [](Var mask) { return reshape(transpose(mask, {1, 0}), {-1, 1}); });
  return rows;
}

Signal rows_to_series(Signal rows, Var batch_size, bool channels_last) {
  const Var any = integer(*batch_size.builder, -1);
  const Var x = apply("flatten", rows.value);
  Signal series = rows.with(transpose(reshape_to(x, {any, batch_size, extent(x, 1)}),
                                      channels_last ? Integers{1, 0, 2} : Integers{1, 2, 0}));
  series.mask = rows.mask.only(Mask::Form::Rows).transformed(Mask::Form::Series, [&](Var mask) {
    return transpose(reshape_to(mask, {any, batch_size}), {1, 0});
  });
  return series;
}

Vars loop_over_steps(const Vars& series, const Vars& initial,
                     const std::function<Vars(const Vars&, const Vars&)>& step) {
  const GraphBuilder::ForLoop loop{.count = extent(series[0], 0),
                                   .series = series,
                                   .state = initial,
                                   .empty_stacks = {slice_axis(expand_dims(initial[0], {0}), 0, 0, 0)}};
  Vars results = series[0].builder->for_loop(loop, [&](const Vars& arguments) {
    const auto state = arguments.begin() + std::ssize(series);
    Vars next = step({arguments.begin(), state}, {state, arguments.end()});
    next.push_back(next[0]);
    return next;
  });
  std::ranges::rotate(results, results.end() - 1);
  return results;
}

}  // namespace graphrun::dl4j
