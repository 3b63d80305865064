// What the tests of the passes share.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "graph/compare.h"
#include "ir/builder.h"
#include "ir/passes/passes.h"

namespace graphrun::ir::test {

using Pass = std::function<Function(const Function&)>;

inline constexpr Tolerance kRounding{.of_largest = 1e-5};

inline bool any_attention(std::span<const TensorType>) { return true; }

/// Runs both functions on the interpreter, on random arguments unless some are given.
::testing::AssertionResult agree(const Function& original, const Function& optimized,
                                 Tolerance tolerance = kRounding, std::vector<Tensor> arguments = {});

/// Expects the pass to turn one text into the other, and to keep the numbers.
void expect_rewrite(const Pass& pass, const std::string& before, const std::string& after,
                    Tolerance tolerance = kRounding);

inline void expect_unchanged(const Pass& pass, const std::string& text) { expect_rewrite(pass, text, text); }

int count_of(const Function& function, Primitive primitive);

/// Random, and different on each call.
Value random_weights(Builder& builder, const Shape& shape, DType dtype = DType::F32);

}  // namespace graphrun::ir::test
