#include <cmath>
#include <limits>

#include "ir/interpreter.h"
#include "ir/math.h"
#include "ir/movement.h"
#include "ir/text.h"
#include "tests/ir/pass_checks.h"

namespace graphrun::ir::test {
namespace {

TEST(Simplify, DropsNeutralOperands) {
  expect_rewrite(simplify, R"(
    %x = parameter index=0 : f32[3]
    %one = constant [1,1,1] : f32[3]
    %zero = constant [0,0,0] : f32[3]
    %a = mul %one, %x : f32[3]
    %b = div %a, %one : f32[3]
    %c = sub %b, %zero : f32[3]
    %d = pow %c, %one : f32[3]
    return %d)",
                 R"(
    %0 = parameter index=0 : f32[3]
    return %0)");
}

TEST(Simplify, LeavesWhatWouldChangeNaNOrNegativeZero) {
  expect_unchanged(simplify, R"(
    %x = parameter index=0 : f32[]
    %zero = constant [0] : f32[]
    %sum = add %x, %zero : f32[]
    %product = mul %x, %zero : f32[]
    %difference = sub %x, %x : f32[]
    %negative = lt %x, %zero : bool[]
    %relu = select %negative, %zero, %x : f32[]
    return %sum, %product, %difference, %relu)");
}

TEST(Simplify, DecidesComparisonsWithPositionsThatAllAgree) {
  expect_rewrite(simplify, R"(
    %i = iota : i64[5000]
    %ends = constant [0] : i64[1]
    %zero = broadcast %ends : i64[5000]
    %never = lt %i, %zero : bool[5000]
    %always = le %zero, %i : bool[5000]
    %some = lt %zero, %i : bool[5000]
    %either = or %never, %some : bool[5000]
    %both = and %always, %either : bool[5000]
    return %both)",
                 R"(
    %0 = iota : i64[5000]
    %1 = constant [0] : i64[1]
    %2 = broadcast %1 : i64[5000]
    %3 = lt %2, %0 : bool[5000]
    return %3)");
}

TEST(Simplify, PowersAndQuotientsKeepEverySpecialValue) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const Tensor x = Tensor::of<float>({8}, {0.0F, -0.0F, kInfinity, -kInfinity, NAN, -2, 3, 0x1p-140F});
  Builder builder;
  const Value input = builder.parameter(x.type());
  Values results{input / 8, input / -0.25, input + -0.0};
  for (const double exponent : {0.0, 1.0, -1.0, 2.0, 3.0, 4.0, 0.5})
    results.push_back(binary(Primitive::Pow, input, exponent));
  const Function original = builder.finish(results);
  const Function simple = simplify(original);
  EXPECT_EQ(count_of(simple, Primitive::Pow), 0);
  EXPECT_EQ(count_of(simple, Primitive::Div), 1);
  const std::vector<Tensor> expected = interpret(original, {&x, 1});
  const std::vector<Tensor> actual = interpret(simple, {&x, 1});
  for (size_t result = 0; result < expected.size(); ++result) {
    for (int64_t i = 0; i < x.size(); ++i) {
      const bool both_nan =
          std::isnan(actual[result].at(i).as<double>()) && std::isnan(expected[result].at(i).as<double>());
      if (!both_nan) {
        EXPECT_EQ(to_string(actual[result].at(i)), to_string(expected[result].at(i)))
            << result << " at " << i;
      }
    }
  }
}

TEST(Simplify, DividesWhenTheInverseIsInexact) {
  expect_unchanged(simplify, R"(
    %x = parameter index=0 : f16[]
    %three = constant [3] : f16[]
    %a = div %x, %three : f16[]
    %tiny = constant [5.9604645e-08] : f16[]
    %b = div %x, %tiny : f16[]
    return %a, %b)");
}

