// Recurrent layers and the wrappers around them. An LSTM's column blocks are candidate, forget, output and
// input; a Graves LSTM has three more columns in its recurrent matrix, the peepholes of those gates.
#include "serialization/dl4j/activations.h"
#include "serialization/dl4j/translation.h"

namespace graphrun::dl4j {
namespace {

enum class Cell { Simple, Lstm, GravesLstm };

/// One direction of a recurrent layer, over steps [time, batch, channels].
class Recurrence {
 public:
  /// Takes the parameters.
  Recurrence(const Layer& layer, Cell cell)
      : network_(layer.network),
        g_(layer.g()),
        cell_(cell),
        width_(layer.outputs()),
        activation_(layer.config, "activationFn"),
        gate_activation_(layer.config, "gateActivationFn") {
    const int64_t columns = cell == Cell::Simple ? width_ : 4 * width_;
    weights_ = layer.network.take_column_major({layer.inputs(), columns});
    recurrent_ = layer.network.take_column_major({width_, columns + (cell == Cell::GravesLstm ? 3 : 0)});
    if (cell == Cell::GravesLstm) {
      peepholes_ = reshape(apply("transpose", slice_axis(recurrent_, 1, columns)), {3 * width_});
      recurrent_ = slice_axis(recurrent_, 1, 0, columns);
    }
    bias_ = layer.network.take_row_major({columns});
  }

  /// `mask` is [time, batch], or absent. It multiplies the state. Given an `owner`, the first and the last
  /// state are named, as in past.OWNER.h and present.OWNER.h, so that a run can go on from the one before.
  Var run(Var steps, Var mask, const std::string& owner = "") const {
    const Texts parts = cell_ == Cell::Simple ? Texts{"h"} : Texts{"h", "c"};
    const auto named = [&](const char* time, size_t part, Var value) {
      return owner.empty() ? value : g_.name(format("{}.{}.{}", time, owner, parts[part]), value);
    };
    const Var shape = g_.op("stack", {extent(steps, 1), integer(g_, width_)});
    Vars first;
    Vars initial;
    for (size_t part = 0; part < parts.size(); ++part) {
      first.push_back(network_.first_state(g_.op("full", {shape, g_.scalar_like(steps, 0)}), width_));
      initial.push_back(named("past", part, first.back()));
    }
    const Vars results = run_from(initial, steps, mask);
    for (size_t part = 0; part < parts.size(); ++part)
      network_.note_last_state(first[part], named("present", part, results[1 + part]));
    return results[0];
  }

 private:
  /// The series of results, and then the final state.
  Vars run_from(const Vars& initial, Var steps, Var mask) const {
    if (!activation_.builtin() || !gate_activation_.builtin()) return run_as_loop(initial, steps, mask);
    const Activation::Builtin own = *activation_.builtin();
    const Activation::Builtin gate = *gate_activation_.builtin();
    if (cell_ == Cell::Simple) {
      return g_.op_with_outputs(
          "rnn", 2, {steps, weights_, recurrent_, bias_, Var{}, mask, initial[0]},
          {{"activations", Texts{own.op}}, {"alphas", Reals{own.alpha}}, {"betas", Reals{own.beta}}});
    }
    return g_.op_with_outputs(
        "lstm", 3, {steps, weights_, recurrent_, bias_, Var{}, mask, initial[0], initial[1], peepholes_},
        {{"gates", "gfoi"},
         {"activations", Texts{gate.op, own.op, own.op}},
         {"alphas", Reals{gate.alpha, own.alpha, own.alpha}},
         {"betas", Reals{gate.beta, own.beta, own.beta}}});
  }

  /// For the activations that the recurrent ops cannot name.
  Vars run_as_loop(const Vars& initial, Var steps, Var mask) const {
    Vars series{matmul(steps, weights_) + bias_};
    if (mask) series.push_back(expand_dims(mask, {2}));
    return loop_over_steps(series, initial, [&](const Vars& rows, const Vars& state) {
      const Var sums = rows[0] + matmul(state[0], recurrent_);
      Vars next = cell_ == Cell::Simple ? Vars{activation_(sums)} : lstm_step(sums, state[1]);
      for (Var& value : next) value = mask ? value * rows[1] : value;
      return next;
    });
  }

