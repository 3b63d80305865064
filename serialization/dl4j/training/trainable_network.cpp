#include "serialization/dl4j/training/trainable_network.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "serialization/dl4j/arrays.h"
#include "serialization/dl4j/network.h"
#include "serialization/dl4j/training/limits.h"
#include "serialization/dl4j/training/losses.h"
#include "serialization/dl4j/training/stored_state.h"

namespace graphrun::dl4j {
namespace {

using training::Role;
using Mode = TrainingTranslation::Mode;

constexpr const char* kUpdaterStateEntry = "updaterState.bin";

/// The settings that hold for the whole network.
const Config& optimization_settings(const NetworkReader& reader) {
  const Config& network = reader.config();
  if (reader.topology().is_graph) return network["defaultConfiguration"];
  if (network["confs"].items().empty()) fail_unsupported("it has no layers to train");
  return network["confs"].items()[0];
}

void check_optimization(const Config& settings) {
  settings.choice("optimizationAlgo", {"STOCHASTIC_GRADIENT_DESCENT"});
  if (!settings.flag("minimize", true)) fail_unsupported("a network with minimize(false) cannot be trained");
}

/// Batch norm's gain and shift take none.
const Config* penalties_of(const Parameter& parameter) {
  if (parameter.use != Parameter::Use::Trained || parameter.layer->class_name() == "BatchNormalization")
    return nullptr;
  return parameter.layer->find(parameter.is_bias ? "regularizationBias" : "regularization");
}

void declare_features(const NetworkReader& reader, TrainingTranslation& network) {
  for (size_t i = 0; i < reader.topology().inputs.size(); ++i) {
    const std::string& name = reader.topology().inputs[i];
    const InputShape& shape = reader.input_shape(i);
    const bool is_series = shape.layout && shape.layout->space == 1;
    const int64_t time_axis = is_series && !shape.holds_tokens ? shape.layout->first_spatial_axis() : -1;
    network.step.add_data(
        {network.g.find(name)->id, Role::Features, i, is_series ? std::optional(time_axis) : std::nullopt});
    if (const Var mask = network.input(name).mask.value)
      network.step.add_data(
          {mask.id, Role::FeaturesMask, i, is_series ? std::optional<int64_t>(1) : std::nullopt});
  }
}

/// Declares the labels of one output, and their mask.
std::pair<Var, Var> declare_labels(TrainingTranslation& network, const LossLayer& layer,
                                   const std::string& name, size_t position) {
  GraphBuilder& g = network.g;
  const Var labels = g.placeholder(name + ".labels", network.dtype(), shape_of_labels(layer));
  const Var mask = g.placeholder(name + ".labels_mask", network.dtype());
  g.info(mask).data = Tensor::uninitialized({network.dtype(), {0, 0}});
  std::optional<int64_t> time_axis;  // counted so that it suits a mask without channels too
  if (layer.layout.space == 1) time_axis = layer.layout.channels_last ? 1 : -1;
  network.step.add_data({labels.id, Role::Labels, position, time_axis});
  network.step.add_data({mask.id, Role::LabelsMask, position, time_axis});
  if (!layer.default_mask) return {labels, mask};
  return {labels, Mask{Mask::Form::Series, mask}.choose([&] { return mask; }, layer.default_mask)};
}

/// Translates the network, and gives its loss for each example. The score includes the penalties.
Loss add_forward_pass(NetworkReader& reader, TrainingTranslation& network) {
  reader.translate(network);
  declare_features(reader, network);
  const Topology& topology = reader.topology();
  if (topology.outputs.empty()) fail_unsupported("it has no outputs to train");
  Loss total;
  Var examples;
  for (size_t i = 0; i < topology.outputs.size(); ++i) {
    const std::string& name = topology.outputs[i];
    if (!network.loss_layers.contains(name))
      fail_unsupported("the output {} has no loss function; end the network with an output or loss layer",
                       quote(name));
    const LossLayer& layer = network.loss_layers.at(name);
    auto [labels, mask] = declare_labels(network, layer, topology.is_graph ? name : "output", i);
    if (!examples) examples = extent(labels, 0);
    if (const Scaling* scaling = reader.normalizer().of_label(i))
      labels = scaling->apply_to(labels, network.dtype());
    network.g.set_node_name(name);
    const Loss loss = with_context("layer " + quote(name), [&] { return loss_of(layer, labels, mask); });
    total = i == 0 ? loss : Loss{total.score + loss.score, total.objective + loss.objective};
  }
  if (optimization_settings(reader).flag("miniBatch", true)) {
    const Var count = network.g.op("cast_like", {examples, total.score});
    total = {total.score / count, total.objective / count};
  }
  for (const Parameter& parameter : network.parameters) {
    if (const Config* penalties = penalties_of(parameter))
      total.score =
          with_penalties(network.step, total.score, network.step.state(*parameter.state), penalties);
  }
  return total;
}

StoredVector read_moments(const ZipReader& zip, const TrainingTranslation& network,
                          const MomentLayout& layout) {
  if (zip.find(kUpdaterStateEntry) == nullptr || layout.size == 0)
    return StoredVector::fresh(network.parameters, layout, network.dtype());
  ByteReader reader(zip.read(kUpdaterStateEntry), std::endian::big);
  StoredVector moments(with_context(kUpdaterStateEntry, [&] { return read_vector(reader); }));
  if (moments.size() != layout.size)
    fail_file("{} has {} values, but the layers' updaters need {}", kUpdaterStateEntry, moments.size(),
              layout.size);
  return moments;
}

/// Updates the arrays of one layer or vertex, which are these of the network's.
void add_updates(TrainingTranslation& network, std::span<const size_t> arrays, Vars gradients,
                 const MomentLayout& layout, StoredVector& moments) {
  training::StepBuilder& step = network.step;
  normalize_gradients(*network.parameters[arrays[0]].layer, gradients);
  for (size_t i = 0; i < arrays.size(); ++i) {
    const Parameter& parameter = network.parameters[arrays[i]];
    const Integers& offsets = layout.offsets[arrays[i]];
    std::vector<Tensor> saved;
    for (const int64_t offset : offsets) saved.push_back(moments.part(offset, parameter.size));
    const training::Descent descent =
        begin_descent(step, *parameter.state, *updater_of(parameter), penalties_of(parameter), saved);
    for (size_t k = 0; k < offsets.size(); ++k) moments.place(descent.moments[k], offsets[k]);
    const Var next = apply("widen", step.state(descent.parameter)) - descend(step, descent, gradients[i]);
    step.set_next(descent.parameter,
                  constrained(parameter, next, step.initial_state()[descent.parameter].rank()));
  }
}

/// Gives the moments, with their places in the state.
StoredVector add_backward_pass(const ZipReader& zip, TrainingTranslation& network, Var objective) {
  const std::vector<Parameter>& parameters = network.parameters;
  std::vector<size_t> trained;
  Vars operands{objective};
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (parameters[i].use != Parameter::Use::Trained) continue;
    trained.push_back(i);
    operands.push_back(network.step.state(*parameters[i].state));
  }
  if (trained.empty()) fail_unsupported("it has no parameters that are not frozen");
  network.g.set_node_name("backward pass");
  const Vars gradients = network.g.op_with_outputs("gradient", trained.size(), operands);