TEST(Simplify, MultipliesByAnInexactInverseUnderErf) {
  expect_rewrite(simplify, R"(
    %x = parameter index=0 : f32[]
    %ten = constant [10] : f32[]
    %quotient = div %x, %ten : f32[]
    %y = erf %quotient : f32[]
    return %y)",
                 R"(
    %0 = parameter index=0 : f32[]
    %1 = constant [0.1] : f32[]
    %2 = mul %0, %1 : f32[]
    %3 = erf %2 : f32[]
    return %3)");
}

TEST(Simplify, CancelsOnlyLosslessConversions) {
  expect_rewrite(simplify, R"(
    %h = parameter index=0 : f16[2]
    %f = parameter index=1 : f32[2]
    %i = parameter index=2 : i32[2]
    %wide = convert %h : f32[2]
    %same = convert %wide : f16[2]
    %narrow = convert %f : f16[2]
    %rounded = convert %narrow : f32[2]
    %real = convert %i : f64[2]
    %saturated = convert %real : u8[2]
    return %same, %rounded, %saturated)",
                 R"(
    %0 = parameter index=0 : f16[2]
    %1 = parameter index=1 : f32[2]
    %2 = parameter index=2 : i32[2]
    %3 = convert %1 : f16[2]
    %4 = convert %3 : f32[2]
    %5 = convert %2 : f64[2]
    %6 = convert %5 : u8[2]
    return %0, %4, %6)");
}

TEST(Simplify, ComposesViews) {
  expect_rewrite(simplify, R"(
    %x = parameter index=0 : f32[2,3,8]
    %a = transpose %x axes=[1,2,0] : f32[3,8,2]
    %b = transpose %a axes=[2,0,1] : f32[2,3,8]
    %c = reshape %b : f32[48]
    %d = reshape %c : f32[6,8]
    %e = slice %d starts=[1,7] strides=[1,-1] : f32[5,8]
    %f = slice %e starts=[1,1] strides=[2,3] : f32[2,3]
    return %f)",
                 R"(
    %0 = parameter index=0 : f32[2,3,8]
    %1 = reshape %0 : f32[6,8]
    %2 = slice %1 starts=[2,6] strides=[2,-3] : f32[2,3]
    return %2)");
}

TEST(Simplify, ComputesBeforeBroadcasting) {
  expect_rewrite(simplify, R"(
    %x = parameter index=0 : f32[1,4]
    %wide = broadcast %x : f32[6,4]
    %split = reshape %wide : f32[2,3,4]
    %e = exp %split : f32[2,3,4]
    %sum = reduce.sum %e axes=[2] : f32[2,3,1]
    return %sum)",
                 R"(
    %0 = parameter index=0 : f32[1,4]
    %1 = reshape %0 : f32[1,1,4]
    %2 = exp %1 : f32[1,1,4]
    %3 = reduce.sum %2 axes=[2] : f32[1,1,1]
    %4 = broadcast %3 : f32[2,3,1]
    return %4)");
}

TEST(Simplify, TurnsEvenGathersIntoSlices) {
  expect_rewrite(simplify, R"(
    %x = parameter index=0 : f32[2,8]
    %beyond = constant [11] : i64[]
    %last = gather %x, %beyond axes=[1] : f32[2]
    %run = constant [6,4,2] : i64[3]
    %falling = gather %x, %run axes=[1] : f32[2,3]
    %uneven = constant [0,1,3] : i64[3]
    %kept = gather %x, %uneven axes=[1] : f32[2,3]
    return %last, %falling, %kept)",
                 R"(
    %0 = parameter index=0 : f32[2,8]
    %1 = slice %0 starts=[0,7] strides=[1,1] : f32[2,1]
    %2 = reshape %1 : f32[2]
    %3 = slice %0 starts=[0,6] strides=[1,-2] : f32[2,3]
    %4 = constant [0,1,3] : i64[3]
    %5 = gather %0, %4 axes=[1] : f32[2,3]
    return %2, %3, %5)");
}

