#include "tests/support/recording.h"

#include <algorithm>

#include "ir/lowering.h"
#include "runtime/execution/executor.h"

namespace graphrun::test {
namespace {

class RecordingDevice : public Device {
 public:
  RecordingDevice() : Device({.exact_shapes = true}) {}

  std::string name() const override { return "recording"; }
  std::string description() const override { return name(); }
  std::unique_ptr<Stream> create_stream() override { return reference_->create_stream(); }

  std::shared_ptr<const Executable> compile(ir::Function function) override {
    functions.push_back(function);
    return reference_->compile(std::move(function));
  }

  std::vector<ir::Function> functions;

 private:
  std::shared_ptr<Device> reference_ = open_device("reference");
};

}  // namespace

std::vector<ir::Function> stages_of(const Graph& graph, const std::vector<NamedTensor>& inputs) {
  const auto device = std::make_shared<RecordingDevice>();
  Executor(std::make_shared<Engine>(graph, device)).run(inputs);
  return device->functions;
}

ir::Function first_stage_of(const Graph& graph, const std::vector<NamedTensor>& inputs) {
  const auto binding_of = [&](ValueId id) -> ir::Binding {
    const ValueInfo& value = graph.values[id];
    const auto input = std::ranges::find(inputs, value.name, &NamedTensor::name);
    if (input != inputs.end()) return {input->tensor.type()};
    if (value.data) return {value.data->type(), ir::Constant::weight(*value.data)};
    return {{value.dtype, value.shape.value()}};
  };
  return ir::lower_stage(graph, graph.body, ir::Liveness(graph, graph.body), 0, binding_of, {}).function;
}

}  // namespace graphrun::test
