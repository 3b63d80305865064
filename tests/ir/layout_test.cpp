#include <algorithm>

#include "ir/math.h"
#include "ir/movement.h"
#include "tests/ir/pass_checks.h"

namespace graphrun::ir::test {
namespace {

// Layers on [n, c, h, w], as the graph ops build them.

Value conv_layer(Value x, int64_t filters, int64_t size, int64_t stride = 1, int64_t groups = 1) {
  const Value w = random_weights(*x.builder, {filters, size, size, x.dim(1) / groups});
  const Integers padding(2, size / 2);
  return move_axis(conv(move_axis(x, 1, -1), w, {{stride, stride}, {1, 1}, padding, padding, groups}), -1, 1);
}

Value norm_and_relu(Value x) {
  const auto per_channel = [&] { return along_axis(random_weights(*x.builder, {x.dim(1)}), 1, 4); };
  return maximum((x - per_channel()) * per_channel() + per_channel(), 0);
}

Value pool_layer(Value x) {
  const Value windows = window(move_axis(x, 1, -1), {1, 2}, {2, 2}, {2, 2}, {1, 1});
  return move_axis(squeeze(reduce(Combiner::Max, windows, {4, 5}), {4, 5}), -1, 1);
}

Value dense_layer(Value x, int64_t width) {
  const Value rows = reshape(x, {x.dim(0), x.size() / x.dim(0)});
  return matmul(rows, random_weights(*x.builder, {rows.dim(1), width}));
}

/// At batch 1 many transposes look like reshapes.
void expect_one_transpose(const std::function<Value(Value)>& network) {
  for (const int64_t batch : {1, 2}) {
    Builder builder;
    const Function original = builder.finish({network(builder.parameter({DType::F32, {batch, 3, 8, 8}}))});
    const Function optimized = optimize(original, {});
    EXPECT_EQ(count_of(optimized, Primitive::Transpose), 1) << "at batch " << batch;
    for (const Instruction& instruction : optimized.instructions)
      EXPECT_TRUE(instruction.primitive != Primitive::Transpose || instruction.operands[0] == 0);
    EXPECT_TRUE(agree(original, optimized));
  }
}

Function by_lines(const Function& function) { return reduce_lines_first(function, {.fewest_taps = 16}); }

TEST(ReduceLinesFirst, PadsALineOnlyAfterItsColumnsAreReduced) {
  expect_rewrite(by_lines, R"(
    %0 = parameter index=0 : f32[2,9,10]
    %1 = constant [-inf] : f32[]
    %2 = pad %0, %1 before=[0,1,2] after=[0,0,1] : f32[2,10,13]
    %3 = window %2 axes=[1,2] sizes=[4,4] strides=[3,3] dilations=[1,1] : f32[2,3,4,4,4]
    %4 = reduce.max %3 axes=[3,4] : f32[2,3,4,1,1]
    return %4)",
                 R"(
    %0 = parameter index=0 : f32[2,9,10]
    %1 = constant [-inf] : f32[]
    %2 = pad %0, %1 before=[0,1,0] after=[0,0,0] : f32[2,10,10]
    %3 = window %2 axes=[1] sizes=[4] strides=[3] dilations=[1] : f32[2,3,10,4]
    %4 = reduce.max %3 axes=[3] : f32[2,3,10,1]
    %5 = reshape %4 : f32[2,3,10]
    %6 = pad %5, %1 before=[0,0,2] after=[0,0,1] : f32[2,3,13]
    %7 = window %6 axes=[2] sizes=[4] strides=[3] dilations=[1] : f32[2,3,4,4]
    %8 = reduce.max %7 axes=[3] : f32[2,3,4,1]
    %9 = reshape %8 : f32[2,3,4,1,1]
    return %9)");
}

TEST(ReduceLinesFirst, LeavesWindowsWhoseChannelsAreLast) {
  expect_unchanged(by_lines, R"(
    %0 = parameter index=0 : f32[10,13,2]
    %1 = window %0 axes=[0,1] sizes=[4,4] strides=[3,3] dilations=[1,1] : f32[3,4,2,4,4]
    %2 = reduce.max %1 axes=[3,4] : f32[3,4,2,1,1]
    return %2)");
}

TEST(KeepChannelsFirst, SparesOnlyALoneConvolutionItsTransposes) {
  for (const int layers : {1, 2}) {
    Builder builder;
    Value x = builder.parameter({DType::F32, {2, 4, 16, 16}});
    for (int layer = 0; layer < layers; ++layer) x = norm_and_relu(conv_layer(x, 4, 1));
    const Function original = builder.finish({x});
    const Function optimized = optimize(original, {});
    EXPECT_EQ(count_of(optimized, Primitive::Transpose), layers == 1 ? 0 : 2);
    EXPECT_TRUE(agree(original, optimized));
  }
}

TEST(KeepChannelsFirst, ConvolvesPlanesOnlyWhereChannelsAndFiltersFillNoVector) {
  for (const int64_t filters : {2, 48}) {
    for (const int64_t lanes : {0, 16}) {
      Builder builder;
      const Value x = builder.parameter({DType::F32, {2, 3, 9, 20}});
      const Function original = builder.finish({norm_and_relu(conv_layer(x, filters, 3))});
      const Function optimized = optimize(original, {.vector_lanes = lanes});
      EXPECT_EQ(count_of(optimized, Primitive::Conv), filters < lanes ? 0 : 1);
      EXPECT_TRUE(agree(original, optimized));
    }
  }
}

Function assign_usual_layouts(const Function& function) { return assign_layouts(function, false); }

TEST(AssignLayouts, CancelsTransposesAroundElementwiseOps) {
  expect_rewrite(assign_usual_layouts, R"(
    %x = parameter index=0 : f32[2,4,3]
    %first = transpose %x axes=[0,2,1] : f32[2,3,4]
    %gains = constant [1,2,3] : f32[1,3,1]
    %wide = broadcast %gains : f32[2,3,4]
    %scaled = mul %first, %wide : f32[2,3,4]
    %last = transpose %scaled axes=[0,2,1] : f32[2,4,3]
    return %last)",
                 R"(
    %0 = parameter index=0 : f32[2,4,3]
    %1 = constant [1,2,3] : f32[1,1,3]
    %2 = broadcast %1 : f32[2,4,3]
    %3 = mul %0, %2 : f32[2,4,3]
    return %3)");
}

