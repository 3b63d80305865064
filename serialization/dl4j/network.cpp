#include "serialization/dl4j/network.h"

#include <algorithm>

#include "graph/log.h"
#include "serialization/dl4j/arrays.h"
#include "serialization/dl4j/dl4j.h"
#include "serialization/dl4j/early_json.h"
#include "serialization/dl4j/normalizer.h"
#include "serialization/dl4j/topology.h"
#include "serialization/dl4j/translation.h"
#include "serialization/name_list.h"
#include "serialization/zip.h"

namespace graphrun::dl4j {
namespace {

constexpr const char* kNormalizerEntry = "normalizer.bin";
constexpr uint64_t kMostConfigurationBytes = 256 << 20;

// These notes last through a conversion, so they tell what a graph does with its normalizer.
constexpr std::string_view kInputsNormalized = ", applied to the raw inputs";
constexpr std::string_view kLabelsReverted = ", reverted in the outputs";

Config read_configuration(const ZipReader& zip) {
  const ZipReader::Entry* entry = zip.find(kConfigurationEntry);
  if (entry != nullptr && entry->size > kMostConfigurationBytes)
    fail_file("{} is over the limit of {} bytes", kConfigurationEntry, kMostConfigurationBytes);
  const SharedBytes text = zip.read(kConfigurationEntry);
  return with_context(kConfigurationEntry, [&] {
    Config network = Config::parse(text.view());
    upgrade_early_json(network);
    return network;
  });
}

Tensor read_coefficients(const ZipReader& zip, const Config& network) {
  if (zip.find("noParams.marker") == nullptr) {
    ByteReader reader(zip.read(kCoefficientsEntry), std::endian::big);
    Tensor parameters = with_context(kCoefficientsEntry, [&] { return read_vector(reader); });
    if (parameters.size() > 0) return parameters;
  }
  // Only without parameters does the configuration decide the dtype.
  const DType dtype = dtype_named(network.text("dataType", "FLOAT"));
  return Tensor::uninitialized({is_float(dtype) ? dtype : DType::F32, {0}});
}

/// "layer 'fc1' (DenseLayer)"
std::string describe_step(const Topology::Step& step, bool is_graph) {
  const Config* holder = is_graph ? step.config->find("layerConf") : nullptr;
  const Config* layer = holder != nullptr ? holder->find("layer") : nullptr;
  const std::string name = (layer != nullptr ? layer : step.config)->text("@class", "");
  return format("{} {}{}", is_graph && layer == nullptr ? "vertex" : "layer", quote(step.name),
                name.empty() ? "" : " (" + escape(name.substr(name.rfind('.') + 1)) + ")");
}

}  // namespace

NetworkReader::NetworkReader(const ZipReader& zip, const ReadOptions& options)
    : config_(read_configuration(zip)),
      topology_(with_context(kConfigurationEntry, [&] { return read_topology(config_); })),
      parameters_(read_coefficients(zip, config_)),
      shapes_(topology_.inputs.size()) {
  if (zip.find(kNormalizerEntry) != nullptr && (options.normalizes_inputs || options.reverts_labels)) {
    const SharedBytes bytes = zip.read(kNormalizerEntry);
    normalizer_ = with_context(kNormalizerEntry, [&] {
      return read_normalizer(bytes, topology_.inputs.size(), topology_.outputs.size());
    });
    if (!options.normalizes_inputs) normalizer_.inputs.clear();
    if (!options.reverts_labels) normalizer_.labels.clear();
  }
  // Which masks an input takes depends on its shape, which only the layers tell. So a first translation,
  // without masks, serves to find the shapes.
  Translation survey(parameters_);
  translate(survey);
  reads_image_masks_ = survey.reads_image_masks;
  has_state_ = survey.has_state;
  for (const std::string& warning : survey.warnings) log_warning("{}", warning);
}

Graph NetworkReader::read() {
  Translation network(parameters_);
  translate(network);
  add_notes(network);
  return network.g.finish();
}

void NetworkReader::translate(Translation& network) {
  std::set<std::string> names(topology_.inputs.begin(), topology_.inputs.end());
  for (const Topology::Step& step : topology_.steps) names.insert(step.name);
  for (size_t index = 0; index < topology_.inputs.size(); ++index) add_input(network, index, names);
  network.batch_size = extent(network.input(topology_.inputs[0]).value, 0);

  std::map<std::string, Signal> signals = network.inputs;
  for (const Topology::Step& step : topology_.steps) {
    std::vector<Signal> inputs;
    for (const std::string& name : step.inputs) inputs.push_back(signals.at(name));
    network.g.set_node_name(step.name);
    network.state_owner = step.name;
    Signal y = with_context(describe_step(step, topology_.is_graph), [&] {
      network.begin_step(step, inputs);
      if (topology_.is_graph) return translate_vertex(network, *step.config, inputs);
      if (step.preprocessor != nullptr)
        inputs[0] = translate_preprocessor(network, *step.preprocessor, inputs[0]);
      return translate_layer(network, *step.config, inputs[0]);
    });
    // Layers that read an output must not see what is done to it for the caller.
    const Var delivered = as_delivered(network, step.name, y.value);
    const Var named = network.g.name(step.name, delivered);
    if (delivered.id == y.value.id) y.value = named;
    signals.emplace(step.name, std::move(y));
  }
  network.expect_no_more_parameters();
  for (const std::string& name : topology_.outputs)
    network.g.output(topology_.is_graph ? name : "output", network.g.find(name).value());
}

/// An output is reverted if that was asked for, and has no time axis if the inputs had none.
Var NetworkReader::as_delivered(Translation& network, const std::string& name, Var y) const {
  const size_t index = std::ranges::find(topology_.outputs, name) - topology_.outputs.begin();
  if (index == topology_.outputs.size()) return y;
  if (const Scaling* labels = normalizer_.of_label(index)) y = labels->revert(y, network.dtype());
  Var is_one_step;
  for (size_t input = 0; input < shapes_.size(); ++input) {
    if (!takes_single_steps(shapes_[input])) continue;
    const Var lacks_time = has_rank(network.g.find(topology_.inputs[input]).value(), 2);
    is_one_step = network.g.op("and", {is_one_step ? is_one_step : has_rank(y, 3), lacks_time});
  }
  return is_one_step ? either(is_one_step, [&] { return apply("flatten", y); }, y) : y;
}

/// Whether [batch, channels] stands for a series of one step, as in rnnTimeStep.
bool NetworkReader::takes_single_steps(const InputShape& shape) const {
  return has_state_ && shape.layout && shape.layout->space == 1 && !shape.is_flexible;
}

void NetworkReader::add_input(Translation& network, size_t index, const std::set<std::string>& names) {
  const std::string& name = topology_.inputs[index];
  InputShape& shape = shapes_[index];
  Var raw = network.g.placeholder(name, network.dtype(), shape.shape());
  network.g.info(raw).shape_is_hint = shape.is_hint() || takes_single_steps(shape);
  if (takes_single_steps(shape))
    raw =
        either(has_rank(raw, 2), [&] { return expand_dims(raw, {shape.layout->first_spatial_axis()}); }, raw);
  const Scaling* scaling = normalizer_.of_input(index);
  Signal x{scaling != nullptr ? scaling->apply_to(raw, network.dtype()) : raw, {}, ShapeTrace(shape)};
  if (shape.layout && !names.contains(name + "_mask"))
    x.mask = add_mask(network, name + "_mask", *shape.layout);
  if (scaling != nullptr && normalizer_.clears_masked_steps() && x.mask.form == Mask::Form::Series &&
      !shape.holds_tokens)
    x.value = x.mask.apply_to(x.value, {shape.layout->channel_axis()});
  network.inputs.emplace(name, std::move(x));
}

Mask NetworkReader::add_mask(Translation& network, const std::string& name, Layout layout) const {
  const bool is_image = layout.space == 2 && !layout.channels_last && reads_image_masks_;
  if (layout.space != 1 && !is_image) return {};
  const Shape shape =
      is_image ? Shape{kUnknownDim, 1, kUnknownDim, kUnknownDim} : Shape{kUnknownDim, kUnknownDim};
  const Var mask = network.g.placeholder(name, network.dtype(), shape);
  network.g.info(mask).data =
      Tensor::uninitialized({network.dtype(), is_image ? Shape{0, 1, 0, 0} : Shape{0, 0}});
  return {is_image ? Mask::Form::Image : Mask::Form::Series, mask};
}

void NetworkReader::add_notes(Translation& network) const {
  GraphBuilder& g = network.g;
  g.add_note(
      format("format: Deeplearning4j {}", topology_.is_graph ? "ComputationGraph" : "MultiLayerNetwork"));
  if (!normalizer_.inputs.empty())
    g.add_note(format("normalizer: {}{}", normalizer_.kind, kInputsNormalized));
  if (!normalizer_.labels.empty()) g.add_note(format("normalizer: {}{}", normalizer_.kind, kLabelsReverted));
  for (size_t index = 0; index < shapes_.size(); ++index) {
    if (shapes_[index].is_hint())
      g.add_note(format("the shape of {} is one that the layers accept; choose another with --shape",
                        quote(topology_.inputs[index])));
  }
  for (const std::string& warning : network.warnings) g.add_note(warning);
}

}  // namespace graphrun::dl4j

