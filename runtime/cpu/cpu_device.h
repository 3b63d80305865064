#pragma once

#include "runtime/device.h"

namespace graphrun {

std::shared_ptr<Device> open_cpu_device(const DeviceOptions& options);

}  // namespace graphrun
