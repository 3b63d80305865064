#pragma once

#include "runtime/device.h"

namespace graphrun {

/// Runs each stage on the interpreter, just as it was lowered: the oracle for whole models.
std::shared_ptr<Device> open_reference_device(const DeviceOptions& options);

}  // namespace graphrun
