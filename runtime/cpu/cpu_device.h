#pragma once

#include "codegen/cpu/isa.h"
#include "runtime/device.h"

namespace graphrun {

std::shared_ptr<Device> open_cpu_device(const DeviceOptions& options);

/// Schedules for `machine` instead of the one that is found. Its ISA must be one that this processor has.
std::shared_ptr<Device> open_cpu_device(const DeviceOptions& options, const codegen::cpu::Machine& machine);

}  // namespace graphrun
