// Running graphs in tests, on each device.
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "graph/graph.h"
#include "runtime/device.h"

namespace graphrun::test {

inline const std::vector<std::string> kDeviceNames = {"reference", "cpu", "cuda"};

/// Why the device cannot be used; empty if it can.
std::string unavailable_reason(const std::string& device);

/// Skips the current test if the device cannot be used.
#define GRAPHRUN_REQUIRE_DEVICE(device)                                                         \
  if (const std::string reason = ::graphrun::test::unavailable_reason(device); !reason.empty()) \
  GTEST_SKIP() << reason

std::vector<NamedTensor> run_graph(const Graph& graph, const std::string& device,
                                   const std::vector<NamedTensor>& inputs,
                                   const std::vector<std::string>& outputs = {},
                                   const DeviceOptions& options = {});

/// The fixture of tests that run once on each device. Derive from it, then use GRAPHRUN_ON_EACH_DEVICE.
class DeviceTest : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { GRAPHRUN_REQUIRE_DEVICE(GetParam()); }
};

#define GRAPHRUN_ON_EACH_DEVICE(Suite)                                                   \
  INSTANTIATE_TEST_SUITE_P(, Suite, ::testing::ValuesIn(::graphrun::test::kDeviceNames), \
                           [](const auto& info) { return info.param; })

}  // namespace graphrun::test
