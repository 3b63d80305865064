// The command's use of the C API.
#pragma once

#include <graphrun/graphrun.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "runtime/api/handles.h"
#include "tools/command/arguments.h"

namespace graphrun::command {

using ModelHandle = std::shared_ptr<graphrun_model>;

/// Loads the model, and names its device on the first line of standard error.
ModelHandle load_model(const Arguments& arguments);

/// The graph alone, on no device.
Graph read_graph(const Arguments& arguments);

using CompileListener = std::function<void(const Executable& executable)>;

/// The same, on a device that reports each stage that it compiles.
ModelHandle load_watched_model(const Arguments& arguments, CompileListener listener);

/// What to run a model on, and for.
struct Request {
  std::vector<NamedTensor> inputs;
  std::vector<std::string> outputs;
};

/// A context, with one request that it can run any number of times. Errors name the model's file.
class Caller {
 public:
  /// With GRAPHRUN_DEVICE, the inputs are copied to the device now, and the outputs stay there.
  Caller(const graphrun_model& model, std::string path, Request request,
         graphrun_memory memory = GRAPHRUN_HOST);
  Caller(const Caller&) = delete;
  Caller& operator=(const Caller&) = delete;

  /// Replaces an input of a caller in host memory.
  void set_input(const std::string& name, Tensor tensor);

  /// Returns when the device has finished.
  void run();

  /// Runs each step on its own, under the observer's eye.
  void run(StepObserver& observer);

  /// The last run's outputs, if they are in host memory.
  std::vector<NamedTensor> results();

 private:
  void move_inputs_to_device();
  std::shared_ptr<graphrun_buffer> keep_output(size_t index);

  const std::string path_;
  Request request_;
  std::shared_ptr<graphrun_context> context_;
  std::vector<graphrun_tensor> inputs_;
  std::vector<graphrun_output> outputs_;
  std::vector<std::shared_ptr<graphrun_buffer>> device_inputs_;
};

}  // namespace graphrun::command
