#include "serialization/training/step_builder.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "graph/error.h"

namespace graphrun::training {
namespace {

/// Inputs need names, and these are kept apart from the model's own.
std::string internal_name(std::string_view what, size_t number = 0) {
  return format("(training {} {})", what, number);
}

}  // namespace

StepBuilder::StepBuilder(GraphBuilder& builder) : g(builder) {
  step_.coefficients = g.placeholder(internal_name("coefficients"), DType::F64).id;
  step_.random_key = g.placeholder(internal_name("key"), DType::U64).id;
}

size_t StepBuilder::add_state(Tensor initial) {
  return adopt_state(g.variable(internal_name("state", initial_.size()), std::move(initial)));
}

size_t StepBuilder::adopt_state(Var variable) {
  initial_.push_back(g.info(variable).data.value());
  step_.state.push_back({variable.id, variable.id});
  return initial_.size() - 1;
}

void StepBuilder::set_next(size_t position, Var value) {
  step_.state[position].output = cast(value, initial_[position].dtype()).id;
}

Var StepBuilder::add_memory(DType dtype, int64_t width) {
  const Var memory =
      g.placeholder(internal_name("memory", step_.memory.size()), dtype, Shape{kUnknownDim, width});
  step_.memory.push_back({memory.id, memory.id});
  return memory;
}

void StepBuilder::set_next_memory(Var memory, Var value) {
  std::ranges::find(step_.memory, memory.id, &Carried::input)->output = value.id;
}

Var StepBuilder::scheduled(const Config& settings, std::string_view what, Schedule schedule, Var like) {
  auto known = std::ranges::find_if(coefficients_, [&](const Coefficient& each) {
    return each.what == what && each.settings->items() == settings.items();
  });
  if (known == coefficients_.end()) {
    const Var position = g.constant(Tensor::scalar(DType::I64, coefficients_.size()));
    known = coefficients_.insert(
        known, {&settings, std::string(what), g.op("gather", {{&g, step_.coefficients}, position})});
    step_.schedules.push_back(std::move(schedule));
  }
  return g.op("cast_like", {known->value, like});
}

Var StepBuilder::draw(const char* distribution, Var shape, Var like) {
  return g.op(distribution, {shape, like, {&g, step_.random_key}}, {{"seed", ++draws_}});
}

Step StepBuilder::finish(Var loss) {
  const Var total = cast(sum_of_all(loss), DType::F64);
  g.output(internal_name("loss"), total);
  step_.loss = total.id;
  Graph& graph = step_.graph = g.finish();
  for (const Carried& carried : step_.state) {
    ValueInfo& value = graph.values[carried.input];
    value = {value.name, ValueKind::Placeholder, value.data->dtype(), value.data->shape()};
    graph.body.parameters.push_back(carried.input);
  }
  // The model's own random ops follow the step's key too, so that training goes on from a file as it would
  // have.
  for (Node& node : graph.body.nodes) {
    if (node.op != "random_uniform" && node.op != "random_normal") continue;
    node.inputs.resize(2, kNoValue);
    node.inputs.push_back(step_.random_key);
    ++draws_;
  }
  if (draws_ == 0) step_.random_key = kNoValue;
  return std::move(step_);
}

Var sum_of_all(Var x) { return apply("reduce_sum", x); }

std::string with_counts(std::string_view json, Counts counts) {
  auto settings = nlohmann::ordered_json::parse(json);
  settings["iterationCount"] = counts.iteration;
  settings["epochCount"] = counts.epoch;
  return settings.dump(2);
}

Counts read_counts(const Config& settings) {
  const Counts counts{settings.integer("iterationCount", 0), settings.integer("epochCount", 0)};
  if (counts.iteration < 0 || counts.epoch < 0) fail_file("its count of iterations or epochs is negative");
  return counts;
}

}  // namespace graphrun::training