  const MomentLayout layout(parameters);
  StoredVector moments = read_moments(zip, network, layout);
  for (int64_t first = 0, end = 0; first < std::ssize(trained); first = end) {
    const std::string& name = parameters[trained[first]].step;
    while (end < std::ssize(trained) && parameters[trained[end]].step == name) ++end;
    network.g.set_node_name("update of " + name);
    with_context("layer " + quote(name), [&] {
      add_updates(network, std::span(trained).subspan(first, end - first),
                  {gradients.begin() + first, gradients.begin() + end}, layout, moments);
    });
  }
  return moments;
}

/// The original archive, with these three entries replaced.
void write_trained_zip(const ZipReader& zip, const std::filesystem::path& path, const Tensor& coefficients,
                       const Tensor& moments, training::Counts counts) {
  std::vector<std::pair<std::string, std::string>> entries{
      {kConfigurationEntry, training::with_counts(zip.read(kConfigurationEntry).view(), counts)},
      {kCoefficientsEntry, vector_bytes(coefficients)}};
  if (moments.size() > 0) entries.emplace_back(kUpdaterStateEntry, vector_bytes(moments));
  for (const ZipReader::Entry& entry : zip.entries()) {
    if (entry.name != kConfigurationEntry && entry.name != kCoefficientsEntry &&
        entry.name != kUpdaterStateEntry)
      entries.emplace_back(entry.name, zip.read(entry).view());
  }
  std::vector<ZipMember> members;
  for (const auto& [name, contents] : entries) members.push_back({name, {contents}});
  write_zip(path, members);
}

}  // namespace

training::TrainableModel read_trainable_network(const SharedBytes& bytes, const ReadOptions& options) {
  const ZipReader zip(bytes);
  // The labels' scaling is read only for a network that reverts it. Here it serves to scale the labels.
  NetworkReader reader(zip, {options.normalizes_inputs, /*reverts_labels=*/options.normalizes_inputs});
  check_optimization(optimization_settings(reader));
  training::TrainableModel model{.counts = training::read_counts(reader.config())};
  if (reader.config().choice("backpropType", {"Standard", "TruncatedBPTT"}) == 1) {
    model.piece_length = reader.config().integer("tbpttFwdLength");
    if (model.piece_length < 1) fail_file("tbpttFwdLength is {}", model.piece_length);
  }

  TrainingTranslation network(reader.parameters(),
                              model.piece_length > 0 ? Mode::TruncatedTraining : Mode::Training);
  const Loss loss = add_forward_pass(reader, network);
  StoredVector moments = add_backward_pass(zip, network, loss.objective);
  model.state = network.step.initial_state();
  model.training = network.step.finish(loss.score);

  TrainingTranslation at_inference(reader.parameters(), Mode::Evaluation);
  model.evaluation = at_inference.step.finish(add_forward_pass(reader, at_inference).score);

  StoredVector coefficients(reader.parameters());
  for (const Parameter& parameter : network.parameters) {
    if (parameter.state) coefficients.place(*parameter.state, parameter.offset);
  }
  model.arrays = [=](std::span<const Tensor> state) {
    return std::vector<NamedTensor>{{"coefficients", coefficients.updated(state)},
                                    {"updaterState", moments.updated(state)}};
  };
  model.save = [=](const std::filesystem::path& path, std::span<const Tensor> state,
                   training::Counts counts) {
    write_trained_zip(zip, path, coefficients.updated(state), moments.updated(state), counts);
  };
  return model;
}

}  // namespace graphrun::dl4j
