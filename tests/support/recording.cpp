#include "tests/support/recording.h"

#include <algorithm>

#include "ir/lowering.h"
#include "ir/symbolic/scope.h"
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

ir::Function lowered(const Graph& graph, const std::vector<NamedTensor>& inputs,
                     const std::function<ir::Binding(const TensorType&)>& bind_input) {
  const auto binding_of = [&](ValueId id) -> ir::Binding {
    const ValueInfo& value = graph.values[id];
    const auto input = std::ranges::find(inputs, value.name, &NamedTensor::name);
    if (input != inputs.end()) return bind_input(input->tensor.type());
    if (value.data) return {value.data->type(), ir::Constant::weight(*value.data)};
    return {{value.dtype, value.shape.value()}};
  };
  return ir::lower_stage(graph, graph.body, ir::Liveness(graph, graph.body), 0, binding_of, {}).function;
}

}  // namespace

std::vector<ir::Function> stages_of(const Graph& graph, const std::vector<NamedTensor>& inputs) {
  const auto device = std::make_shared<RecordingDevice>();
  Executor(std::make_shared<Engine>(graph, device)).run(inputs);
  return device->functions;
}

ir::Function first_stage_of(const Graph& graph, const std::vector<NamedTensor>& inputs) {
  return lowered(graph, inputs, [](const TensorType& type) { return ir::Binding{type}; });
}

ir::Function first_stage_of_any_size(const Graph& graph, const NamedTensor& image) {
  std::vector<ir::SizeScope::Symbol> symbols;
  for (int64_t axis = 0; axis + 1 < image.tensor.rank(); ++axis) {
    const SizeOrigin origin = axis == 0 ? SizeOrigin::of_batch(1) : SizeOrigin::of_length(1);
    symbols.push_back({image.tensor.shape()[axis], origin.typical});
  }
  const auto scope = std::make_shared<ir::SizeScope>(symbols);
  return lowered(graph, {image}, [&](const TensorType& type) {
    ir::Binding binding{type};
    for (int axis = 0; axis < std::ssize(symbols); ++axis)
      binding.run_time_shape.push_back(scope->symbol(axis));
    binding.run_time_shape.push_back(type.shape.back());
    return binding;
  });
}

}  // namespace graphrun::test
