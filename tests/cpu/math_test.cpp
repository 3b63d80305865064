// The inline functions against the C library in f64, on each instruction set that this machine has.
#include "codegen/cpu/emit/math.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cfloat>
#include <cmath>
#include <numbers>
#include <optional>

#include "codegen/cpu/llvm/compiler.h"
#include "codegen/cpu/llvm/loader.h"

namespace graphrun::codegen::cpu {
namespace {

struct MathFunction {
  const char* name;
  Value (*emit)(Value);
  double (*exact)(double);
  double most_ulps;
  float saturates_from;
};

const MathFunction kMathFunctions[] = {
    {"exp", emit_exp, std::exp, 1.5, NAN},
    {"exp_of_negative", [](Value x) { return emit_exp_of_negative(at_most(x, 0)); },
     [](double x) { return std::exp(std::min(x, 0.0)); }, 1.5, NAN},
    {"exp_beside_one", [](Value x) { return emit_exp_beside_one(x) + 1; },
     [](double x) { return std::exp(x) + 1; }, 2, NAN},
    {"log", emit_log, std::log, 1.5, NAN},
    {"tanh", emit_tanh, std::tanh, 7, 10},
    {"erf", emit_erf, std::erf, 8, 4.5},
    {"expm1", emit_expm1, std::expm1, 3, NAN},
    {"log1p", emit_log1p, std::log1p, 3, NAN},
    {"atan", [](Value x) { return emit_atan2(x, x.like(1)); }, std::atan, 3, NAN},
    {"sin", emit_sin, std::sin, 3, INFINITY},
    {"cos", emit_cos, std::cos, 3, INFINITY},
    {"tan", emit_tan, std::tan, 5, NAN},
    {"asin", emit_asin, std::asin, 3, NAN},
    {"acos", emit_acos, std::acos, 3, NAN},
    {"sinh", emit_sinh, std::sinh, 3, NAN},
    {"cosh", emit_cosh, std::cosh, 3, NAN},
    {"asinh", emit_asinh, std::asinh, 3, NAN},
    {"acosh", emit_acosh, std::acosh, 3, NAN},
    {"atanh", emit_atanh, std::atanh, 3, NAN},
};

struct ArrayCall {
  float* values;
  int64_t count;
};

class InlineMath : public ::testing::TestWithParam<std::tuple<Isa, MathFunction>> {
 protected:
  void SetUp() override {
    const Isa isa = std::get<0>(GetParam());
    if (!host_isa().features.includes(isa.features)) GTEST_SKIP() << "this machine lacks " << to_string(isa);
    const auto emit = [&](Builder& builder) {
      const Pointer values = builder.pointer_argument(offsetof(ArrayCall, values), DType::F32);
      builder.loop(0, builder.integer_argument(offsetof(ArrayCall, count)), isa.float_lanes(),
                   [&](Value i) { store(values + i, function_.emit(load(values + i, isa.float_lanes()))); });
    };
    code_.emplace(Compilation(isa, emit).object_code());
  }

  std::vector<float> evaluate(std::vector<float> values) const {
    const int64_t count = std::ssize(values);
    values.resize(count + kAvx512.float_lanes());
    const ArrayCall call{values.data(), count};
    code_->entry()(&call);
    return values;
  }

  /// Over every `step`th bit pattern.
  void expect_within_bound(uint64_t step) const {
    double worst = 0;
    float worst_input = 0;
    for (uint64_t bits = 0; bits <= UINT32_MAX;) {
      std::vector<float> inputs;
      for (; inputs.size() < 65536 && bits <= UINT32_MAX; bits += step)
        inputs.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
      const std::vector<float> results = evaluate(inputs);
      for (size_t i = 0; i < inputs.size(); ++i) {
        const double error = ulps_off(inputs[i], results[i]);
        if (error <= worst) continue;
        worst = error;
        worst_input = inputs[i];
      }
    }
    RecordProperty("worst_ulps", std::to_string(worst));
    EXPECT_LE(worst, function_.most_ulps) << "at " << worst_input;
  }

  double ulps_off(float input, float result) const {
    const double exact = function_.exact(input);
    const auto rounded = static_cast<float>(exact);
    if (std::isnan(exact) || std::isnan(result))
      return std::isnan(exact) == std::isnan(result) ? 0 : INFINITY;
    if (std::isinf(rounded) || std::abs(input) >= function_.saturates_from)
      return result == rounded ? 0 : INFINITY;
    if (!std::isnan(function_.saturates_from) && std::abs(result) > 1) return INFINITY;
    return std::abs(result - exact) /
           std::ldexp(double{FLT_EPSILON}, std::max(std::ilogb(rounded), FLT_MIN_EXP - 1));
  }

