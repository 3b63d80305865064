// Gradients through loops that are too long to unroll, against finite differences in f64.
#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "graph/builder.h"
#include "graph/format.h"
#include "graph/random.h"
#include "ir/lowering.h"
#include "runtime/execution/executor.h"
#include "tests/support/devices.h"
#include "tests/support/dice.h"
#include "tests/support/errors.h"

namespace graphrun::test {
namespace {

constexpr int64_t kTurns = ir::kMostUnrolledTurns + 2;

class LoopGradients : public ::testing::Test {
 protected:
  Tensor draw(const Shape& shape) { return random_tensor({DType::F64, shape}, ++seed_, -0.6, 0.6); }
  Var integer(int64_t value) { return g.constant(Tensor::scalar(DType::I64, value)); }

  Var input(const Shape& shape) {
    inputs_.push_back({format("x{}", inputs_.size()), draw(shape)});
    return targets_.emplace_back(g.placeholder(inputs_.back().name, DType::F64, shape));
  }

  /// The last state and then the stacked outputs.
  Vars repeat(const Vars& series, const Vars& state, size_t outputs,
              const std::function<Vars(const Vars&)>& body) {
    return g.for_loop({integer(kTurns), series, state, Vars(outputs, g.constant(draw({0})))}, body);
  }

  /// Compares the slope of a function of the results along a random direction of each input.
  void check(const Vars& results) {
    constexpr double kStep = 1e-6;
    Var loss = g.constant(Tensor::scalar(DType::F64, 0));
    for (const Var y : results) loss = loss + apply("reduce_mean", apply("sin", y + 0.3));
    g.output("loss", loss);
    Vars operands{loss};
    operands.insert(operands.end(), targets_.begin(), targets_.end());
    for (size_t i = 0; const Var gradient : g.op_with_outputs("gradient", targets_.size(), operands))
      g.output(format("gradient{}", i++), gradient);

    Executor executor(std::make_shared<Engine>(g.finish(), open_device("reference")));
    const std::vector<NamedTensor> outputs = executor.run(inputs_);
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const Shape& shape = inputs_[i].tensor.shape();
      const Reals direction = draw(shape).to_reals();
      const auto loss_at = [&](double distance) {
        Reals moved = inputs_[i].tensor.to_reals();
        for (size_t k = 0; k < moved.size(); ++k) moved[k] += distance * direction[k];
        std::vector<NamedTensor> nearby = inputs_;
        nearby[i].tensor = Tensor::of(shape, moved);
        return executor.run(nearby, {"loss"})[0].tensor.at(0).as<double>();
      };
      double slope = 0;
      for (size_t k = 0; const double each : outputs[1 + i].tensor.to_reals()) slope += each * direction[k++];
      EXPECT_NEAR(slope, (loss_at(kStep) - loss_at(-kStep)) / (2 * kStep), 1e-7 * (1 + std::abs(slope)))
          << "input " << i;
      slopes_ += slope != 0 ? 1 : 0;
    }
    inputs_.clear();
    targets_.clear();
  }

  GraphBuilder g;
  int slopes_ = 0;  // that were compared, and are not 0

