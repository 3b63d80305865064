#pragma once

#include <memory>

#include "runtime/device.h"

namespace graphrun {

/// A device that compiles nothing: every number that it gives is `filling`, unless it follows from sizes
/// alone, and every bool false, which ends any loop. A run on it tells the types of the outputs, even of a
/// model that would fail or never end on made-up inputs. Unless shapes are exact, it plans as the CPU does,
/// and so also tells which ops fix a size. It takes at most 1 GiB.
std::shared_ptr<Device> open_dry_device(DeviceOptions options, int filling);

}  // namespace graphrun
