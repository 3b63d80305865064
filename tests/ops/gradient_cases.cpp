// The graph op, and backward passes on each device. tests/random_graphs checks the rules themselves.
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "tests/ops/op_case.h"

namespace graphrun::test {
namespace {

/// The gradients of `function` with respect to all of its inputs.
OpCase gradient_case(const std::string& name, std::vector<Tensor> inputs,
                     const std::function<Var(GraphBuilder&, const Vars&)>& function,
                     std::vector<Tensor> expected = {}) {
  const auto build = [=](GraphBuilder& g, Vars operands) {
    operands.insert(operands.begin(), function(g, operands));
    return g.op_with_outputs("gradient", operands.size() - 1, operands);
  };
  return {"gradient_" + name, std::move(inputs), build, std::move(expected)};
}

/// Of an op, through a tanh so that each element's gradient differs.
OpCase gradient_of_op(const std::string& name, const char* op, const std::vector<Shape>& shapes,
                      const Attributes& attributes = {}) {
  std::vector<Tensor> inputs;
  for (const Shape& shape : shapes) inputs.push_back(noise(shape, DType::F32, inputs.size() + 1));
  return gradient_case(name, inputs,
                       [=](GraphBuilder& g, const Vars& x) { return tanh(g.op(op, x, attributes) * 0.25); });
}

Vars gradients_of_equal_weights(GraphBuilder& g, const Vars& x) {
  const Var a = g.variable("a", f32({2}, {1, 1}));
  const Var b = g.variable("b", f32({2}, {1, 1}));
  return g.op_with_outputs("gradient", 2, {a * x[0] + b * 3, a, b});
}

Vars gradient_of_an_inner_value(GraphBuilder& g, const Vars& x) {
  const Var inner = reshape(x[0], {2, 1});
  return {g.op("gradient", {reshape(inner, {2}) * x[0], inner})};
}

/// The running products of a series, gathered in a list.
Var running_products_by_a_loop(GraphBuilder& g, const Vars& x) {
  const Vars last = g.while_loop(
      {g.constant(Tensor::scalar(DType::I64, 0)), g.scalar_like(x[0], 1), g.op("list_create", {})},
      [&](const Vars& state) { return g.op("less", {state[0], apply("size_of", x[0])}); },
      [&](const Vars& state) {
        const Var product = state[1] * g.op("gather", {x[0], state[0]});
        return Vars{state[0] + 1, product, g.op("list_append", {state[2], product})};
      });
  return apply("list_stack", last[2]);
}

Vars second_derivative(GraphBuilder& g, const Vars& x) {
  return {g.op("gradient", {g.op("gradient", {x[0] * x[0] * x[0], x[0]}), x[0]})};
}

}  // namespace

OpCases gradient_cases() {
  const auto of = [](const char* op) {
    return [=](GraphBuilder&, const Vars& x) { return apply(op, x[0]); };
  };
  const Tensor extremes = f32({3}, {-200, 0, 200});
  const Integers twos{2, 2};
  return {
      gradient_case("relu", {extremes}, of("relu"), {f32({3}, {0, 0, 1})}),
      gradient_case("sigmoid", {extremes}, of("sigmoid"), {f32({3}, {0, 0.25, 0})}),
      gradient_case("softplus", {extremes}, of("softplus"), {f32({3}, {0, 0.5, 1})}),
      gradient_case("elu", {extremes}, of("elu"), {f32({3}, {0, 1, 1})}),
      gradient_case("log_softmax_of_ties", {f32({2}, {3, 3})},
                    [](GraphBuilder& g, const Vars& x) {
                      return apply("log_softmax", x[0]) * g.constant(f32({2}, {1, 0}));
                    },
                    {f32({2}, {0.5, -0.5})}),
      gradient_case("max_of_ties", {f32({4}, {1, 5, 5, 2})}, of("reduce_max"), {f32({4}, {0, 1, 0, 0})}),
      gradient_case("product_with_a_zero", {f32({3}, {2, 0, 5})}, of("reduce_product"),
                    {f32({3}, {0, 10, 0})}),
      gradient_case("stopped", {f32({2}, {2, 3}), f32({1}, {7})},
                    [](GraphBuilder&, const Vars& x) { return x[0] * apply("stop_gradient", x[0] + x[1]); },
                    {f32({2}, {9, 10}), f32({1}, {0})}),
      gradient_case(
          "gather", {f32({3}, {1, 2, 3})},
          [](GraphBuilder& g, const Vars& x) { return g.op("gather", {x[0], g.integers({2, 0, 2})}); },
          {f32({3}, {1, 0, 2})}),
      {"gradient_equal_weights",
       {f32({2}, {4, 5})},
       gradients_of_equal_weights,
       {f32({2}, {4, 5}), f32({2}, {3, 3})}},
      {"gradient_inner_value", {f32({2}, {4, 5})}, gradient_of_an_inner_value, {f32({2, 1}, {4, 5})}},
      {"gradient_twice", {f32({2}, {1, -2})}, second_derivative, {f32({2}, {6, -12})}},
      gradient_case("counted_loop", {f32({3}, {2, 3, 5})}, running_products_by_a_loop,
                    {f32({3}, {19, 12, 6})}),
      gradient_of_op("deep_conv", "conv", {{10, 3, 18, 18}, {9, 3, 3, 3}}, {{"padding", "same_upper"}}),
      gradient_of_op("deep_matmul", "matmul", {{2304, 5}, {5, 6}}),
      gradient_of_op("conv", "conv", {{2, 3, 7, 6}, {4, 3, 3, 3}, {4}},
                     {{"strides", twos}, {"padding", "same_upper"}}),
      gradient_of_op("grouped_conv", "conv", {{2, 4, 9}, {6, 2, 3}},
                     {{"groups", 2}, {"dilations", Integers{2}}}),
      gradient_of_op("depthwise_conv", "depthwise_conv", {{2, 3, 5, 5}, {3, 3, 3, 2}}),
      gradient_of_op("max_pool", "max_pool", {{2, 3, 7, 7}}, {{"window", Integers{3, 3}}, {"strides", twos}}),
      gradient_of_op("layer_norm", "layer_norm", {{5, 12}, {12}, {12}}),
      gradient_of_op("lstm", "lstm", {{6, 2, 3}, {3, 16}, {4, 16}, {16}}),
      gradient_of_op("long_gru", "gru", {{35, 2, 3}, {3, 12}, {4, 12}, {12}}, {{"direction", "backward"}}),
      gradient_of_op("attention", "attention", {{1, 2, 5, 8}, {1, 2, 5, 8}, {1, 2, 5, 8}}, {{"after", 0}}),
  };
}

}  // namespace graphrun::test
