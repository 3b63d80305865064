#pragma once

#include "runtime/device.h"

namespace graphrun {

/// Fails with DeviceUnavailable, giving the cause and the remedy.
std::shared_ptr<Device> open_cuda_device(int ordinal, const DeviceOptions& options);

}  // namespace graphrun
