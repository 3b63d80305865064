// A batch of 1 has a plan of its own. Traffic that comes in batches soon has one too, at a quiet moment or at
// the end of the data, and would wait as long as the first request did. So spare cores make that plan
// meanwhile.
#pragma once

#include <optional>
#include <span>
#include <thread>

#include "runtime/execution/executor.h"

namespace graphrun {

/// Plans for the same request with a batch of 1, on another thread, until it is done or this is destroyed. It
/// does nothing unless the model leaves its batch open and the request has a larger one.
class BatchOfOnePlanning {
 public:
  BatchOfOnePlanning(std::shared_ptr<Engine> engine, std::span<const Input> inputs,
                     std::span<const Output> outputs);
  ~BatchOfOnePlanning();

  void wait();

 private:
  std::optional<Executor> executor_;
  std::jthread thread_;
};

}  // namespace graphrun