  const MathFunction function_ = std::get<1>(GetParam());
  std::optional<LoadedCode> code_;
};

TEST_P(InlineMath, StaysWithinItsBound) { expect_within_bound(16411); }

// Takes minutes: run it with --gtest_also_run_disabled_tests.
TEST_P(InlineMath, DISABLED_StaysWithinItsBoundEverywhere) { expect_within_bound(1); }

TEST_P(InlineMath, KeepsSpecialValues) {
  const std::vector<float> inputs = {0.0F, -0.0F, INFINITY, -INFINITY, NAN, -NAN};
  const std::vector<float> results = evaluate(inputs);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto expected = static_cast<float>(function_.exact(inputs[i]));
    if (std::isnan(expected)) {
      EXPECT_TRUE(std::isnan(results[i])) << "at " << inputs[i];
    } else {
      EXPECT_EQ(std::bit_cast<uint32_t>(results[i]), std::bit_cast<uint32_t>(expected)) << "at " << inputs[i];
    }
  }
}

TEST_P(InlineMath, StaysWithinItsBoundNearMultiplesOfAQuarterTurn) {
  std::vector<float> inputs;
  for (int turn = 1; turn < 700000; turn += 7)
    inputs.push_back(static_cast<float>(turn * std::numbers::pi / 2));
  const std::vector<float> results = evaluate(inputs);
  for (size_t i = 0; i < inputs.size(); ++i)
    ASSERT_LE(ulps_off(inputs[i], results[i]), function_.most_ulps) << "at " << inputs[i];
}

/// The results of a function of two operands, at all pairs of numbers that are special, near or far apart.
void for_each_pair(Value (*emit)(Value, Value), const std::function<void(float, float, float)>& check) {
  const LoadedCode code(Compilation(host_isa(), [&](Builder& builder) {
                          const Pointer x = builder.pointer_argument(offsetof(ArrayCall, values), DType::F32);
                          store(x, emit(load(x), load(x + 1)));
                        }).object_code());
  std::vector<float> numbers = {0, FLT_TRUE_MIN, FLT_MIN, 1, 1 - FLT_EPSILON / 2, 3, FLT_MAX, INFINITY, NAN};
  for (int power = -40; power <= 40; ++power) numbers.push_back(std::pow(1.37F, static_cast<float>(power)));
  for (const float whole : {2.0F, 5.0F, 15.0F, 127.0F, 16777215.0F}) numbers.push_back(whole);
  for (size_t i = numbers.size(); i-- > 0;) numbers.push_back(-numbers[i]);
  for (const float a : numbers) {
    for (const float b : numbers) {
      std::array pair{a, b};
      const ArrayCall call{pair.data(), 1};
      code.entry()(&call);
      SCOPED_TRACE(::testing::Message() << "at " << a << " and " << b);
      check(a, b, pair[0]);
    }
  }
}

TEST(InlineAtan2, StaysWithinItsBoundInEachQuadrant) {
  for_each_pair(emit_atan2, [](float y, float x, float angle) {
    const float expected = std::atan2(y, x);
    ASSERT_EQ(std::isnan(angle), std::isnan(expected));
    if (std::isnan(expected)) return;
    EXPECT_LE(std::abs(int64_t{std::bit_cast<int32_t>(angle)} - std::bit_cast<int32_t>(expected)), 3);
  });
}

TEST(InlinePow, StaysWithinItsBoundAndKeepsSpecialValues) {
  for_each_pair(emit_pow, [](float x, float y, float power) {
    const double exact = std::pow(double{x}, double{y});
    const auto expected = static_cast<float>(exact);
    ASSERT_EQ(std::isnan(power), std::isnan(expected));
    if (std::isnan(expected)) return;
    EXPECT_LE(std::abs(int64_t{std::bit_cast<int32_t>(power)} - std::bit_cast<int32_t>(expected)),
              exact == expected ? 0 : 1);
  });
}

TEST(InlineFmod, IsExact) {
  for_each_pair(emit_fmod, [](float x, float divisor, float rest) {
    const float expected = std::fmod(x, divisor);
    ASSERT_EQ(std::isnan(rest), std::isnan(expected));
    if (std::isnan(expected)) return;
    EXPECT_EQ(std::bit_cast<int32_t>(rest), std::bit_cast<int32_t>(expected));
  });
}

TEST(Decay, StaysWithinItsBoundAndEndsAtZero) {
  constexpr double kScale = 0.3;
  const LoadedCode code(Compilation(host_isa(), [](Builder& builder) {
                          const Pointer x = builder.pointer_argument(offsetof(ArrayCall, values), DType::F32);
                          store(x, emit_decay(load(x), kScale));
                        }).object_code());
  const auto decay = [&](float x) {
    const ArrayCall call{&x, 1};
    code.entry()(&call);
    return x;
  };
  for (int step = 0; step < 40000; ++step) {
    const float x = static_cast<float>(step) / -97;
    ASSERT_NEAR(decay(x), std::exp(kScale * x), 2 * FLT_EPSILON) << "at " << x;
  }
  EXPECT_EQ(decay(0), 1);
  EXPECT_GT(decay(-225), 0x1p-100);
  EXPECT_EQ(decay(-235), 0);
  EXPECT_EQ(decay(-INFINITY), 0);
  EXPECT_TRUE(std::isnan(decay(NAN)));
}

INSTANTIATE_TEST_SUITE_P(, InlineMath,
                         ::testing::Combine(::testing::ValuesIn(kIsas), ::testing::ValuesIn(kMathFunctions)),
                         [](const auto& info) {
                           return to_string(std::get<0>(info.param)) + "_" + std::get<1>(info.param).name;
                         });

}  // namespace
}  // namespace graphrun::codegen::cpu
