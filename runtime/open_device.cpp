#include "graph/error.h"
#include "runtime/cpu/cpu_device.h"
#include "runtime/device.h"
#include "runtime/reference_device.h"

namespace graphrun {

std::shared_ptr<Device> open_device(std::string_view name, const DeviceOptions& options) {
  if (name == "cpu" || name == "auto") return open_cpu_device(options);
  if (name == "reference") return open_reference_device(options);
  fail(ErrorKind::DeviceUnavailable, "there is no device {}", quote(name));
}

}  // namespace graphrun
