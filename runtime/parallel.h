#pragma once

#include <functional>
#include <vector>

namespace graphrun {

/// Runs slow, independent tasks such as compilations on short-lived threads, starting them in order. Waits
/// for all of them, then throws the first failure.
void run_in_parallel(const std::vector<std::function<void()>>& tasks);

}  // namespace graphrun
