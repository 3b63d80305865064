#include "tests/ir/pass_checks.h"

#include <algorithm>

#include "graph/random.h"
#include "ir/interpreter.h"
#include "ir/text.h"

namespace graphrun::ir::test {

::testing::AssertionResult agree(const Function& original, const Function& optimized, Tolerance tolerance,
                                 std::vector<Tensor> arguments) {
  verify(optimized);
  while (arguments.size() < original.parameters.size())
    arguments.push_back(random_tensor(original.parameters[arguments.size()], arguments.size() + 1, -2, 2));
  const std::vector<Tensor> expected = interpret(original, arguments);
  const std::vector<Tensor> actual = interpret(optimized, arguments);
  for (size_t i = 0; i < expected.size(); ++i) {
    if (const auto difference = find_difference(actual.at(i), expected[i], tolerance)) {
      return ::testing::AssertionFailure() << "result " << i << ": " << *difference << "\n"
                                           << to_text(original) << "became\n"
                                           << to_text(optimized);
    }
  }
  return ::testing::AssertionSuccess();
}

void expect_rewrite(const Pass& pass, const std::string& before, const std::string& after,
                    Tolerance tolerance) {
  const Function original = parse_function(before);
  const Function optimized = pass(original);
  EXPECT_EQ(to_text(optimized), to_text(parse_function(after)));
  EXPECT_TRUE(agree(original, optimized, tolerance));
}

int count_of(const Function& function, Primitive primitive) {
  return static_cast<int>(std::ranges::count(function.instructions, primitive, &Instruction::primitive));
}

Value random_weights(Builder& builder, const Shape& shape, DType dtype) {
  static uint64_t seed = 100;
  return builder.constant(random_tensor({dtype, shape}, ++seed, -0.5, 0.5));
}

}  // namespace graphrun::ir::test
