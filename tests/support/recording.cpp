#include "tests/support/recording.h"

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

}  // namespace graphrun::test