TEST(AssignLayouts, AddsNoTransposeThatCannotCancel) {
  expect_unchanged(assign_usual_layouts, R"(
    %x = parameter index=0 : f32[2,3]
    %y = parameter index=1 : f32[3,2]
    %t = transpose %x axes=[1,0] : f32[3,2]
    %sum = add %t, %y : f32[3,2]
    return %sum)");
}

TEST(AssignLayouts, KeepsRowsLastWhereMemoryHasNeitherOrder) {
  expect_unchanged(assign_usual_layouts, R"(
    %x = parameter index=0 : f32[2,2,3]
    %first = transpose %x axes=[2,1,0] : f32[3,2,2]
    %merged = reshape %first : f32[3,4]
    %tokens = transpose %merged axes=[1,0] : f32[4,3]
    %sums = reduce.sum %tokens axes=[1] : f32[4,1]
    return %sums)");
}

TEST(AssignLayouts, TransposesBeforeALastUpsampling) {
  expect_unchanged(assign_usual_layouts, R"(
    %x = parameter index=0 : f32[2,3]
    %first = transpose %x axes=[1,0] : f32[3,2]
    %places = constant [0,0,1,1] : i64[4]
    %doubled = gather %first, %places axes=[1] : f32[3,4]
    return %doubled)");
}

TEST(AssignLayouts, PermutesTheWeightsAfterAFlatten) {
  expect_rewrite(assign_usual_layouts, R"(
    %x = parameter index=0 : f32[2,2,3]
    %first = transpose %x axes=[0,2,1] : f32[2,3,2]
    %flat = reshape %first : f32[2,6]
    %w = constant [1,2,3,4,5,6] : f32[6,1]
    %y = matmul %flat, %w : f32[2,1]
    return %y)",
                 R"(
    %0 = parameter index=0 : f32[2,2,3]
    %1 = reshape %0 : f32[2,6]
    %2 = constant [1,3,5,2,4,6] : f32[6,1]
    %3 = matmul %1, %2 : f32[2,1]
    return %3)");
}

