#pragma once

#include <cstdint>
#include <vector>

#include "ir/function.h"
#include "runtime/device.h"

namespace graphrun::test {

struct RandomGraph {
  ir::Function function;
  std::vector<Tensor> arguments;
  DeviceOptions options;
};

/// A seed gives the same graph on every platform.
RandomGraph random_graph(uint64_t seed);

}  // namespace graphrun::test
