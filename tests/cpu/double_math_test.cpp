// The inline functions of f64 against the C library in long double.
#include "codegen/cpu/emit/double_math.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <numbers>
#include <random>

#include "codegen/cpu/llvm/compiler.h"
#include "codegen/cpu/llvm/loader.h"

namespace graphrun::codegen::cpu {
namespace {

struct DoubleFunction {
  const char* name;
  Value (*emit)(Value);
  long double (*exact)(long double);
};

const DoubleFunction kDoubleFunctions[] = {{"exp", emit_double_exp, std::exp},
                                           {"tanh", emit_double_tanh, std::tanh},
                                           {"log", emit_double_log, std::log},
                                           {"sin", emit_double_sin, std::sin},
                                           {"cos", emit_double_cos, std::cos}};

std::vector<double> double_operands() {
  std::vector<double> values{0.0,     -0.0,         1,     INFINITY, -INFINITY, NAN, DBL_MAX,
                             DBL_MIN, DBL_TRUE_MIN, 709.7, -745,     -1e9};
  std::mt19937_64 random(1);
  for (int i = 1; i < 40'000; ++i) {
    const double unit = std::uniform_real_distribution(-1.0, 1.0)(random);
    values.insert(values.end(),
                  {std::bit_cast<double>(random()), unit, 1 + unit / i, 760 * unit,
                   std::ldexp(unit, i % 60 - 38), 16 * i * std::numbers::pi / 2 + (i % 2) * unit / 1e8});
  }
  values.resize(values.size() / 16 * 16);
  return values;
}

/// Zeros must have the right sign.
double double_ulps_off(double result, long double exact) {
  const auto rounded = static_cast<double>(exact);
  if (std::isnan(rounded) || std::isnan(result))
    return std::isnan(rounded) == std::isnan(result) ? 0 : INFINITY;
  if (std::isinf(rounded) || exact == 0)
    return std::bit_cast<uint64_t>(result) == std::bit_cast<uint64_t>(rounded) ? 0 : INFINITY;
  return static_cast<double>(
      std::abs(result - exact) /
      std::ldexp(static_cast<long double>(DBL_EPSILON), std::max(std::ilogb(rounded), DBL_MIN_EXP - 1)));
}

TEST(InlineDoubleMath, StaysWithinThreeUlpsOnEachInstructionSet) {
  const std::vector<double> operands = double_operands();
  for (const Isa isa : {kSse2, kAvx2, kAvx512}) {
    if (!host_isa().features.includes(isa.features)) continue;
    for (const DoubleFunction& function : kDoubleFunctions) {
      const auto emit = [&](Builder& builder) {
        const Pointer values = builder.pointer_argument(0, DType::F64);
        builder.loop(0, std::ssize(operands), isa.float_lanes(),
                     [&](Value i) { store(values + i, function.emit(load(values + i, isa.float_lanes()))); });
      };
      std::vector<double> results = operands;
      double* const start = results.data();
      LoadedCode(Compilation(isa, emit).object_code()).entry()(static_cast<const void*>(&start));
      for (size_t i = 0; i < operands.size(); ++i) {
        ASSERT_LE(double_ulps_off(results[i], function.exact(operands[i])), 3)
            << function.name << " of " << operands[i] << " with " << isa.name;
      }
    }
  }
}

}  // namespace
}  // namespace graphrun::codegen::cpu