namespace graphrun {

bool is_dl4j_model(const SharedBytes& bytes) {
  return is_zip(bytes) && ZipReader(bytes).find(dl4j::kConfigurationEntry) != nullptr;
}

Graph read_dl4j_model(const SharedBytes& bytes, const ReadOptions& options) {
  try {
    return dl4j::NetworkReader(ZipReader(bytes), options).read();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::InvalidArgument) throw;
    fail_file("{}", error.what());
  }
}

void expect_normalizer_as_asked(const Graph& graph, const ReadOptions& options) {
  const auto has_note = [&](std::string_view ending) {
    return std::ranges::any_of(graph.notes, [&](const std::string& note) { return note.ends_with(ending); });
  };
  if (!options.normalizes_inputs && has_note(dl4j::kInputsNormalized))
    fail_unsupported("its normalizer is part of the graph; convert the original again with --no-normalizer");
  if (options.reverts_labels && !has_note(dl4j::kLabelsReverted))
    fail_unsupported("labels cannot be reverted: the file has no normalizer that was fitted to them");
}

std::string dl4j_class_reference() {
  return name_list("Layers", dl4j::layer_names()) + name_list("Vertices", dl4j::vertex_names()) +
         name_list("Preprocessors", dl4j::preprocessor_names());
}

}  // namespace graphrun
