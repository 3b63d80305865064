#pragma once

#include <map>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/execution/executor.h"
#include "serialization/training/trainable.h"

namespace graphrun::training {

/// One array of a batch, in memory that is only read, and only during the call.
struct BatchArray {
  std::string_view name;
  TensorType type;
  const void* data = nullptr;
  Memory memory = Memory::Host;
};

struct DeviceArray {
  TensorType type;
  std::shared_ptr<std::byte> data;
};

using DeviceArrays = std::vector<DeviceArray>;

/// What one step hands to the next.
struct Generation {
  DeviceArrays state;
  DeviceArrays memory;
  Counts counts;
};

/// Runs a Step. On a GPU, all that it reads and writes keeps its address, so that it replays as one CUDA
/// graph.
class StepRunner {
 public:
  StepRunner(Step step, std::shared_ptr<Device> device);

  const Graph& graph() const { return engine_->graph(); }
  std::span<const DataInput> data() const { return step_.data; }
  Stream& stream() { return executor_.stream(); }

  /// Fails with the names that there are.
  const DataInput& find_data(std::string_view name) const;

  /// The recurrent state at the start of a series.
  DeviceArrays zero_memory(int64_t rows);

  DeviceArray upload(const Tensor& tensor);

  /// Gives the loss. Unless `next` is null, its state must be allocated, and is overwritten.
  double run(std::span<const BatchArray> batch, const Generation& current, Generation* next);

 private:
  void add_input(ValueId value, const TensorType& type, const void* data, Memory memory);
  void add_outputs(std::span<const Carried> carried, const DeviceArrays& arrays);

  Step step_;  // without its graph
  std::shared_ptr<Engine> engine_;
  Executor executor_;
  std::map<ValueId, DeviceArray> staged_;  // each as large as the largest input so far
  std::vector<Input> inputs_;
  std::vector<Output> outputs_;
};

}  // namespace graphrun::training
