// Gradients against finite differences, with every float made f64, over the op cases and random graphs.
#include "ir/gradient/gradient.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "graph/error.h"
#include "graph/random.h"
#include "ir/interpreter.h"
#include "ir/math.h"
#include "ir/movement.h"
#include "ir/text.h"
#include "tests/ops/op_case.h"
#include "tests/random_graphs/random_graph.h"
#include "tests/support/recording.h"

namespace graphrun::test {
namespace {

DType as_f64(DType dtype) { return is_float(dtype) ? DType::F64 : dtype; }

bool is_checkable(const ir::Function& function) {
  constexpr int64_t kMostElements = 40'000;
  int64_t elements = 0;
  for (const ir::Instruction& instruction : function.instructions) {
    elements += instruction.type.size();
    const std::string name = name_of(instruction);
    // The first two are no functions of numbers, the next has no form in f64, and only passes and tests make
    // the others.
    for (const char* excluded : {"bitcast", "mark", "packed_matmul", "attention", "scan.max", "scan.min"}) {
      if (name == excluded) return false;
    }
  }
  return elements <= kMostElements;
}

/// Gives a randomly weighted sum of the results, and then its gradient for each float parameter.
ir::Function differentiated(const ir::Function& function) {
  ir::Builder builder;
  ir::Values parameters;
  ir::Values targets;
  for (const TensorType& type : function.parameters) {
    parameters.push_back(builder.parameter({as_f64(type.dtype), type.shape}));
    if (is_float(type.dtype))
      targets.push_back(parameters.back() = watch(parameters.back(), std::ssize(targets)));
  }
  ir::Values values;
  for (ir::Instruction instruction : function.instructions) {
    ir::Values operands;
    for (const ir::Id operand : instruction.operands) operands.push_back(values[operand]);
    instruction.type.dtype = as_f64(instruction.type.dtype);
    values.push_back(
        instruction.primitive == ir::Primitive::Parameter ? parameters[instruction.settings.index]
        : instruction.constant ? builder.constant(instruction.constant->value().cast(instruction.type.dtype))
                               : builder.add(instruction, operands));
  }
  ir::Value loss = builder.scalar(DType::F64, 0);
  for (const ir::Id result : function.results) {
    const ir::Value y = flatten(values[result]);
    if (is_float(y.dtype()))
      loss = loss + reshape(sum(y * builder.constant(random_tensor(y.type(), result)), {0}), {});
  }
  ir::TracedLoops no_loops;
  ir::Values results = gradients(loss, targets, no_loops);
  results.insert(results.begin(), loss);
  return builder.finish(results);
}

/// A NaN that the function computes and then discards may still reach its gradient, as 0 times NaN. So may an
/// infinity, unless it is a mask's or a padding's -∞ that meets no weights.
bool stays_finite(ir::Function function, std::span<const Tensor> arguments) {
  function.results.resize(function.size());
  std::iota(function.results.begin(), function.results.end(), 0);
  const std::vector<Tensor> values = interpret(function, arguments);
  const auto stays_above = [](const Tensor& value, double least) {
    return !is_float(value.dtype()) ||
           std::ranges::all_of(value.to_reals(), [&](double x) { return x >= least && x < HUGE_VAL; });
  };
  for (ir::Id id = 0; id < function.size(); ++id) {
    const bool is_product =
        function[id].primitive == ir::Primitive::MatMul || function[id].primitive == ir::Primitive::Conv;
    if (!stays_above(values[id], is_product ? std::numeric_limits<double>::lowest() : -HUGE_VAL))
      return false;
  }
  return true;
}

Tensor moved(const Tensor& x, const Tensor& direction, double distance) {
  std::vector<double> numbers = x.to_reals();
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] += distance * direction.values<double>()[i];
  return Tensor::of(x.shape(), numbers);
}

class FiniteDifferences : public ::testing::Test {
 protected:
  /// Compares the slope along a random direction of each parameter, wherever the differences on both sides
  /// agree.
  void check(const std::string& name, const ir::Function& original, std::vector<Tensor> arguments) {
    constexpr double kStep = 1e-6;
    constexpr double kJitter = 1e-3;  // off the ties and kinks that cases like to sit on
    if (!is_checkable(original)) return;
    const ir::Function function = differentiated(original);
    ir::Function forward = function;
    forward.results.resize(1);
    forward = remove_dead_code(forward);
    for (Tensor& x : arguments) {
      if (is_float(x.dtype())) x = moved(x, random_tensor({DType::F64, x.shape()}, ++seed_), kJitter);
    }
    if (!stays_finite(forward, arguments)) return;
    const std::vector<Tensor> results = interpret(function, arguments);
    const auto loss = results[0].at(0).as<double>();
    for (size_t i = 0, target = 1; i < arguments.size(); ++i) {
      if (!is_float(arguments[i].dtype())) continue;
      const Tensor direction = random_tensor(arguments[i].type(), ++seed_);
      const auto slope_towards = [&](double distance) {
        std::vector<Tensor> nearby = arguments;
        nearby[i] = moved(arguments[i], direction, distance);
        return (interpret(forward, nearby)[0].at(0).as<double>() - loss) / distance;
      };
      const double ahead = slope_towards(kStep);
      const double behind = slope_towards(-kStep);
      const std::vector<double> gradient = results[target++].to_reals();
      double slope = 0;
      for (size_t k = 0; k < gradient.size(); ++k) slope += gradient[k] * direction.values<double>()[k];
      const double tolerance = 1e-5 * (1 + std::abs(ahead));
      const bool resolves_steps = std::abs(loss) < 1e3;
      if (!resolves_steps || !(std::abs(ahead - behind) < tolerance) || !std::isfinite(ahead)) continue;
      EXPECT_NEAR(slope, (ahead + behind) / 2, tolerance) << name << ", parameter " << i << "\n"
                                                          << to_text(original);
      if (slope == 0) continue;
      ++slopes_;
      for (const ir::Instruction& instruction : original.instructions)
        primitives_.insert(name_of(instruction));
    }
  }

  int slopes_ = 0;  // that were compared, and are not 0
  std::set<std::string> primitives_;

 private:
  uint64_t seed_ = 0;
};

TEST_F(FiniteDifferences, AgreeOverTheOpCases) {
  for (const OpCase& op : all_op_cases()) {
    if (std::ranges::any_of(op.inputs, [](const Tensor& x) { return x.size() > 10'000; })) continue;
    const std::vector<ir::Function> stages = stages_of(op.graph(), op.named_inputs());
    std::vector<TensorType> types;
    for (const Tensor& input : op.inputs) types.push_back(input.type());
    if (stages.size() == 1 && stages[0].parameters == types) check(op.name, stages[0], op.inputs);
  }
  EXPECT_GE(slopes_, 150);
  EXPECT_TRUE(primitives_.contains("fourier"));
}

TEST_F(FiniteDifferences, AgreeOverRandomGraphs) {
  for (uint64_t seed = 0; seed < 2000; ++seed) {
    const RandomGraph graph = random_graph(seed);
    check(format("seed {}", seed), graph.function, graph.arguments);
  }
  EXPECT_GE(slopes_, 1000);
  for (const char* name : {"conv", "window", "pad", "gather", "scatter.replace", "scatter.sum", "scatter.max",
                           "scan.sum", "scan.product", "reduce.product", "reduce.min", "pow", "atan2", "rem"})
    EXPECT_TRUE(primitives_.contains(name)) << name;
}

}  // namespace
}  // namespace graphrun::test
