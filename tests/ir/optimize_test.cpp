#include <algorithm>
#include <random>

#include "ir/math.h"
#include "ir/movement.h"
#include "tests/ir/pass_checks.h"

namespace graphrun::ir::test {
namespace {

/// Functions that are dense in what the passes rewrite: views, unit axes, constants and products.
class RandomFunction {
 public:
  explicit RandomFunction(uint64_t seed) : random_(seed) {}

  Function build() {
    Shape shape(2 + below(3));
    for (int64_t& dim : shape) dim = 1 + below(4);
    values_.push_back(builder_.parameter({DType::F64, shape}));
    while (values_.size() < 14) {
      const Value next = step(values_.end()[-1 - below(std::min<int64_t>(std::ssize(values_), 2))]);
      if (next.rank() >= 2 && next.rank() <= 5 && next.size() <= 600) values_.push_back(next);
    }
    return builder_.finish({values_.back(), values_[values_.size() / 2]});
  }

 private:
  int64_t below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }
  Value weights(const Shape& shape) { return random_weights(builder_, shape, DType::F64); }

  Value step(Value x) {
    const int64_t axis = below(x.rank());
    const int64_t extent = x.dim(axis);
    switch (below(16)) {
      case 0:
      case 1:
      case 2: return move_axis(x, axis, below(x.rank()));
      case 3:
      case 4: return reshape(x, regrouped(x.shape()));
      case 5:
        return binary(below(2) == 0 ? Primitive::Mul : Primitive::Sub, x,
                      along_axis(weights({extent}), axis, x.rank()));
      case 6: return tanh(x) + partner_of(x);
      case 7: return concat({x, partner_of(x)}, axis);
      case 8:
        return below(2) == 0 ? reverse(x, {axis})
                             : slice_axis(x, axis, extent / 2, ceil_div(extent - extent / 2, 2), 2);
      case 9: return pad_axes(x, {axis}, {below(2)}, {below(2)}, builder_.scalar(x.dtype(), below(2)));
      case 10: return reduce(below(2) == 0 ? Combiner::Sum : Combiner::Max, x, {axis});
      case 11: return window(x, {axis}, {1 + below(extent)}, {1 + below(2)}, {1});
      case 12:
        return gather(
            x, reshape(builder_.integers({below(4), below(4)}), below(2) == 0 ? Shape{2} : Shape{1, 2}),
            axis);
      case 13: {
        Shape shape = x.shape();
        shape.insert(shape.begin() + axis, 2);
        return broadcast_to(expand_dims(x, {axis}), shape);
      }
      case 14: return matmul(x, weights({x.dim(-1), 1 + below(3)}));
      default: return x.rank() < 3 ? x : convolved(x);
    }
  }

  Value convolved(Value x) {
    const int64_t size = 1 + below(2);
    const Integers ones(x.rank() - 2, 1);
    const Integers padding(ones.size(), size - 1);
    const Value w = weights(joined(joined({2}, Integers(ones.size(), size)), {x.dim(-1)}));
    return conv(x, w, {Integers(ones.size(), 1 + below(2)), ones, padding, padding});
  }

  Value partner_of(Value x) {
    const Value other = values_[below(std::ssize(values_))];
    return other.size() == x.size() ? reshape(other, x.shape())
                                    : broadcast_to(sum(x, {below(x.rank())}), x.shape());
  }

  Shape regrouped(Shape shape) {
    const auto axis = shape.begin() + below(std::ssize(shape) - 1);
    if (below(2) == 0) {
      axis[1] *= axis[0];
      shape.erase(axis);
    } else {
      const int64_t factor = *axis % 2 == 0 ? 2 : 1;
      *axis /= factor;
      shape.insert(axis, factor);
    }
    return shape;
  }

