// The one table of op cases. Every case runs on every device, and its CUDA is compiled for several targets.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "graph/builder.h"
#include "graph/compare.h"

namespace graphrun::test {

struct OpCase {
  std::string name;  // an identifier
  std::vector<Tensor> inputs;
  std::function<Vars(GraphBuilder&, const Vars&)> build;

  /// Worked out apart from graphrun. Without them, the devices are compared with the interpreter.
  std::vector<Tensor> expected;

  Graph graph() const;
  std::vector<NamedTensor> named_inputs() const;
};

/// A case of one node. Its inputs are `inputs`, which are fed at run time, and then `constants`.
OpCase op_case(std::string name, std::string op, std::vector<Tensor> inputs, std::vector<Tensor> constants,
               Attributes attributes, std::vector<Tensor> expected);

/// A case of one input and one output, which the interpreter judges.
OpCase unary_case(std::string name, Tensor input, const std::function<Var(Var)>& function);

Tensor f32(Shape shape, const std::vector<float>& values);
Tensor i64(Shape shape, const Integers& values);
Tensor bools(Shape shape, const Integers& values);
inline Tensor ints(const Integers& values) { return Tensor::integers(values); }

/// Seeded values: floats in [-1, 1), integers in [-9, 10) or [0, 10).
Tensor noise(Shape shape, DType dtype = DType::F32, uint64_t seed = 1);

/// All cases of all files in this folder.
const std::vector<OpCase>& all_op_cases();

using OpCases = std::vector<OpCase>;

}  // namespace graphrun::test
