// Runs code that may abort or hang where it cannot harm this process.
#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <vector>

namespace graphrun::cuda {

struct ChildResult {
  std::vector<std::string> messages;  // what it sent, also if it died later
  std::string failure;  // empty if it finished; else how it ended, with the last line it printed
};

using SendMessage = std::function<void(const std::string&)>;

/// Calls `body` in a forked copy of this process, whose printing is kept from the terminal. A child cannot
/// use a CUDA driver that its parent has initialised.
ChildResult run_in_child(const std::function<void(const SendMessage&)>& body, std::chrono::seconds limit);

}  // namespace graphrun::cuda
