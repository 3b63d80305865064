#include "tests/support/devices.h"

#include "graph/error.h"
#include "runtime/execution/executor.h"

namespace graphrun::test {

std::string unavailable_reason(const std::string& device) {
  try {
    open_device(device);
    return "";
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::DeviceUnavailable) throw;
    const std::string message = error.what();
    return message.substr(0, message.find('\n'));
  }
}

std::vector<NamedTensor> run_graph(const Graph& graph, const std::string& device,
                                   const std::vector<NamedTensor>& inputs,
                                   const std::vector<std::string>& outputs, const DeviceOptions& options) {
  return Executor(std::make_shared<Engine>(graph, open_device(device, options))).run(inputs, outputs);
}

}  // namespace graphrun::test
