#include "serialization/samediff/trainable_graph.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "serialization/atomic_file.h"
#include "serialization/samediff/flat_graph.h"
#include "serialization/samediff/flat_training.h"
#include "serialization/samediff/translate.h"
#include "serialization/training/updaters.h"

namespace graphrun::samediff {
namespace {

using training::Config;
using training::StepBuilder;

Texts listed_texts(const Config& settings, const char* key) {
  return settings.has(key) ? settings[key].as_texts() : Texts{};
}

Texts loss_names(const SourceGraph& source, const Config& settings) {
  Texts names;
  for (const VariableId id : source.losses) names.push_back(source.variables[id].name);
  if (names.empty()) names = listed_texts(settings, "lossVariables");
  if (names.empty()) fail_unsupported("it has no loss to train; call setLossVariables before saving it");
  return names;
}

Graph translate_with_dropout(SourceGraph source) {
  for (SourceNode& node : source.nodes) node.is_training = true;
  return translate(std::move(source), "FlatGraph");
}

/// The values that these are computed from.
std::set<ValueId> sources_of(const Graph& graph, const std::vector<ValueId>& results) {
  std::set<ValueId> sources(results.begin(), results.end());
  for (const Node& node : prune(graph.body, results).nodes) {
    for (const ValueId id : values_read(node)) sources.insert(id);
  }
  return sources;
}

/// The graph with its loss, and with each float variable that the loss depends on as state.
class LossGraph {
 public:
  LossGraph(const Graph& graph, const Texts& losses, const Config& settings) : g(graph), step(g) {
    std::vector<ValueId> ids;
    for (const std::string& name : losses) {
      const std::optional<Var> term = g.find(name);
      if (!term) fail_file("the loss {} is no variable of the graph", quote(name));
      ids.push_back(term->id);
      const Var total = training::sum_of_all(apply("widen", *term));
      objective = objective ? objective + g.op("cast_like", {total, objective}) : total;
    }
    score = objective;
    for (const ValueId id : sources_of(graph, ids)) {
      const ValueInfo& value = graph.values[id];
      if (value.kind != ValueKind::Variable || !is_float(value.data->dtype())) continue;
      names.push_back(value.name);
      score = with_penalties(step, score, step.state(step.adopt_state({&g, id})),
                             settings.find("regularization"));
    }
    if (names.empty()) fail_unsupported("its loss depends on no variable that could be trained");
    for (const ValueId id : graph.body.parameters)
      step.add_data(data_input(id, graph.values[id].name, settings));
  }

  GraphBuilder g;
  StepBuilder step;
  Texts names;  // of the trained variables, which come first in the state
  Var objective;
  Var score;

 private:
  static training::DataInput data_input(ValueId id, const std::string& name, const Config& settings) {
    constexpr std::pair<const char*, training::Role> kMappings[] = {
        {"dataSetFeatureMapping", training::Role::Features},
        {"dataSetLabelMapping", training::Role::Labels},
        {"dataSetFeatureMaskMapping", training::Role::FeaturesMask},
        {"dataSetLabelMaskMapping", training::Role::LabelsMask}};
    for (const auto& [key, role] : kMappings) {
      const Texts mapped = listed_texts(settings, key);
      if (const auto found = std::ranges::find(mapped, name); found != mapped.end())
        return {id, role, static_cast<size_t>(found - mapped.begin())};
    }
    return {id};
  }
};

/// Empty if the file has none for this variable.
std::vector<Tensor> saved_moments(const TrainingRecord& record, const std::string& variable,
                                  const training::Updater& updater) {
  std::vector<Tensor> moments;
  const auto saved = std::ranges::find(record.variables, variable, &TrainingRecord::Variable::name);
  if (saved == record.variables.end()) return moments;
  for (const std::string_view name : updater.moment_names()) {
    const auto moment = std::ranges::find(saved->moments, name, &NamedTensor::name);
    if (moment == saved->moments.end())
      fail_file("the updater's state for {} lacks {}", quote(variable), quote(name));
    moments.push_back(moment->tensor);
  }
  return moments;
}

}  // namespace

training::TrainableModel read_trainable_graph(const SharedBytes& bytes) {
  const SourceGraph source = parse_flat_graph(bytes, nullptr);
  const TrainingRecord record = read_training_record(bytes);
  if (record.settings.empty())
    fail_unsupported("it has no TrainingConfig; call setTrainingConfig before saving it");
  const Config settings = with_context("its TrainingConfig", [&] { return Config::parse(record.settings); });
  const Texts losses = loss_names(source, settings);
  const training::Updater updater(settings["updater"]);

  LossGraph graph(translate_with_dropout(source), losses, settings);
  StepBuilder& step = graph.step;
  check_writable(bytes, graph.names);
  Vars operands{graph.objective};
  for (size_t i = 0; i < graph.names.size(); ++i) operands.push_back(step.state(i));
  graph.g.set_node_name("backward pass");
  const Vars gradients = graph.g.op_with_outputs("gradient", graph.names.size(), operands);
  for (size_t i = 0; i < graph.names.size(); ++i) {
    graph.g.set_node_name("update of " + graph.names[i]);
    const training::Descent descent = begin_descent(step, i, updater, settings.find("regularization"),
                                                    saved_moments(record, graph.names[i], updater));
    const Var change = descend(step, descent, gradients[i]);
    step.set_next(i, apply("widen", step.state(i)) + (settings.flag("minimize", true) ? -change : change));
  }

  training::TrainableModel model{.state = step.initial_state(), .counts = training::read_counts(settings)};
  model.training = step.finish(graph.score);
  LossGraph at_inference(translate(source, "FlatGraph"), losses, settings);
  model.evaluation = at_inference.step.finish(at_inference.score);
  const auto variables_in = [names = graph.names,
                             moment_names = updater.moment_names()](std::span<const Tensor> state) {
    std::vector<TrainingRecord::Variable> variables;
    size_t next_moment = names.size();
    for (size_t i = 0; i < names.size(); ++i) {
      variables.push_back({names[i], {}, state[i]});
      for (const std::string_view name : moment_names)
        variables.back().moments.push_back({std::string(name), state[next_moment++].cast(state[i].dtype())});
    }
    return variables;
  };
  model.arrays = [variables_in](std::span<const Tensor> state) {
    std::vector<NamedTensor> arrays;
    for (const auto& [name, moments, value] : variables_in(state)) {
      arrays.push_back({name, *value});
      for (const auto& [key, moment] : moments)
        arrays.push_back({format("{}.updaterState.{}", name, key), moment});
    }
    return arrays;
  };
  model.save = [bytes, text = record.settings, variables_in](const std::filesystem::path& path,
                                                             std::span<const Tensor> state,
                                                             training::Counts counts) {
    write_file(path, with_training_record(bytes, {training::with_counts(text, counts), variables_in(state)}));
  };
  return model;
}

}  // namespace graphrun::samediff
