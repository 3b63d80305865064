// The graph is built again, instruction by instruction. Where one states a size that some earlier value has,
// it is given that value's Dim.
#include "tests/random_graphs/varying_graph.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>

#include "graph/error.h"
#include "graph/limits.h"
#include "ir/builder.h"
#include "tests/support/dice.h"

namespace graphrun::test {
namespace {

using ir::Dim;
using ir::Dims;
using ir::Primitive;

/// As a high power of one symbol is. The planner fixes the sizes of such a stage.
bool is_typically_huge(const ir::Instruction& instruction) {
  double count = 1;
  for (const int64_t extent : instruction.dims().typical()) count *= static_cast<double>(extent);
  return count > static_cast<double>(limits::kElements);
}

class Generalizer {
 public:
  explicit Generalizer(const Integers& examples) : examples_(examples) {
    std::vector<ir::SizeScope::Symbol> symbols;
    for (const int64_t example : examples) symbols.push_back({example, symbols.empty() ? 251 : 31});
    scope_ = std::make_shared<ir::SizeScope>(symbols);
    for (int i = 0; i < std::ssize(examples); ++i) known_[examples[i]] = scope_->symbol(i);
  }

  VaryingGraph generalize(const RandomGraph& graph) {
    ir::Values values;
    for (const ir::Instruction& instruction : graph.function.instructions) {
      ir::Values operands;
      for (const ir::Id operand : instruction.operands) operands.push_back(values[operand]);
      const bool is_parameter = instruction.primitive == Primitive::Parameter;
      values.push_back(is_parameter ? parameter(graph.arguments[instruction.settings.index])
                                    : rebuilt(instruction, operands));
      for (const Dim& extent : values.back().dims()) {
        if (!extent.is_static() && extent.example() > 1) known_.try_emplace(extent.example(), extent);
      }
    }
    ir::Values results;
    for (const ir::Id result : graph.function.results) results.push_back(values[result]);
    return {{builder_.finish(results), arguments_, graph.options}, scope_, examples_};
  }

 private:
  Dims recognized(const Shape& shape) const {
    Dims dims;
    for (const int64_t extent : shape) dims.push_back(known_.contains(extent) ? known_.at(extent) : extent);
    return dims;
  }

  ir::Value parameter(const Tensor& argument) {
    arguments_.push_back(argument);
    return builder_.parameter(argument.dtype(), recognized(argument.shape()));
  }

  /// One axis takes up what the others leave.
  Dims reshaped(const Shape& shape, const Dim& count) const {
    for (const Dims& guess : {recognized(shape), Dims(shape)}) {
      if (guess.count() == count) return guess;
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        Dims dims = guess;
        dims[axis] = 1;
        const std::optional<Dim> rest = shape[axis] > 1 ? count.divided_exactly(dims.count()) : std::nullopt;
        if (!rest) continue;
        dims[axis] = *rest;
        return dims;
      }
    }
    return shape;
  }

  /// It stays as far from both ends.
  static void stretch_slice(ir::Operation& slice, const Dims& whole) {
    Dims dims = slice.dims();
    Dims starts = slice.offsets();
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      const Dim growth = whole[axis] - whole[axis].example();
      const int64_t stride = slice.settings.strides[axis];
      if (stride < 0 || (dims[axis] == 1 && starts[axis] != 0)) starts[axis] = starts[axis] + growth;
      if (dims[axis] != 1) dims[axis] = dims[axis] + growth / std::abs(stride);
    }
    slice.set_dims(dims).set_offsets(starts);
  }

  ir::Value rebuilt(ir::Instruction instruction, const ir::Values& operands) {
    const Shape shape = instruction.type.shape;
    if (instruction.constant) {
      const bool varies = !recognized(shape).is_static();
      return varies ? parameter(instruction.constant->value()) : builder_.constant(*instruction.constant);
    }
    if (instruction.primitive == Primitive::Iota) instruction.set_dims(recognized(shape));
    if (instruction.primitive == Primitive::Reshape)
      instruction.set_dims(reshaped(shape, operands[0].count()));
    if (instruction.primitive == Primitive::Slice) stretch_slice(instruction, operands[0].dims());
    if (instruction.primitive == Primitive::Broadcast) {
      Dims dims = recognized(shape);
      for (int64_t axis = 0; axis < operands[0].rank(); ++axis) {
        if (operands[0].extent(axis).example() != 1) dims[axis] = operands[0].extent(axis);
      }
      instruction.set_dims(dims);
    }
    return builder_.add(instruction, operands);
  }

  const Integers examples_;
  std::shared_ptr<ir::SizeScope> scope_;
  std::map<int64_t, Dim> known_;
  ir::Builder builder_;
  std::vector<Tensor> arguments_;
};

}  // namespace

RandomGraph VaryingGraph::at(ir::Sizes sizes) const {
  RandomGraph bound{ir::bound(graph.function, sizes), {}, graph.options};
  for (TensorType& type : bound.function.parameters) {
    std::ranges::replace(type.shape, kUnknownDim, 0);  // of one that nothing reads
    const Tensor& original = graph.arguments[bound.arguments.size()];
    Tensor& argument = bound.arguments.emplace_back(Tensor::uninitialized(type));
    for (int64_t i = 0; i < argument.size(); ++i) argument.set(i, original.at(i % original.size()));
  }
  return bound;
}

std::optional<VaryingGraph> with_varying_sizes(const RandomGraph& graph, uint64_t seed) {
  std::set<int64_t> distinct;
  for (const Tensor& argument : graph.arguments) {
    if (argument.size() == 0) return std::nullopt;
    distinct.insert(argument.shape().begin(), argument.shape().end());
  }
  distinct.erase(1);
  const Integers sizes = Dice(seed).shuffled({distinct.begin(), distinct.end()});
  for (const size_t count : {2, 1}) {
    for (size_t first = 0; first + count <= sizes.size(); ++first) {
      try {
        const std::span examples = std::span(sizes).subspan(first, count);
        VaryingGraph varying = Generalizer({examples.begin(), examples.end()}).generalize(graph);
        if (std::ranges::any_of(varying.graph.function.instructions, is_typically_huge)) continue;
        if (!std::ranges::all_of(varying.graph.function.instructions, &ir::Instruction::is_static))
          return varying;
      } catch (const ir::Replan&) {
        continue;  // some instruction needs one of these to stay
      }
    }
  }
  return std::nullopt;
}

}  // namespace graphrun::test