 private:
  uint64_t seed_ = 0;
  std::vector<NamedTensor> inputs_;
  Vars targets_;
};

TEST_F(LoopGradients, OfAnLstmWithAllItsInputs) {
  const Var lengths = g.integers({kTurns, 20});
  check(g.op_with_outputs("lstm", 3,
                          {input({kTurns, 2, 3}), input({2, 3, 8}), input({2, 2, 8}), input({2, 8}), lengths,
                           input({kTurns, 2}) + 1, input({2, 2, 2}), input({2, 2, 2}), input({2, 6})},
                          {{"direction", "both"}}));
  EXPECT_EQ(slopes_, 8);
}

TEST_F(LoopGradients, OfBothDirectionsAtOnce) {
  check(g.op_with_outputs("gru", 2,
                          {input({kTurns, 16, 3}), input({2, 3, 6}), input({2, 2, 6}), input({2, 6})},
                          {{"direction", "both"}, {"reset_after", true}}));
  EXPECT_EQ(slopes_, 4);
}

TEST_F(LoopGradients, OfGrusAndRnnsThatShareWeights) {
  const Var weights = input({2, 6});
  Var y = input({kTurns, 2, 2});
  for (const bool reset_after : {false, true})
    y = g.op("gru", {y, weights, weights}, {{"reset_after", reset_after}}) + y;
  const Var square = input({2, 2});
  check(
      {g.op_with_outputs("rnn", 2, {y, square, apply("transpose", square)}, {{"direction", "backward"}})[1]});
  EXPECT_EQ(slopes_, 3);
}

TEST_F(LoopGradients, OfALoopThatGathersByItsCounter) {
  const Var table = input({3, kTurns});
  check({repeat({}, {integer(0), input({3})}, 1, [&](const Vars& x) {
    const Var next = tanh(x[1] + g.op("gather", {table, x[0]}, {{"axis", 1}}));
    return Vars{x[0] + 1, next, next * g.op("gather", {table, x[0] / 2}, {{"axis", 1}})};
  })[2]});
  EXPECT_EQ(slopes_, 2);
}

TEST_F(LoopGradients, OfProductsInABatch) {
  const Var weights = input({2, 3, 3});
  check(repeat({input({kTurns, 2, 4, 3})}, {input({2, 4, 3})}, 0,
               [&](const Vars& x) { return Vars{tanh(matmul(x[1], weights) + x[0])}; }));
  EXPECT_EQ(slopes_, 3);
}

TEST_F(LoopGradients, OfALoopWithinAnother) {
  const Var weights = input({1, 1});
  const Var series = input({kTurns, 1, 1});
  const GraphBuilder::ForLoop outer{.count = integer(3), .state = {series}};
  check(g.for_loop(outer, [&](const Vars& x) { return Vars{g.op("rnn", {x[0], weights + 1, weights})}; }));
  const Var scale = input({2});
  check(repeat({input({kTurns, 2})}, {input({2})}, 0, [&](const Vars& x) {
    return repeat({}, {x[1]}, 0, [&](const Vars& y) { return Vars{y[0] * 0.9 + tanh(x[0] * scale) / 10}; });
  }));
  EXPECT_EQ(slopes_, 5);
}

TEST_F(LoopGradients, OfALoopWhoseStateGrows) {
  check(repeat({input({kTurns, 1})}, {input({1})}, 0,
               [&](const Vars& x) { return Vars{tanh(g.op("concat", {x[0], x[1]}, {{"axis", 0}}))}; }));
  EXPECT_EQ(slopes_, 2);
}

TEST_F(LoopGradients, OfAGradient) {
  const Var x = input({kTurns, 2, 2});
  const Var recurrent = input({2, 8});
  const Var y = g.op("lstm", {x, input({2, 8}), recurrent});
  check(g.op_with_outputs("gradient", 2, {y * y, x, recurrent}));
  EXPECT_EQ(slopes_, 3);
}

TEST_F(LoopGradients, OfGradientDescent) {
  const Var scale = input({2});
  check(repeat({}, {input({2})}, 0, [&](const Vars& x) {
    return Vars{x[0] - g.op("gradient", {apply("sin", x[0] * scale), x[0]}) / 10};
  }));
  EXPECT_EQ(slopes_, 2);
}

TEST_F(LoopGradients, WithinABodyReachEarlierTurns) {
  const Var step = g.placeholder("step", DType::F64);
  g.output("slopes", repeat({}, {g.constant(draw({}))}, 1, [&](const Vars& x) {
             const Var next = x[0] + step;
             return Vars{next, g.op("gradient", {next, step})};
           })[1]);
  const Reals slopes = run_graph(g.finish(), "reference", {{"step", draw({})}})[0].tensor.to_reals();
  EXPECT_EQ(slopes.front(), 1);
  EXPECT_EQ(slopes.back(), kTurns);
}

TEST_F(LoopGradients, AreRefusedIfTheLoopMayEndEarly) {
  const GraphBuilder::ForLoop loop{.count = integer(kTurns),
                                   .state = {g.constant(Tensor::scalar(DType::Bool, true)), input({})},
                                   .breaks = true};
  const Vars last =
      g.for_loop(loop, [&](const Vars& x) { return Vars{g.op("less", {x[1], -x[1]}), x[1] + 1}; });
  EXPECT_TRUE(fails_with(ErrorKind::Unsupported, "a loop that depends on data", [&] { check({last[1]}); }));
}

// Any value may feed any other, so state is passed on, swapped, replaced by a series or an invariant, or
// unread.
TEST_F(LoopGradients, OfRandomLoops) {
  for (uint64_t seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(format("seed {}", seed));
    Dice dice(seed);
    Vars squares{input({2, 2}), input({2, 2}), g.constant(draw({2, 2}))};
    Vars series{input({kTurns, 2, 2})};
    const auto combine = [&](const Vars& values) {
      const Var a = dice.pick(values);
      const Var b = dice.pick(values);
      switch (dice.below(7)) {
        case 0: return tanh(a + b);
        case 1: return sigmoid(a) * b;
        case 2: return tanh(matmul(a, b));
        case 3: return tanh(matmul(a, apply("transpose", b)));
        case 4: return softmax(a - b);
        case 5: return (a - reduce_mean(b, {0}, true)) / 2;
        default: return apply("sin", a * b);
      }
    };
    for (int64_t loops = dice.between(1, 3); loops > 0; --loops) {
      Vars state(dice.between(0, 3));
      for (Var& initial : state) initial = dice.pick(squares);
      const int64_t outputs = dice.between(1, 2);
      const Vars results = repeat(series, state, outputs, [&](Vars values) {
        values.insert(values.end(), squares.begin(), squares.end());
        for (int i = 0; i < 5; ++i) values.push_back(combine(values));
        Vars next(state.size() + outputs);
        for (Var& value : next) value = dice.one_in(3) ? dice.pick(values) : combine(values);
        return next;
      });
      squares.insert(squares.end(), results.begin(), results.end() - outputs);
      series.insert(series.end(), results.end() - outputs, results.end());
    }
    check({series.back(), squares.back()});
  }
  EXPECT_GE(slopes_, 120);
}

}  // namespace
}  // namespace graphrun::test