  std::mt19937_64 random_;
  Builder builder_;
  Values values_;
};

TEST(Optimize, KeepsTheNumbersOfRandomFunctions) {
  for (uint64_t seed = 0; seed < 300; ++seed) {
    const Function original = RandomFunction(seed).build();
    ASSERT_TRUE(agree(original, optimize(original, {}), {.absolute = 1e-11})) << "seed " << seed;
  }
}

TEST(Optimize, NeedsNoDeepRecursionForLongChains) {
  Builder builder;
  Value x = builder.parameter({DType::F32, {2, 3}});
  for (int step = 0; step < 2000; ++step)
    x = slice_axis(
        concat({tanh(transpose(x, {1, 0})), x.dim(0) == 2 ? reshape(x, {3, 2}) : reshape(x, {2, 3})}, 0), 0,
        0, x.dim(1));
  const Function optimized = optimize(builder.finish({x}), {});
  EXPECT_EQ(optimized.size(), 1 + 2000);
}

TEST(SweepArgExtremesOnce, FindsTheSameTiesInParts) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  std::vector<float> rows(4 * 21, -kInfinity);
  std::fill_n(rows.begin() + 21, 21, kInfinity);
  rows[42 + 3] = rows[42 + 19] = 5;
  rows[63 + 2] = 5;
  rows[63 + 9] = rows[63 + 17] = std::numeric_limits<float>::quiet_NaN();
  for (const Combiner combiner : {Combiner::Max, Combiner::Min}) {
    for (const bool last : {false, true}) {
      Builder builder;
      const Function whole = simplify(
          builder.finish({arg_extreme(combiner, builder.parameter({DType::F32, {4, 21}}), 1, last)}));
      const Function cut = sweep_arg_extremes_once(whole, false, [](const ReductionSizes&) { return 4; });
      EXPECT_EQ(count_of(cut, Primitive::Pad), 1);
      EXPECT_TRUE(agree(whole, cut, {}, {Tensor::of<float>({4, 21}, rows)}));
    }
  }
}

TEST(SweepArgExtremesOnce, LeavesOneReductionOfPackedKeys) {
  for (const Combiner combiner : {Combiner::Max, Combiner::Min}) {
    Builder builder;
    const Function twice =
        simplify(builder.finish({arg_extreme(combiner, builder.parameter({DType::F16, {3, 9}}), 1)}));
    const Function once = sweep_arg_extremes_once(twice, true, {});
    EXPECT_EQ(count_of(once, Primitive::Reduce), 1);
    EXPECT_TRUE(agree(twice, once));
  }
}

TEST(SplitReductions, ReducesInTwoSteps) {
  const auto in_four = [](const Function& function) {
    return split_reductions(function, [](const ReductionSizes&) { return 4; }, false);
  };
  expect_rewrite(in_four, R"(
    %x = parameter index=0 : f32[3,9]
    %largest = reduce.max %x axes=[0,1] : f32[1,1]
    return %largest)",
                 R"(
    %0 = parameter index=0 : f32[3,9]
    %1 = reshape %0 : f32[27]
    %2 = constant [-inf] : f32[]
    %3 = pad %1, %2 before=[0] after=[1] : f32[28]
    %4 = reshape %3 : f32[4,7]
    %5 = reduce.max %4 axes=[1] : f32[4,1]
    %6 = reduce.max %5 axes=[0] : f32[1,1]
    return %6)");
}

TEST(SplitReductions, ReadsARowOnceForTheSumsOfItsLogSoftmax) {
  Builder builder;
  const Function whole = simplify(builder.finish({log_softmax(builder.parameter({DType::F32, {2, 37}}), 1)}));
  const Function split = split_reductions(whole, [](const ReductionSizes&) { return 4; }, false);
  EXPECT_TRUE(agree(whole, split));
  const auto reads_input = [](const Instruction& each) { return std::ranges::count(each.operands, 0) > 0; };
  EXPECT_EQ(std::ranges::count_if(split.instructions, reads_input), 2);  // and again for the result
}

TEST(SplitReductions, ReadsARowOnceForItsSoftmaxOrItsVariance) {
  for (const bool is_softmax : {false, true}) {
    Builder builder;
    const Value x = builder.parameter({DType::F32, {2, 37}});
    const Function whole = simplify(builder.finish({is_softmax ? softmax(x, 1) : variance(x, {1})}));
    const Function split = split_reductions(whole, [](const ReductionSizes&) { return 4; }, false);
    EXPECT_TRUE(agree(whole, split));
    const auto reads_input = [](const Instruction& each) { return std::ranges::count(each.operands, 0) > 0; };
    EXPECT_EQ(std::ranges::count_if(split.instructions, reads_input), 1);
  }
}

}  // namespace
}  // namespace graphrun::ir::test
