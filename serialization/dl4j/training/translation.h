#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "serialization/dl4j/translation.h"
#include "serialization/training/step_builder.h"

namespace graphrun::dl4j {

/// One array of coefficients.bin.
struct Parameter {
  enum class Use : uint8_t {
    Trained,
    Statistic,    // of a batch norm: averaged, and without an updater
    Frozen,       // without an updater
    Held,         // frozen, though it has an updater and room for its moments
    Pretraining,  // the same, in blocks of its own
  };

  std::string name;  // "W", "b"...
  bool is_bias = false;
  Use use = Use::Trained;
  int64_t offset = 0;
  int64_t size = 0;
  bool is_column_major = false;   // so its axes are stored in reverse
  const Config* layer = nullptr;  // whose settings it follows
  std::string step;               // the name of its layer or vertex
  std::optional<size_t> state;    // its position there, if it changes
};

/// A layer with a loss function, before and after its activation. The channels are last.
struct LossLayer {
  const Config* config = nullptr;
  Layout layout;
  Var z;
  Var activations;
  Var default_mask;  // for labels without one; may be absent
};

class TrainingTranslation : public Translation {
 public:
  enum class Mode : uint8_t {
    Evaluation,  // as at inference, on the parameters being trained
    Training,
    TruncatedTraining,  // with recurrent state that passes from one piece of a series to the next
  };

  TrainingTranslation(Tensor stored, Mode mode) : Translation(std::move(stored)), step(g), mode_(mode) {}

  training::StepBuilder step;
  std::vector<Parameter> parameters;
  std::map<std::string, LossLayer> loss_layers;  // by step

  void begin_step(const Topology::Step& current, std::vector<Signal>& inputs) override;
  void begin_layer(Layer& layer, const LayerDefinition& definition) override;
  void note_activation(const Layer& layer, Var z, Var activations) override;
  void choose_statistics(const Layer& layer, Var& mean, Var& variance) override;
  Var first_state(Var zeros, int64_t width) override;
  void note_last_state(Var first, Var last) override;

 private:
  Var make_parameter(const Tensor& stored, int64_t offset, bool is_column_major) override;
  void note_skipped(int64_t offset, int64_t count) override;

  Parameter& add_parameter(int64_t offset, int64_t size);
  bool is_learning() const { return mode_ != Mode::Evaluation && use_ == Parameter::Use::Trained; }
  void check_trainable(const Config& config, std::string_view name) const;

  const Mode mode_;
  std::string step_name_;
  const Config* settings_ = nullptr;  // of the first layer within this step that is no wrapper
  Parameter::Use use_ = Parameter::Use::Trained;
  Texts names_;  // of the arrays that the current layer has yet to take
};

}  // namespace graphrun::dl4j
