// Runs the fields of a small ONNX graph on each device.
#pragma once

#include <vector>

#include "graph/compare.h"
#include "serialization/model_io.h"
#include "tests/onnx/messages.h"
#include "tests/ops/op_case.h"
#include "tests/support/devices.h"
#include "tests/support/errors.h"

namespace graphrun::test::onnx {

class OnnxTest : public DeviceTest {
 protected:
  using Inputs = std::vector<NamedTensor>;

  static Graph read(const Fields& graph, int64_t opset = 21) {
    return parse_model(SharedBytes::copy_of(model(graph, opset)));
  }

  static Inputs results(const Fields& graph, const Inputs& inputs, int64_t opset = 21) {
    return run_graph(read(graph, opset), GetParam(), inputs);
  }

  static ::testing::AssertionResult gives(const Fields& graph, const Inputs& inputs,
                                          const std::vector<Tensor>& expected, int64_t opset = 21) {
    const Inputs actual = results(graph, inputs, opset);
    if (actual.size() != expected.size()) return ::testing::AssertionFailure() << actual.size() << " outputs";
    for (size_t i = 0; i < expected.size(); ++i) {
      if (const auto difference =
              find_difference(actual[i].tensor, expected[i], {.relative = 2e-6, .absolute = 1e-6}))
        return ::testing::AssertionFailure() << actual[i].name << ": " << *difference;
    }
    return ::testing::AssertionSuccess();
  }
};

}  // namespace graphrun::test::onnx
