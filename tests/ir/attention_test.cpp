#include <cmath>
#include <limits>

#include "ir/math.h"
#include "ir/movement.h"
#include "ir/text.h"
#include "tests/ir/pass_checks.h"

namespace graphrun::ir::test {
namespace {

constexpr float kLowest = std::numeric_limits<float>::lowest();

Value transposed(Value x) { return swap_axes(x, -1, -2); }

/// Two sequences of five tokens in three heads. The mask hides two keys of the first, and all of the second.
class Attention : public ::testing::Test {
 protected:
  Value heads() {
    return transpose(reshape(builder.parameter({DType::F32, {2, 5, 12}}), {2, 5, 3, 4}), {0, 2, 1, 3});
  }
  Value scores() const { return matmul(q, transposed(k)); }
  Value attend(Value logits) const { return matmul(softmax(logits, -1), v); }
  Value attend_guarded(Value logits) const {
    const Value weights = softmax(logits, -1);
    return matmul(select(is_nan(weights), 0, weights), v);
  }

  Function optimized(const Values& results, int expected_count, Tolerance tolerance = kRounding) {
    const Function original = builder.finish(results);
    Function result = optimize(original, {.fuses_attention = any_attention});
    EXPECT_EQ(count_of(result, Primitive::Attention), expected_count) << to_text(result);
    const Tensor flags = Tensor::of<int>({2, 1, 1, 5}, {1, 0, 1, 1, 0, 0, 0, 0, 0, 0}).cast(DType::Bool);
    EXPECT_TRUE(agree(original, result, tolerance, {flags}));
    return result;
  }

  Builder builder;
  const Value mask = builder.parameter({DType::Bool, {2, 1, 1, 5}});
  const Value q = heads();
  const Value k = heads();
  const Value v = heads();
};

TEST_F(Attention, AbsorbsScalesAndReadsViewsOfMergedHeads) {
  const auto merged = [](Value x) { return reshape(x, {6, x.dim(-2), x.dim(-1)}); };
  const Value keys = reshape(transposed(merged(k)), {2, 3, 4, 5}) * 0.5;
  const Value logits = reshape(matmul(merged(q * 3), merged(keys)), {2, 3, 5, 5}) / 12;
  const Value weights = softmax(merged(logits + (1 - convert(mask, DType::F32)) * kLowest), -1);
  const Function expected = parse_function(R"(
    %0 = parameter index=0 : bool[2,1,1,5]
    %1 = parameter index=1 : f32[2,5,12]
    %2 = parameter index=2 : f32[2,5,12]
    %3 = parameter index=3 : f32[2,5,12]
    %4 = reshape %1 : f32[2,5,3,4]
    %5 = transpose %4 axes=[0,2,1,3] : f32[2,3,5,4]
    %6 = reshape %2 : f32[2,5,3,4]
    %7 = transpose %6 axes=[0,2,1,3] : f32[2,3,5,4]
    %8 = reshape %3 : f32[2,5,3,4]
    %9 = transpose %8 axes=[0,2,1,3] : f32[2,3,5,4]
    %10 = convert %0 : f32[2,1,1,5]
    %11 = constant [1] : f32[1,1,1,1]
    %12 = broadcast %11 : f32[2,1,1,5]
    %13 = sub %12, %10 : f32[2,1,1,5]
    %14 = constant [-3.4028235e+38] : f32[1,1,1,1]
    %15 = broadcast %14 : f32[2,1,1,5]
    %16 = mul %13, %15 : f32[2,1,1,5]
    %17 = broadcast %16 : f32[2,3,5,5]
    %18 = attention %5, %7, %9, %17 scale=0.125 : f32[2,3,5,4]
    %19 = reshape %18 : f32[6,5,4]
    return %19)");
  EXPECT_EQ(to_text(optimized({matmul(weights, merged(v))}, 1)), to_text(expected));
}

TEST_F(Attention, AbsorbsASoftCapBeforeTheMask) {
  const Value capped = tanh(matmul(q * 4, transposed(k)) / 3) * 3;
  EXPECT_NE(to_text(optimized({attend(select(mask, capped, kLowest) * 0.5)}, 1)).find("scale=2 cap=1.5"),
            std::string::npos);
}

TEST_F(Attention, LeavesASoftCapAfterTheMask) {
  optimized({attend(tanh(select(mask, scores(), kLowest)))}, 0);
}

TEST_F(Attention, AcceptsASoftmaxThatDivides) {
  const Value weights = exp(scores() - reduce(Combiner::Max, scores(), {-1}));
  optimized({matmul(weights / sum(weights, {-1}), v)}, 1);
}

TEST_F(Attention, ScalesABiasThatComesBeforeTheScale) {
  optimized({attend((scores() - random_weights(builder, {3, 5, 5})) * 0.3 + random_weights(builder, {5}))},
            1);
}

TEST_F(Attention, TakesSelectsWithAnyFill) {
  optimized({attend(select(mask, scores(), kLowest)), attend(select(~mask, -1e5, scores() * 2)),
             attend(select(mask, scores() + random_weights(builder, {5, 5}), -INFINITY)),
             attend(select(mask, scores(), -3)),
             attend(select(mask, scores(), -100) + random_weights(builder, {5}))},
            5);
}

TEST_F(Attention, ASelectHidesAKeyOfNaNAndASumDoesNot) {
  const Value spoiled = matmul(q, transposed(select(transposed(mask), k, NAN)));
  const Value bias = select(mask, builder.scalar(DType::F32, 0), kLowest);
  const Value causal = less_equal(builder.iota(5), along_axis(builder.iota(5), 0, 2));
  optimized({attend(select(mask, spoiled, kLowest)), attend(spoiled + bias),
             attend_guarded(spoiled * 2 + bias), attend(select(causal, spoiled, kLowest) + bias),
             attend(select(causal, select(mask, spoiled, -1e9), -1e9))},
            5);
}

TEST_F(Attention, LooksThroughConversions) {
  const auto half = [](Value x) { return convert(x, DType::F16); };
  const Value upcast = matmul(widen(half(q)), transposed(widen(half(k))));
  optimized({matmul(softmax(matmul(half(q), transposed(half(k))) * 0.5, -1), half(v)),
             matmul(half(softmax(upcast, -1)), half(v))},
            2, {.of_largest = 4e-3});
}

TEST_F(Attention, WidensQueriesAndKeysThatAreNarrowerThanTheValues) {
  const Value narrow = matmul(convert(q, DType::F16), transposed(convert(k, DType::F16)));
  optimized({attend(widen(narrow) + select(mask, builder.scalar(DType::F32, 0), -100))}, 1,
            Tolerance::usual_for(DType::F16));
}

TEST_F(Attention, AFillMayOverflowANarrowerDtype) {
  const auto half = [](Value x) { return convert(x, DType::F16); };
  const Value upcast = matmul(widen(half(q)), transposed(widen(half(k))));
  optimized({matmul(softmax(half(select(mask, upcast, -1e9)), -1), half(v))}, 1, {.of_largest = 4e-3});
}

TEST_F(Attention, AbsorbsTheGuardOfRowsThatAreHidden) {
  const Value bias = select(mask, builder.scalar(DType::F32, 0), -INFINITY);
  const Function result = optimized({attend_guarded(scores() + bias)}, 1);
  EXPECT_EQ(count_of(result, Primitive::Equal), 0);
  EXPECT_EQ(to_text(parse_function(to_text(result))), to_text(result));
}

class Windows : public Attention {
 protected:
  Value hiding(Value seen, Scalar fill = -INFINITY) {
    return select(seen, builder.scalar(DType::F32, 0), fill);
  }

