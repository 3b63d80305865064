// What the C API's handles are made of. Not installed: the command looks inside them to show and time stages.
#pragma once

#include <graphrun/graphrun.h>

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "runtime/execution/executor.h"
#include "serialization/read_options.h"

struct graphrun_model {
  graphrun_model(graphrun::Graph graph, std::shared_ptr<graphrun::Device> device);

  const std::shared_ptr<graphrun::Engine> engine;
  const std::string device_name;
  const std::string device_description;
  std::vector<graphrun_input_info> inputs;                     // these point into the engine's graph
  std::map<std::string, graphrun::Texts, std::less<>> labels;  // by default output
};

struct graphrun_context {
  explicit graphrun_context(const graphrun_model& model) : executor(model.engine) {}

  graphrun::Executor executor;
  bool has_run = false;

  // The last request. One like it is translated without a search or an allocation.
  std::vector<graphrun::Input> inputs;
  std::vector<graphrun::Output> outputs;

  // The results of the run before, held during a run that takes one of them as an input.
  std::vector<std::shared_ptr<std::byte>> fed_back;
};

namespace graphrun::api {

/// The device that `options`, which may be null, ask for.
std::shared_ptr<Device> open_device_for(const graphrun_options* options);
ReadOptions read_options_for(const graphrun_options* options);

/// It points into `input`.
graphrun_input_info describe_input(const ValueInfo& input);

}  // namespace graphrun::api
