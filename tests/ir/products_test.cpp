#include "graph/random.h"
#include "ir/math.h"
#include "ir/movement.h"
#include "ir/packed_weights.h"
#include "ir/transposed_conv.h"
#include "tests/ir/pass_checks.h"

namespace graphrun::ir::test {
namespace {

constexpr Tolerance kHalfRounding{.of_largest = 4e-3};

Function narrow_to_f16(const Function& function) {
  return narrow_products(function, DType::F16, [](auto) { return true; });
}

TEST(MultiplyBeforeGathers, TakesTheWholeOfAShortTableOnly) {
  for (const int64_t entries : {9, 900}) {
    Builder builder;
    const Value queries = builder.parameter({DType::F32, {12, 2, 16}});
    const Value tokens = builder.iota(12);
    const Value distances = tokens - expand_dims(tokens, {1}) + 4;  // some are out of range
    const Value rows = gather(random_weights(builder, {entries, 16}), distances, 0);
    const Function original = builder.finish({matmul(queries, swap_axes(rows, 1, 2))});
    const Function rewritten = multiply_before_gathers(simplify(original));
    const auto is_rows = [](const Instruction& value) { return value.type.shape == Shape{12, 12, 16}; };
    EXPECT_EQ(std::ranges::any_of(rewritten.instructions, is_rows), entries == 900);
    EXPECT_TRUE(agree(original, rewritten));
  }
}

TEST(FoldScales, FoldsABatchNormThroughConversions) {
  expect_rewrite(fold_scales, R"(
    %x = parameter index=0 : f16[1,3,1]
    %w = constant [1,2,3,4] : f16[2,2,1]
    %y = conv %x, %w strides=[1] dilations=[1] before=[0] after=[0] : f16[1,2,2]
    %wide = convert %y : f32[1,2,2]
    %mean = constant [1,-1] : f32[1,1,2]
    %means = broadcast %mean : f32[1,2,2]
    %centred = sub %wide, %means : f32[1,2,2]
    %deviation = constant [0.5,4] : f32[1,1,2]
    %deviations = broadcast %deviation : f32[1,2,2]
    %scaled = div %centred, %deviations : f32[1,2,2]
    %z = convert %scaled : f16[1,2,2]
    return %z)",
                 R"(
    %0 = parameter index=0 : f16[1,3,1]
    %1 = constant [2,4,0.75,1] : f16[2,2,1]
    %2 = conv %0, %1 strides=[1] dilations=[1] before=[0] after=[0] : f16[1,2,2]
    %3 = constant [-2,0.25] : f16[1,1,2]
    %4 = broadcast %3 : f16[1,2,2]
    %5 = add %2, %4 : f16[1,2,2]
    return %5)",
                 kHalfRounding);
}

TEST(FoldScales, FoldsASubtractionFromAConstant) {
  expect_rewrite(fold_scales, R"(
    %x = parameter index=0 : f32[1,2]
    %w = constant [1,2,3,4] : f32[2,2]
    %y = matmul %x, %w : f32[1,2]
    %c = constant [5,6] : f32[1,2]
    %z = sub %c, %y : f32[1,2]
    return %z)",
                 R"(
    %0 = parameter index=0 : f32[1,2]
    %1 = constant [5,6] : f32[1,2]
    %2 = constant [-1,-2,-3,-4] : f32[2,2]
    %3 = matmul %0, %2 : f32[1,2]
    %4 = add %3, %1 : f32[1,2]
    return %4)");
}

TEST(FoldScales, LeavesWhatWouldOverflowOrIsNotFinite) {
  for (const std::string factors : {"[1000,1]", "[inf,1]", "[nan,1]"}) {
    expect_unchanged(fold_scales, R"(
      %x = parameter index=0 : f16[1,2]
      %w = constant [100,2,3,4] : f16[2,2]
      %y = matmul %x, %w : f16[1,2]
      %c = constant )" + factors + R"( : f16[1,2]
      %z = mul %y, %c : f16[1,2]
      return %z)");
  }
}

std::string scaled_by_zero(const std::string& ending) {
  return R"(
    %x = parameter index=0 : f32[1,2]
    %w = constant [1,2,3,4] : f32[2,2]
    %y = matmul %x, %w : f32[1,2]
    %gain = constant [0,2] : f32[1,2]
    %scaled = mul %y, %gain : f32[1,2]
    )" + ending;
}

