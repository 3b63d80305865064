#pragma once

#include <mutex>
#include <unordered_map>
#include <vector>

#include "ir/constant.h"
#include "runtime/cuda/handles.h"
#include "runtime/device.h"

namespace graphrun::cuda {

/// A model's constants on the GPU: one copy of each, for as long as some plan holds it. Thread-safe.
class Weights {
 public:
  /// The address of each constant. Those that are new share one allocation, since the driver rounds each
  /// allocation up by as much as 2 MB.
  std::vector<std::shared_ptr<std::byte>> upload(const std::vector<ir::Constant>& constants, const Gpu& gpu,
                                                 Device& device);

 private:
  std::mutex mutex_;
  std::unordered_map<Hash, std::weak_ptr<std::byte>> resident_;
};

}  // namespace graphrun::cuda