TEST(AssignLayouts, ResidualNetwork) {
  expect_one_transpose([](Value x) {
    x = pool_layer(norm_and_relu(conv_layer(x, 4, 3)));
    const Value branch = conv_layer(norm_and_relu(conv_layer(x, 5, 3, 2)), 6, 1);
    return dense_layer(mean(maximum(branch + conv_layer(x, 6, 1, 2), 0), {2, 3}), 3);
  });
}

TEST(AssignLayouts, SqueezeAndExcitation) {
  expect_one_transpose([](Value x) {
    x = clamp(conv_layer(conv_layer(x, 4, 1), 4, 3, 1, 4), 0, 6);
    x = x * sigmoid(conv_layer(mean(x, {2, 3}), 4, 1));
    x = expand_dims(sigmoid(dense_layer(mean(x, {2, 3}), 4)), {2, 3}) * x;
    return dense_layer(conv_layer(x, 2, 3, 2), 3);
  });
}

TEST(AssignLayouts, PoolsAfterAGroupNormInTheStoredOrder) {
  Builder builder;
  const Value x = conv_layer(builder.parameter({DType::F32, {2, 3, 8, 8}}), 4, 3);
  const Value groups = reshape(x, {2, 2, 128});
  const Value centred = reshape(groups - mean(groups, {2}), x.shape());
  const Value pooled = squeeze(sum(window(centred, {2, 3}, {2, 2}, {2, 2}, {1, 1}), {4, 5}), {4, 5});
  const Function original = builder.finish({conv_layer(pooled, 2, 3)});
  const Function optimized = optimize(original, {});
  EXPECT_EQ(
      std::ranges::find(optimized.instructions, Primitive::Window, &Instruction::primitive)->settings.axes,
      (Integers{1, 2}));
  EXPECT_TRUE(agree(original, optimized));
}

TEST(AssignLayouts, MixesHeadsWhereTheyLie) {
  Builder builder;
  const Value scores = builder.parameter({DType::F32, {2, 4, 5, 6}});
  const Function original =
      builder.finish({move_axis(matmul(move_axis(scores, 1, -1), random_weights(builder, {4, 3})), -1, 1)});
  const Function optimized = optimize(original, {});
  EXPECT_EQ(count_of(optimized, Primitive::Transpose) + count_of(optimized, Primitive::MatMul), 0);
  EXPECT_TRUE(agree(original, optimized));
}

TEST(AssignLayouts, EncoderAndDecoder) {
  expect_one_transpose([](Value x) {
    const Value skip = conv_layer(x, 4, 3);
    const Value low = conv_layer(pool_layer(skip), 5, 3);
    const Value doubled = x.builder->iota(8) / 2;
    const Value gathered = gather(gather(low, doubled, 2), doubled, 3);
    const int64_t n = x.dim(0);
    const Value repeated = reshape(broadcast_to(expand_dims(low, {3, 5}), {n, 5, 4, 2, 4, 2}), {n, 5, 8, 8});
    const Value all = concat({skip, gathered, repeated, x}, 1);
    const Value shifted =
        pad_axes(slice_axis(all, 1, 1, 15), {2, 3}, {1, -1}, {-1, 1}, x.builder->scalar(x.dtype(), 1));
    return conv_layer(shifted, 1, 3);
  });
}

TEST(ForgetLayouts, TurnsAPointwiseConvolutionIntoAMatmul) {
  expect_rewrite(forget_layouts, R"(
    %x = parameter index=0 : f32[1,5,2]
    %w = parameter index=1 : f32[3,1,2]
    %y = conv %x, %w strides=[2] dilations=[1] before=[0] after=[0] : f32[1,3,3]
    %z = transpose %y axes=[1,0,2] : f32[3,1,3]
    return %z)",
                 R"(
    %0 = parameter index=0 : f32[1,5,2]
    %1 = parameter index=1 : f32[3,1,2]
    %2 = slice %0 starts=[0,0,0] strides=[1,2,1] : f32[1,3,2]
    %3 = reshape %1 : f32[3,2]
    %4 = transpose %3 axes=[1,0] : f32[2,3]
    %5 = reshape %2 : f32[3,2]
    %6 = matmul %5, %4 : f32[3,3]
    %7 = reshape %6 : f32[3,1,3]
    return %7)");
}

}  // namespace
}  // namespace graphrun::ir::test