TEST(Simplify, SlicesThePieceOfAConcat) {
  expect_rewrite(simplify, R"(
    %x = parameter index=0 : f32[3]
    %y = parameter index=1 : f32[4]
    %both = concat %x, %y axes=[0] : f32[7]
    %within = slice %both starts=[4] strides=[1] : f32[2]
    %across = slice %both starts=[2] strides=[1] : f32[2]
    return %within, %across)",
                 R"(
    %0 = parameter index=0 : f32[3]
    %1 = parameter index=1 : f32[4]
    %2 = concat %0, %1 axes=[0] : f32[7]
    %3 = slice %1 starts=[1] strides=[1] : f32[2]
    %4 = slice %2 starts=[2] strides=[1] : f32[2]
    return %3, %4)");
}

TEST(Simplify, DecidesConstantConditionsAndChecks) {
  expect_rewrite(simplify, R"(
    %x = parameter index=0 : f32[3]
    %y = parameter index=1 : f32[3]
    %positions = iota : i64[3]
    %limit = constant [5,5,5] : i64[3]
    %below = lt %positions, %limit : bool[3]
    %checked = check %below message="too far" : bool[3]
    %chosen = select %below, %x, %y : f32[3]
    return %chosen)",
                 R"(
    %0 = parameter index=0 : f32[3]
    return %0)");
}

TEST(Simplify, MovesZeroPaddingIntoAConvolution) {
  expect_rewrite(simplify, R"(
    %x = parameter index=0 : f32[1,2,5]
    %w = parameter index=1 : f32[4,3,2]
    %zero = constant [0] : f32[]
    %padded = pad %x, %zero before=[0,0,2] after=[0,0,1] : f32[1,2,8]
    %last = transpose %padded axes=[0,2,1] : f32[1,8,2]
    %y = conv %last, %w strides=[1] dilations=[1] before=[1] after=[0] : f32[1,7,4]
    return %y)",
                 R"(
    %0 = parameter index=0 : f32[1,2,5]
    %1 = parameter index=1 : f32[4,3,2]
    %2 = transpose %0 axes=[0,2,1] : f32[1,5,2]
    %3 = conv %2, %1 strides=[1] dilations=[1] before=[3] after=[1] : f32[1,7,4]
    return %3)");
}

TEST(Simplify, KeepsOrigins) {
  Builder builder;
  builder.set_origin("input");
  const Value x = builder.parameter({DType::F32, {4}});
  builder.set_origin("square");
  const Function simple = simplify(builder.finish({binary(Primitive::Pow, x, 2)}));
  EXPECT_EQ(to_text(simple),
            "%0 = parameter index=0 : f32[4]  // input\n%1 = mul %0, %0 : f32[4]  // square\nreturn %1\n");
}

TEST(FoldConstants, KeepsBroadcastsAndIotas) {
  expect_unchanged(fold_constants, R"(
    %row = constant [1,2] : f32[1,2]
    %rows = broadcast %row : f32[3,2]
    %tiled = reshape %rows : f32[6]
    %count = iota : i64[6]
    %grid = reshape %count : i64[2,3]
    return %tiled, %grid)");
}

TEST(FoldConstants, LeavesALargeConstantAsARecipe) {
  Builder builder;
  const Function original = builder.finish({transpose(random_weights(builder, {100, 80}), {1, 0}) * 3});
  const Function folded = fold_constants(simplify(original));
  ASSERT_EQ(folded.size(), 1);
  EXPECT_EQ(folded[0].constant->evaluated(), nullptr);
  EXPECT_TRUE(agree(original, folded, {}));
}

TEST(FoldConstants, LeavesLongWorkToKernels) {
  Builder builder;
  const Value a = broadcast_to(random_weights(builder, {1, 1024}), {1024, 1024});
  const Function folded = fold_constants(simplify(builder.finish({sum(matmul(a, a), {0, 1})})));
  EXPECT_EQ(count_of(folded, Primitive::MatMul), 1);
}

}  // namespace
}  // namespace graphrun::ir::test
