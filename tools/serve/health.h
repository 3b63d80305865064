#pragma once

#include <atomic>

namespace graphrun::serve {

/// What holds for the whole process. Neither is ever undone.
struct Health {
  std::atomic<bool> is_stopping = false;
  std::atomic<bool> device_is_lost = false;
};

}  // namespace graphrun::serve
