// What the translations of layers, preprocessors and vertices share.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include "graph/builder.h"
#include "graph/error.h"
#include "serialization/dl4j/compose.h"
#include "serialization/dl4j/config.h"
#include "serialization/dl4j/input_shape.h"
#include "serialization/dl4j/masks.h"
#include "serialization/dl4j/topology.h"

namespace graphrun::dl4j {

/// What passes from one layer to the next.
struct Signal {
  Var value;
  Mask mask;
  ShapeTrace trace;
  std::optional<Layout> declared;  // by the layer just before, if the next one must heed that
  int64_t channels = kUnknownDim;  // if the layer just before states them

  /// For a result of the same shape.
  Signal with(Var result) const { return {result, mask, trace}; }

  /// For a result with other channels.
  Signal with_channels(Var result) const;
};

struct Layer;
struct LayerDefinition;

/// One network on its way into a graph, for inference. Training overrides the virtual functions.
class Translation {
 public:
  explicit Translation(Tensor parameters) : parameters_(std::make_shared<Tensor>(std::move(parameters))) {}
  virtual ~Translation() = default;

  GraphBuilder g;
  std::map<std::string, Signal> inputs;
  Var batch_size;
  std::set<std::string> warnings;
  bool reads_image_masks = false;

  /// The name under which the next recurrent layer offers its state; empty if it cannot be stepped.
  std::string state_owner;
  bool has_state = false;

  DType dtype() const { return parameters_->dtype(); }
  const Signal& input(const std::string& name) const;

  // All parameters are one vector without names or offsets, so they must be taken in its order.
  Var take_row_major(const Shape& shape);
  Var take_column_major(const Shape& shape);
  void skip_parameters(int64_t count);
  void expect_no_more_parameters() const;

  virtual void begin_step(const Topology::Step& /*step*/, std::vector<Signal>& /*inputs*/) {}
  virtual void begin_layer(Layer& /*layer*/, const LayerDefinition& /*definition*/) {}
  virtual void note_activation(const Layer& /*layer*/, Var /*z*/, Var /*activations*/) {}

  /// May replace the running statistics that a batch norm has just taken.
  virtual void choose_statistics(const Layer& /*layer*/, Var& /*mean*/, Var& /*variance*/) {}

  /// The state that a recurrent layer starts from, and what has become of that after its last step.
  virtual Var first_state(Var zeros, int64_t /*width*/) { return zeros; }
  virtual void note_last_state(Var /*first*/, Var /*last*/) {}

 private:
  virtual Var make_parameter(const Tensor& stored, int64_t /*offset*/, bool /*is_column_major*/) {
    return g.variable("", stored);
  }
  virtual void note_skipped(int64_t /*offset*/, int64_t /*count*/) {}

  int64_t advance(int64_t count);
  Var take(const Shape& stored_shape, bool is_column_major);

  std::shared_ptr<const Tensor> parameters_;
  int64_t taken_ = 0;
};

/// What a layer's translation sees.
struct Layer {
  Translation& network;
  const Config& config;
  Signal x;
  Layout layout;

  /// Deeplearning4j's LSTMs heed a mask only inside LastTimeStep or MaskZeroLayer.
  bool forces_mask = false;

  GraphBuilder& g() const { return network.g; }
  int64_t inputs() const { return config.integer("nin"); }
  int64_t outputs() const { return config.integer("nout"); }

  /// Takes the bias, if the layer has one.
  Var take_bias() const;
  Var activate(Var z) const;
};

/// y + bias, if there is a bias.
inline Var plus_bias(Var y, Var bias) { return bias ? y + bias : y; }

struct LayerDefinition {
  std::string_view name;
  Signal (*translate)(Layer&);
  int64_t space = -1;                // of its input; -1 if any will do
  const char* layout_key = nullptr;  // the member that may put the channels last
  bool declares_layout = false;      // so that Deeplearning4j compares it with a neighbour's
};

std::span<const LayerDefinition> dense_layers();
std::span<const LayerDefinition> window_layers();
std::span<const LayerDefinition> spatial_layers();
std::span<const LayerDefinition> recurrent_layers();
std::span<const LayerDefinition> attention_layers();
std::span<const LayerDefinition> capsule_layers();

Texts layer_names();
Texts preprocessor_names();
Texts vertex_names();

Signal translate_layer(Translation& network, const Config& config, Signal x, bool forces_mask = false);
Signal translate_preprocessor(Translation& network, const Config& config, Signal x);
Signal translate_vertex(Translation& network, const Config& config, std::vector<Signal> inputs);
Signal translate_attention_vertex(Translation& network, const Config& config,
                                  const std::vector<Signal>& inputs);

/// The convolution of a layer's input over its window, with weights in the conv op's `weight_layout`.
Signal convolve(const Layer& layer, Var kernel, Var bias, const char* weight_layout);

/// Whether a member such as `dataFormat` puts the channels last.
bool is_channels_last(const Config& config, std::string_view key);

/// Takes the parameters that a layer defined in SameDiff lists, by their names.
std::map<std::string, Var> take_listed_parameters(Translation& network, const Config& list);

/// Between a series and [time * batch, channels], whose row t * batch + n is step t of example n.
Signal series_to_rows(Signal series, bool channels_last);
Signal rows_to_series(Signal rows, Var batch_size, bool channels_last);

/// The results of `step` for each position of axis 0, stacked, and then the final state. It is given that row
/// of each series and the state, and gives the next state, whose first value is the result.
Vars loop_over_steps(const Vars& series, const Vars& initial,
                     const std::function<Vars(const Vars& rows, const Vars& state)>& step);

}  // namespace graphrun::dl4j