  /// The attention's settings, and how many operands it has.
  std::string found_in(Value output) {
    for (const Instruction& each : optimized({output}, 1).instructions) {
      if (each.primitive == Primitive::Attention)
        return std::to_string(each.operands.size()) + settings_text(each);
    }
    return "";
  }

  const Value query = reshape(builder.iota(5), {5, 1});
  const Value key = builder.iota(5);
};

TEST_F(Windows, ComeFromComparedPositions) {
  EXPECT_EQ(found_in(attend(scores() + hiding(less_equal(key, query) & less(query - 3, key), kLowest))),
            "3 before=2 after=0");
}

TEST_F(Windows, ComeFromAMaskThatSelects) {
  EXPECT_EQ(found_in(attend(select(less(query, key), -1e9, scores()))), "3 after=0");
}

TEST_F(Windows, ComeFromASliceOfATriangle) {
  Tensor triangle = Tensor::full({DType::Bool, {80, 80}}, 0);
  for (int64_t i = 0; i < triangle.size(); ++i) triangle.set(i, i % 80 <= i / 80);
  const Value seen = slice_axis(slice_axis(builder.constant(triangle), 0, 1, 5), 1, 0, 5);
  EXPECT_EQ(found_in(attend(scores() + hiding(seen))), "3 after=1");
}

TEST_F(Windows, LeaveThePadding) {
  EXPECT_EQ(found_in(attend_guarded(scores() + hiding(less_equal(key, query) & mask))),
            "4 guarded=true after=0");
}

// The second sequence is all padding, so its rows weigh every key alike, later ones too.
TEST_F(Windows, AreNotTakenFromAFiniteMaskThatMayHideARow) {
  EXPECT_EQ(found_in(attend(scores() + hiding(less_equal(key, query) & mask, kLowest))), "4");
}

TEST_F(Windows, AreNotTakenFromOtherSlopes) {
  EXPECT_EQ(found_in(attend(scores() + hiding(less_equal(key, query + query)))), "4");
}

TEST_F(Attention, LeavesOtherAxesAndSharedWeights) {
  const Value weights = softmax(scores(), -1);
  optimized({matmul(softmax(scores(), -2), v), matmul(weights, v), weights}, 0);
}

TEST_F(Attention, AsksTheDevice) {
  const auto refuses = [](std::span<const TensorType>) { return false; };
  EXPECT_EQ(
      count_of(optimize(builder.finish({attend(scores())}), {.fuses_attention = refuses}), Primitive::MatMul),
      2);
}

}  // namespace
}  // namespace graphrun::ir::test
