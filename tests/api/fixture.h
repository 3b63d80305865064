// These tests see only the public headers and libgraphrun.so, as a program that embeds graphrun does.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <graphrun/graphrun.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace graphrun::api_test {

using Floats = std::vector<float>;

/// Runs once on each device, and skips where there is none.
class OnDevice : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    options.device = GetParam().c_str();
    Graph graph;
    try {
      const Model model(graph, options);
    } catch (const Error& error) {
      if (GetParam() == "cpu" || error.kind() != GRAPHRUN_DEVICE_UNAVAILABLE) throw;
      const std::string message = error.what();
      GTEST_SKIP() << message.substr(0, message.find('\n'));
    }
  }

  /// y = 2x + 1 for x of f32[?,2], by way of the value "doubled".
  Model affine_model() const {
    Graph g;
    const Var doubled = g.placeholder("x", GRAPHRUN_F32, Shape{GRAPHRUN_UNKNOWN_DIM, 2}) * 2;
    g.name("doubled", doubled);
    g.output("y", doubled + 1);
    return Model(g, options);
  }

  Options options;
};

#define GRAPHRUN_ON_CPU_AND_CUDA(Suite)                               \
  INSTANTIATE_TEST_SUITE_P(, Suite, ::testing::Values("cpu", "cuda"), \
                           [](const auto& info) { return info.param; })

inline Tensor pairs(const Floats& values) { return Tensor::of({std::ssize(values) / 2, 2}, values); }

inline ::testing::AssertionResult fails_with(graphrun_error_kind kind, const std::string& fragment,
                                             const std::function<void()>& body) {
  try {
    body();
  } catch (const Error& error) {
    if (error.kind() == kind && std::string(error.what()).find(fragment) != std::string::npos) {
      return ::testing::AssertionSuccess();
    }
    return ::testing::AssertionFailure() << "failed with kind " << error.kind() << ": " << error.what();
  }
  return ::testing::AssertionFailure() << "did not fail";
}

/// The lines of the debug log that tell of planning or compiling.
inline int compilations_during(const std::function<void()>& body) {
  int count = 0;
  const auto tally = [](void* total, graphrun_log_level, const char* message) {
    const std::string_view line = message;
    *static_cast<int*>(total) += line.starts_with("simplify") || line.starts_with("a new kernel") ? 1 : 0;
  };
  graphrun_set_log_callback(tally, &count, GRAPHRUN_LOG_DEBUG);
  body();
  graphrun_set_log_callback(nullptr, nullptr, GRAPHRUN_LOG_WARNING);
  return count;
}

}  // namespace graphrun::api_test