TEST(FoldScales, LeavesAScaleOfZeroWhoseSignShows) {
  expect_unchanged(fold_scales, scaled_by_zero("return %scaled"));
  expect_unchanged(fold_scales, scaled_by_zero(R"(
    %shift = constant [0,1] : f32[1,2]
    %z = sub %scaled, %shift : f32[1,2]
    return %z)"));
}

TEST(FoldScales, FoldsAScaleOfZeroBeforeAShiftOfZero) {
  expect_rewrite(fold_scales, scaled_by_zero(R"(
    %shift = constant [0,1] : f32[1,2]
    %z = add %scaled, %shift : f32[1,2]
    return %z)"),
                 R"(
    %0 = parameter index=0 : f32[1,2]
    %1 = constant [0,1] : f32[1,2]
    %2 = constant [0,4,0,8] : f32[2,2]
    %3 = matmul %0, %2 : f32[1,2]
    %4 = add %3, %1 : f32[1,2]
    return %4)");
}

TEST(FoldScales, LeavesASharedProductAndAScaleOnRows) {
  expect_unchanged(fold_scales, R"(
    %x = parameter index=0 : f32[2,2]
    %w = constant [1,2,3,4] : f32[2,2]
    %y = matmul %x, %w : f32[2,2]
    %column = constant [5,6] : f32[1,2]
    %columns = broadcast %column : f32[2,2]
    %shared = mul %y, %columns : f32[2,2]
    %next = matmul %y, %w : f32[2,2]
    %row = constant [5,6] : f32[2,1]
    %rows = broadcast %row : f32[2,2]
    %z = mul %next, %rows : f32[2,2]
    return %shared, %z)");
}

TEST(MergeMatmuls, JoinsWeightsAndBiases) {
  expect_rewrite(merge_matmuls, R"(
    %x = parameter index=0 : f32[3,2]
    %wq = constant [1,2,3,4] : f32[2,2]
    %q = matmul %x, %wq : f32[3,2]
    %tokens = reshape %q : f32[1,3,2]
    %bq = constant [7,8] : f32[1,1,2]
    %rows = broadcast %bq : f32[1,3,2]
    %biased = add %rows, %tokens : f32[1,3,2]
    %wk = constant [5,6] : f32[2,1]
    %k = matmul %x, %wk : f32[3,1]
    return %biased, %k)",
                 R"(
    %0 = parameter index=0 : f32[3,2]
    %1 = constant [1,2,5,3,4,6] : f32[2,3]
    %2 = matmul %0, %1 : f32[3,3]
    %3 = constant [7,8,-0] : f32[1,3]
    %4 = broadcast %3 : f32[3,3]
    %5 = add %2, %4 : f32[3,3]
    %6 = slice %5 starts=[0,0] strides=[1,1] : f32[3,2]
    %7 = reshape %6 : f32[1,3,2]
    %8 = slice %5 starts=[0,2] strides=[1,1] : f32[3,1]
    return %7, %8)");
}

TEST(MergeMatmuls, JoinsPackedWeightsThatAreEncodedAlike) {
  Function function;
  {
    Builder builder;
    const Value x = builder.parameter({DType::F32, {1, 32}});
    const auto product = [&](int64_t columns, int64_t block) {
      return packed_matmul(x,
                           {builder.constant(random_tensor({DType::U8, {columns, 16}}, 1, 0, 256)),
                            builder.constant(random_tensor({DType::F32, {columns, 32 / block}}, 2))},
                           {.block = block});
    };
    function = builder.finish({product(2, 32), product(3, 16), product(4, 32)});
  }
  std::vector<int64_t> widths;
  for (const Instruction& instruction : merge_matmuls(function).instructions) {
    if (instruction.primitive == Primitive::PackedMatMul) widths.push_back(instruction.type.shape[1]);
  }
  EXPECT_EQ(widths, (std::vector<int64_t>{6, 3}));
}

TEST(RecognizeQuantized, KeepsTheScalesOfAModelInF16Narrow) {
  Builder builder;
  const Value x = builder.parameter({DType::F16, {1, 64}});
  const Value codes = builder.constant(random_tensor({DType::I8, {64, 96}}, 1, -100, 100));
  const Value scales = builder.constant(random_tensor({DType::F16, {1, 96}}, 2));
  const Value weights = convert(convert(codes, DType::F32) * convert(scales, DType::F32), DType::F16);
  const Function function = recognize_quantized(simplify(builder.finish({matmul(x, weights)})));
  const Instruction& product = function[function.results[0]];
  ASSERT_EQ(product.primitive, Primitive::PackedMatMul);
  EXPECT_EQ(function[product.operands[2]].type.dtype, DType::F16);
}

TEST(RecognizeQuantized, MultipliesBytesInATransposedConvolution) {
  Builder builder;
  const auto dequantized = [&](Value codes, const Shape& scales) {
    return convert(codes, DType::F32) * builder.constant(random_tensor({DType::F32, scales}, 2));
  };
  const Value x = dequantized(builder.parameter({DType::U8, {1, 5, 6, 16}}), {1});
  const Value codes = builder.constant(random_tensor({DType::I8, {24, 4, 4, 16}}, 1, -100, 100));
  const Value y =
      conv_of_spread(x, dequantized(codes, {24, 1, 1, 1}), {2, 2}, {{1, 1}, {1, 1}, {2, 2}, {2, 2}, 1});
  std::vector<DType> products;
  for (const Instruction& each : recognize_quantized(simplify(builder.finish({y}))).instructions) {
    if (each.primitive == Primitive::Conv) products.push_back(each.type.dtype);
  }
  EXPECT_EQ(products, std::vector{DType::I32});
}

