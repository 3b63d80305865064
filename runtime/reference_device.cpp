#include "runtime/reference_device.h"

#include "ir/interpreter.h"
#include "runtime/host_stream.h"

namespace graphrun {
namespace {

struct InterpretedFunction : Executable {
  ir::Function function;
};

class ReferenceStream : public HostStream {
 public:
  using HostStream::HostStream;

  void launch(const std::shared_ptr<const Executable>& executable,
              std::span<void* const> arguments) override {
    const ir::Function& function = static_cast<const InterpretedFunction&>(*executable).function;
    auto argument = arguments.begin();
    std::vector<Tensor> inputs;
    for (const TensorType& type : function.parameters)
      inputs.push_back(Tensor::view_of(type, *argument++, nullptr));
    for (const Tensor& result : ir::interpret(function, inputs)) {
      copy(*argument++, result.data(), result.byte_size(), Transfer::OnDevice);
    }
  }
};

class ReferenceDevice : public Device {
 public:
  using Device::Device;

  std::string name() const override { return "reference"; }
  std::string description() const override { return "reference: the interpreter, without optimisation"; }
  std::unique_ptr<Stream> create_stream() override {
    return std::make_unique<ReferenceStream>(shared_from_this());
  }

  std::shared_ptr<const Executable> compile(ir::Function function) override {
    ir::verify(function);
    auto executable = std::make_shared<InterpretedFunction>();
    executable->function = std::move(function);
    return executable;
  }
};

}  // namespace

std::shared_ptr<Device> open_reference_device(const DeviceOptions& options) {
  DeviceOptions exact = options;
  exact.exact_shapes = true;
  return std::make_shared<ReferenceDevice>(exact);
}

}  // namespace graphrun
