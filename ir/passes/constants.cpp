#include "ir/passes/constants.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "ir/passes/rewriter.h"

namespace graphrun::ir {
namespace {

/// How far to look behind a value. Simplified views come in shorter chains than this.
constexpr int kDeepestConstantSearch = 16;

bool is_plain_view(Value value) {
  return value.is(Primitive::Reshape) || value.is(Primitive::Transpose) || value.is(Primitive::Slice);
}

}  // namespace

std::optional<Scalar> splat_of(Value value) {
  if (value.is(Primitive::Broadcast)) value = value.operand(0);
  if (!value.is(Primitive::Constant)) return std::nullopt;
  const Tensor* tensor = value.definition().constant->evaluated();
  if (tensor == nullptr || tensor->size() != 1) return std::nullopt;
  return tensor->at(0);
}

bool is_splat(Value value, double number) {
  const std::optional<Scalar> splat = splat_of(value);
  return splat && std::bit_cast<uint64_t>(splat->as<double>()) == std::bit_cast<uint64_t>(number);
}

bool is_generated(Value value) {
  for (int depth = 0; depth < kDeepestConstantSearch && is_plain_view(value); ++depth)
    value = value.operand(0);
  return value.is(Primitive::Broadcast) || value.is(Primitive::Iota);
}

bool is_at_hand(Value value) {
  if (!value.builder->is_constant(value)) return false;
  for (int depth = 0; depth < kDeepestConstantSearch && value.size() <= Constant::kSmall; ++depth) {
    if (value.is(Primitive::Iota)) return true;
    if (value.is(Primitive::Constant)) return value.definition().constant->evaluated() != nullptr;
    if (!is_plain_view(value) && !value.is(Primitive::Broadcast)) break;
    value = value.operand(0);
  }
  return false;
}

std::vector<bool> find_constants(const Function& function) {
  std::vector<bool> constant(function.size());
  for (Id id = 0; id < function.size(); ++id) {
    const Instruction& instruction = function[id];
    constant[id] = instruction.primitive != Primitive::Parameter &&
                   instruction.primitive != Primitive::Check && instruction.is_static() &&
                   std::ranges::all_of(instruction.operands, [&](Id operand) { return constant[operand]; });
  }
  return constant;
}

double Magnitudes::largest(Value constant, int depth) {
  if (const auto found = known_.find(constant.id); found != known_.end()) return found->second;
  const double result = bound(constant, depth);
  known_.emplace(constant.id, result);
  return result;
}

double Magnitudes::bound(Value constant, int depth) {
  constexpr double kUnknown = std::numeric_limits<double>::infinity();
  if (depth > kDeepestConstantSearch) return kUnknown;
  const auto of_operand = [&](size_t index) { return largest(constant.operand(index), depth + 1); };
  switch (constant.definition().primitive) {
    case Primitive::Constant: return constant.definition().constant->largest_magnitude();
    case Primitive::Iota: return static_cast<double>(constant.size());
    case Primitive::Convert:
    case Primitive::Neg:
    case Primitive::Gather: return of_operand(0);
    case Primitive::Add:
    case Primitive::Sub: return of_operand(0) + of_operand(1);
    case Primitive::Mul: return of_operand(0) * of_operand(1);
    default: break;
  }
  if (category(constant.definition().primitive) == Category::Movement) {
    double result = 0;
    for (const Value operand : operands_of(constant)) result = std::max(result, largest(operand, depth + 1));
    return result;
  }
  const bool is_cheap =
      is_elementwise(constant.definition().primitive) && constant.builder->is_worth_folding(constant);
  return is_cheap ? Constant(contents_of(constant)).largest_magnitude() : kUnknown;
}

bool suits_range_of(DType dtype, double largest) {
  if (largest == 0) return true;
  switch (as_float(dtype)) {
    case FloatType::F16: return largest >= 0x1p-12 && largest <= 65504;
    case FloatType::BF16:
    case FloatType::F32: return largest >= 0x1p-120 && largest <= 0x1.fep127;
    case FloatType::F64: return largest >= 0x1p-1000 && std::isfinite(largest);
  }
  return false;
}

}  // namespace graphrun::ir
