// Multiplies a matrix once by all the constant matrices that it meets, such as attention's three projections.
//
//   %1 = add (matmul %x, %wq), %bq              %0 = add (matmul %x, concat(%wq, %wk)), concat(%bq, %bk)
//   %2 = add (matmul %x, %wk), %bk      =>      %1 = slice %0
//                                               %2 = slice %0
//
// Packed weights are merged likewise, where they are encoded alike.
#include <algorithm>
#include <map>
#include <unordered_map>

#include "ir/math.h"
#include "ir/movement.h"
#include "ir/passes/constants.h"
#include "ir/passes/passes.h"
#include "ir/passes/rewriter.h"

namespace graphrun::ir {
namespace {

constexpr Id kNoInstruction = -1;

/// A matmul with constant weights, and the constant row that its only reader adds, perhaps after a reshape.
struct Projection {
  Id matmul = kNoInstruction;
  Id bias = kNoInstruction;
  Id result = kNoInstruction;
};

/// Of two products with the same left operand.
bool may_merge(const Function& function, const Instruction& a, const Instruction& b) {
  if (a.primitive != b.primitive || a.operands.size() != b.operands.size()) return false;
  if (a.primitive == Primitive::MatMul) return true;
  const auto dtype_of = [&](Id id) { return function[id].type.dtype; };
  return a.as<PackedSettings>() == b.as<PackedSettings>() &&
         std::ranges::equal(a.operands, b.operands, {}, dtype_of, dtype_of) &&
         (a.as<PackedSettings>().has_table == 0 || a.operands.back() == b.operands.back());
}

/// By the first product of each group.
std::map<Id, std::vector<Projection>> find_projections(const Function& function) {
  const std::vector<bool> is_constant = find_constants(function);
  const std::vector<int> uses = count_uses(function);
  std::vector<Id> only_reader(function.size(), kNoInstruction);
  for (Id id = 0; id < function.size(); ++id) {
    for (const Id operand : function[id].operands)
      only_reader[operand] = uses[operand] == 1 ? id : kNoInstruction;
  }
  const auto is_read_by = [&](Id id, Primitive primitive) {
    return only_reader[id] != kNoInstruction && function[only_reader[id]].primitive == primitive;
  };

  const auto projection_of = [&](Id matmul) -> Projection {
    const Id product = is_read_by(matmul, Primitive::Reshape) ? only_reader[matmul] : matmul;
    const Shape& shape = function[product].type.shape;
    if (is_read_by(product, Primitive::Add) && !shape.empty() &&
        shape.back() == function[matmul].type.shape[1]) {
      const Instruction& sum = function[only_reader[product]];
      Id bias = sum.operands[sum.operands[0] == product ? 1 : 0];
      if (function[bias].primitive == Primitive::Broadcast) bias = function[bias].operands[0];
      const Dims row = function[bias].dims();
      if (is_constant[bias] && row.count() == row.back()) return {matmul, bias, only_reader[product]};
    }
    return {matmul, kNoInstruction, matmul};
  };

  std::map<Id, std::vector<Projection>> projections;
  std::unordered_map<Id, std::vector<Id>> firsts;  // by their left operand
  for (Id id = 0; id < function.size(); ++id) {
    const Instruction& product = function[id];
    if ((product.primitive != Primitive::MatMul && product.primitive != Primitive::PackedMatMul) ||
        product.type.rank() != 2 || !is_float(product.type.dtype) || is_constant[id] ||
        !std::all_of(product.operands.begin() + 1, product.operands.end(),
                     [&](Id w) { return is_constant[w]; }))
      continue;
    std::vector<Id>& known = firsts[product.operands[0]];
    const auto first =
        std::ranges::find_if(known, [&](Id other) { return may_merge(function, function[other], product); });
    projections[first != known.end() ? *first : known.emplace_back(id)].push_back(projection_of(id));
  }
  std::erase_if(projections, [](const auto& entry) { return entry.second.size() < 2; });
  return projections;
}

Value multiply_once(Rewriter& rewriter, const Function& function, Value first,
                    const std::vector<Projection>& group) {
  const bool is_packed = first.is(Primitive::PackedMatMul);
  const bool has_table = is_packed && first.definition().as<PackedSettings>().has_table != 0;
  Values operands = operands_of(first);
  for (size_t operand = 1; operand < operands.size() - (has_table ? 1 : 0); ++operand) {
    Values parts;
    for (const Projection& projection : group)
      parts.push_back(rewriter.rewritten(function[projection.matmul].operands[operand]));
    operands[operand] = concat(parts, is_packed ? 0 : 1);
  }
  Values biases;
  for (const Projection& projection : group) {
    // Adding -0 changes no number, not even -0.
    const Value bias = projection.bias == kNoInstruction ? first.builder->scalar(first.dtype(), -0.0)
                                                         : flatten(rewriter.rewritten(projection.bias));
    biases.push_back(broadcast_to(bias, {function[projection.matmul].type.shape[1]}));
  }
  return with_operands(first, operands) + concat(biases, 0);
}

}  // namespace

Function merge_matmuls(const Function& function) {
  const std::map<Id, std::vector<Projection>> projections = find_projections(function);
  if (projections.empty()) return function;
  Rewriter rewriter(function);
  std::unordered_map<Id, Value> columns;  // of a merged product, by the result that they replace
  return rewriter.run([&](Value value, Id id) {
    const auto group = projections.find(id);
    if (group != projections.end() && value.is(function[id].primitive)) {
      const Value merged = multiply_once(rewriter, function, value, group->second);
      int64_t start = 0;
      for (const Projection& projection : group->second) {
        const int64_t width = function[projection.matmul].type.shape[1];
        columns[projection.result] = slice_axis(merged, 1, start, width);
        start += width;
      }
    }
    const auto found = columns.find(id);
    return found == columns.end() ? Value{} : reshape(found->second, value.dims());
  });
}

}  // namespace graphrun::ir