  Vars lstm_step(Var sums, Var previous) const {
    const auto block = [&](Var all, int64_t index) {
      return slice_axis(all, -1, index * width_, (index + 1) * width_);
    };
    const auto gate = [&](int64_t index, Var memory) {
      return gate_activation_(peepholes_ ? block(sums, index) + memory * block(peepholes_, index - 1)
                                         : block(sums, index));
    };
    const Var memory = gate(1, previous) * previous + gate(3, previous) * activation_(block(sums, 0));
    return {gate(2, memory) * activation_(memory), memory};
  }

  Translation& network_;
  GraphBuilder& g_;
  Cell cell_;
  int64_t width_;
  Activation activation_;
  Activation gate_activation_;
  Var weights_;
  Var recurrent_;
  Var peepholes_;
  Var bias_;
};

/// Calls `run` with the layer's steps and mask, time first, and restores the layout of its result.
Signal with_time_first(const Layer& layer, bool heeds_mask, const std::function<Var(Var, Var)>& run) {
  layer.x.trace.expect(layer.layout, layer.inputs());
  const Integers order = layer.layout.channels_last ? Integers{1, 0, 2} : Integers{2, 0, 1};
  const Var steps = transpose(layer.x.value, order);
  Var step_mask;
  if (const Mask& mask = layer.x.mask; heeds_mask && mask.form == Mask::Form::Series) {
    GraphBuilder& g = layer.g();
    const Var ones = g.op("full", {slice_axis(apply("shape_of", steps), 0, 0, 2), g.scalar_like(steps, 1)});
    step_mask = mask.choose([&] { return transpose(mask.value, {1, 0}); }, ones);
  }
  return layer.x.with_channels(transpose(run(steps, step_mask), inverse_permutation(order)));
}

template <Cell kCell>
Signal recurrent(Layer& layer) {
  if (layer.config.flag("hasLayerNorm"))
    fail_unsupported("layer normalization in a recurrent layer is not supported");
  const Recurrence recurrence(layer, kCell);
  const std::string& owner = layer.network.state_owner;
  layer.network.has_state |= !owner.empty();
  return with_time_first(layer, kCell == Cell::Simple || layer.forces_mask,
                         [&](Var steps, Var mask) { return recurrence.run(steps, mask, owner); });
}

Signal graves_bidirectional(Layer& layer) {
  const Recurrence forward(layer, Cell::GravesLstm);
  const Recurrence backward(layer, Cell::GravesLstm);
  const auto reversed = [](Var steps) { return steps ? apply_with("reverse", steps, {0}) : steps; };
  return with_time_first(layer, true, [&](Var steps, Var mask) {
    const Var ahead = forward.run(steps, mask);
    return ahead + reversed(backward.run(reversed(steps), reversed(mask)));
  });
}

/// The first of a wrapper and the layers inside it that passes `test`, or the innermost.
const Config& find_wrapped(const Config& wrapper, const std::function<bool(const Config&)>& test) {
  for (const char* key : {"underlying", "fwd", "layer"}) {
    if (wrapper.has(key) && !test(wrapper)) return find_wrapped(wrapper[key], test);
  }
  return wrapper;
}

/// A wrapper has the layout of the layer inside it.
Layout wrapped_layout(const Layer& layer) {
  const Config& inner =
      find_wrapped(layer.config, [](const Config& each) { return each.has("rnnDataFormat"); });
  return {1, is_channels_last(inner, "rnnDataFormat")};
}

/// The backward half sees the whole padded sequence reversed, whatever the mask.
Signal bidirectional(Layer& layer) {
  layer.network.state_owner.clear();
  const Layout layout = wrapped_layout(layer);
  const auto is_last_step = [](const Config& each) { return each.class_name() == "LastTimeStep"; };
  const bool gives_series = !is_last_step(find_wrapped(layer.config, is_last_step));
  const auto reversed = [&](Var series) {
    return apply_with("reverse", series, {layout.first_spatial_axis()});
  };

  const Signal forward =
      translate_layer(layer.network, layer.config["fwd"], layer.x.with(layer.x.value), layer.forces_mask);
  const Mask reversed_mask =
      layer.x.mask.only(Mask::Form::Series).transformed(Mask::Form::Series, [](Var mask) {
        return apply_with("reverse", mask, {1});
      });
  Var backward = translate_layer(layer.network, layer.config["bwd"], {reversed(layer.x.value), reversed_mask},
                                 layer.forces_mask)
                     .value;
  if (gives_series) backward = reversed(backward);

  enum class Mode { Concat, Add, Multiply, Average };
  switch (static_cast<Mode>(layer.config.choice("mode", {"CONCAT", "ADD", "MUL", "AVERAGE"}))) {
    case Mode::Add: return forward.with(forward.value + backward);
    case Mode::Multiply: return forward.with(forward.value * backward);
    case Mode::Average: return forward.with((forward.value + backward) * 0.5);
    case Mode::Concat: break;
  }
  return forward.with(
      layer.g().op("concat", {forward.value, backward}, {{"axis", layout.channels_last ? -1 : 1}}));
}

Signal last_time_step(Layer& layer) {
  const Signal series =
      translate_layer(layer.network, layer.config["underlying"], layer.x.with(layer.x.value), true);
  return {last_step(wrapped_layout(layer).channels_last ? series.value : swap_time_and_channels(series.value),
                    series.mask)};
}

Signal mask_zero(Layer& layer) {
  const Var differs = apply_number("not_equal", layer.x.value, layer.config.real("maskingValue", 0));
  const Mask mask{Mask::Form::Series,
                  cast(reduce_max(differs, {wrapped_layout(layer).channel_axis()}), layer.network.dtype())};
  Signal y =
      translate_layer(layer.network, layer.config["underlying"], {layer.x.value, mask, layer.x.trace}, true);
  return {y.value, layer.forces_mask ? y.mask : Mask{},
          y.trace};  // only a LastTimeStep around it sees this mask
}

Signal time_distributed(Layer& layer) {
  const bool channels_last = layer.layout.channels_last;
  const Signal rows =
      translate_layer(layer.network, layer.config["underlying"], series_to_rows(layer.x, channels_last));
  return rows_to_series(rows, extent(layer.x.value, 0), channels_last);
}

Signal repeat_vector(Layer& layer) {
  layer.x.trace.expect(layer.layout, layer.config.integer("nin", 0));
  const int64_t time_axis = is_channels_last(layer.config, "dataFormat") ? 1 : 2;
  Shape shape(3, 1);
  shape[time_axis] = layer.config.integer("n");
  return {apply_with("broadcast", expand_dims(layer.x.value, {time_axis}), shape)};
}

constexpr LayerDefinition kRecurrentLayers[] = {
    {"SimpleRnn", recurrent<Cell::Simple>, 1, "rnnDataFormat", true},
    {"LSTM", recurrent<Cell::Lstm>, 1, "rnnDataFormat", true},
    {"GravesLSTM", recurrent<Cell::GravesLstm>, 1, "rnnDataFormat"},
    {"GravesBidirectionalLSTM", graves_bidirectional, 1, "rnnDataFormat"},
    {"Bidirectional", bidirectional},
    {"LastTimeStep", last_time_step},
    {"MaskZeroLayer", mask_zero},
    {"TimeDistributed", time_distributed, 1, "rnnDataFormat"},
    {"RepeatVector", repeat_vector, 0},
};

}  // namespace

std::span<const LayerDefinition> recurrent_layers() { return kRecurrentLayers; }

}  // namespace graphrun::dl4j