TEST(NarrowProducts, KeepsBiasResidualAndReluNarrow) {
  expect_rewrite(narrow_to_f16, R"(
    %x = parameter index=0 : f32[1,2]
    %w = constant [1,2,3,4] : f32[2,2]
    %y = matmul %x, %w : f32[1,2]
    %bias = constant [1,2] : f32[1,2]
    %biased = add %y, %bias : f32[1,2]
    %residual = add %biased, %x : f32[1,2]
    %floor = constant [0,1] : f32[1,2]
    %relu = max %residual, %floor : f32[1,2]
    %total = reduce.sum %relu axes=[1] : f32[1,1]
    return %total)",
                 R"(
    %0 = parameter index=0 : f32[1,2]
    %1 = convert %0 : f16[1,2]
    %2 = constant [1,2,3,4] : f16[2,2]
    %3 = matmul %1, %2 : f16[1,2]
    %4 = constant [1,2] : f16[1,2]
    %5 = add %3, %4 : f16[1,2]
    %6 = add %5, %1 : f16[1,2]
    %7 = constant [0,1] : f16[1,2]
    %8 = max %6, %7 : f16[1,2]
    %9 = convert %8 : f32[1,2]
    %10 = reduce.sum %9 axes=[1] : f32[1,1]
    return %10)",
                 kHalfRounding);
}

TEST(NarrowProducts, KeepsConstantsOutOfRangeInF32) {
  expect_rewrite(narrow_to_f16, R"(
    %x = parameter index=0 : f32[1,2]
    %large = constant [1e6,2,3,4] : f32[2,2]
    %kept = matmul %x, %large : f32[1,2]
    %w = constant [1,2,3,4] : f32[2,2]
    %y = matmul %x, %w : f32[1,2]
    %mask = constant [0,-1e30] : f32[1,2]
    %masked = add %y, %mask : f32[1,2]
    %epsilon = constant [1e-12,2e-12] : f32[1,2]
    %positive = max %y, %epsilon : f32[1,2]
    return %kept, %masked, %positive)",
                 R"(
    %0 = parameter index=0 : f32[1,2]
    %1 = constant [1000000,2,3,4] : f32[2,2]
    %2 = matmul %0, %1 : f32[1,2]
    %3 = convert %0 : f16[1,2]
    %4 = constant [1,2,3,4] : f16[2,2]
    %5 = matmul %3, %4 : f16[1,2]
    %6 = convert %5 : f32[1,2]
    %7 = constant [0,-1e+30] : f32[1,2]
    %8 = add %6, %7 : f32[1,2]
    %9 = constant [1e-12,2e-12] : f32[1,2]
    %10 = max %6, %9 : f32[1,2]
    return %2, %8, %10)",
                 kHalfRounding);
}

TEST(NarrowProducts, KeepsAnOuterProductInF32) {
  expect_unchanged(narrow_to_f16, R"(
    %positions = parameter index=0 : f32[3,1]
    %frequencies = constant [1,0.001] : f32[1,2]
    %angles = matmul %positions, %frequencies : f32[3,2]
    return %angles)");
}

TEST(NarrowProducts, SeesTheRangeOfLargeWeightsThroughViews) {
  for (const double factor : {1.0, 1e6}) {
    Builder builder;
    const Value x = builder.parameter({DType::F32, {2, 80}});
    const Function original =
        builder.finish({matmul(x, transpose(random_weights(builder, {100, 80}) * factor, {1, 0}))});
    const Function optimized = optimize(original, {.product_dtype = DType::F16});
    EXPECT_EQ(count_of(optimized, Primitive::Convert), factor == 1 ? 2 : 0);
    EXPECT_TRUE(agree(original, optimized, kHalfRounding));
  }
}

TEST(PadProducts, GivesALargeOneWholeRuns) {
  Builder builder;
  const Value x = builder.parameter({DType::F16, {256, 67}});
  const Function odd = builder.finish({matmul(x, random_weights(builder, {67, 14601}, DType::F16))});
  const Function padded = pad_products(odd, [](Primitive, ProductSides sides) {
    return ProductSides{round_up(sides.depth, 8), round_up(sides.columns, 8)};
  });
  for (const Instruction& instruction : padded.instructions) {
    if (instruction.primitive != Primitive::MatMul) continue;
    EXPECT_EQ(padded[instruction.operands[1]].type.shape, (Shape{72, 14608}));
  }
  EXPECT_TRUE(agree(odd, padded));
}

TEST(FoldConstants, MultipliesATableOfPositionsByAWeightOnce) {
  Builder builder;
  const Value projected = matmul(random_weights(builder, {512, 768}), random_weights(builder, {768, 768}));
  const Function function = builder.finish({builder.parameter(projected.type()) + projected});
  EXPECT_EQ(count_of(fold_constants(function), Primitive::MatMul), 0);
}

}  // namespace
}  // namespace graphrun::ir::test
