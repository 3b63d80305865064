#include "ir/constant.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <limits>
#include <optional>

#include "graph/format.h"
#include "ir/interpreter.h"

namespace graphrun::ir {

struct Constant::Recipe {
  Hash key;
  Operation operation;
  std::optional<Tensor> value;
  std::vector<Constant> operands;
  int64_t steps = 0;                      // to evaluate it as a tree
  mutable double largest_magnitude = -1;  // until it is known; only through an atomic_ref
};

namespace {

/// A longer recipe is followed at once, which bounds the recursion and the repeated work of value().
constexpr int64_t kMostRecipeSteps = 64;

/// Magnitudes of floats are ordered like their bits, and comparing those is fast enough for whole weights.
template <class Bits>
Scalar largest_finite(const Tensor& tensor) {
  constexpr Bits kMagnitude = std::numeric_limits<Bits>::max();
  Tensor result = Tensor::scalar(tensor.dtype(), Scalar::highest(tensor.dtype()));
  Bits infinity = 0;
  std::memcpy(&infinity, result.data(), sizeof(Bits));
  Bits largest = 0;
  const std::byte* const end = tensor.data() + tensor.byte_size();
  for (const std::byte* element = tensor.data(); element != end; element += sizeof(Bits)) {
    Bits bits = 0;
    std::memcpy(&bits, element, sizeof(Bits));
    bits &= kMagnitude;
    if (bits > largest && bits < infinity) largest = bits;
  }
  std::memcpy(result.mutable_data(), &largest, sizeof(Bits));
  return result.at(0);
}

double largest_finite_magnitude(const Tensor& tensor) {
  if (is_half(tensor.dtype())) return largest_finite<int16_t>(tensor).as<double>();
  if (tensor.dtype() == DType::F64) return largest_finite<int64_t>(tensor).as<double>();
  return largest_finite<int32_t>(tensor.dtype() == DType::F32 ? tensor : tensor.cast(DType::F32))
      .as<double>();
}

}  // namespace

Constant::Constant(Recipe recipe) : recipe_(std::make_shared<const Recipe>(std::move(recipe))) {}

Constant::Constant(Tensor value)
    : Constant(
          Recipe{combine(hash_text(to_string(value.type())), hash_bytes(value.data(), value.byte_size())),
                 {Primitive::Constant, value.type()},
                 value}) {}

double Constant::largest_magnitude() const {
  const std::atomic_ref known(recipe_->largest_magnitude);
  if (known < 0) known = largest_finite_magnitude(value());
  return known;
}

Constant Constant::weight(Tensor value) {
  if (value.size() <= kSmall) return Constant(value.is_aligned() ? value : value.copy());
  const Hash key = hash_text(format("{} at {}", value.type(), reinterpret_cast<uintptr_t>(value.data())));
  return Constant(Recipe{key, {Primitive::Constant, value.type()}, value});
}

Constant Constant::computed(const Operation& operation, std::vector<Constant> operands) {
  Recipe recipe{{}, operation, std::nullopt, std::move(operands), 1};
  const auto is_small = [](const Constant& operand) {
    return operand.evaluated() && operand.type().size() <= kSmall;
  };
  if (operation.type.size() <= kSmall && std::ranges::all_of(recipe.operands, is_small)) {
    return Constant(Constant(std::move(recipe)).value());
  }
  recipe.key = hash_text(name_of(operation) + settings_text(operation) + to_string(operation.type));
  for (const Constant& operand : recipe.operands) {
    recipe.key = combine(recipe.key, operand.key());
    recipe.steps += operand.recipe_->steps;
  }
  const Constant lazy(std::move(recipe));
  if (lazy.recipe_->steps <= kMostRecipeSteps) return lazy;
  return Constant(Recipe{lazy.key(), operation, lazy.value()});
}

const TensorType& Constant::type() const { return recipe_->operation.type; }
Hash Constant::key() const { return recipe_->key; }
const Tensor* Constant::evaluated() const {
  return recipe_->value && recipe_->value->is_aligned() ? &*recipe_->value : nullptr;
}

const Constant* Constant::untransposed() const {
  const bool swaps_axes = recipe_->operation.primitive == Primitive::Transpose &&
                          recipe_->operation.settings.axes == Integers{1, 0};
  return swaps_axes && !recipe_->operands.empty() ? recipe_->operands.data() : nullptr;
}

Tensor Constant::value() const {
  if (recipe_->value) return recipe_->value->size() > kSmall ? recipe_->value->borrowed() : *recipe_->value;
  std::vector<Tensor> operands;
  for (const Constant& operand : recipe_->operands) operands.push_back(operand.value());
  return evaluate(recipe_->operation, operands);
}

}  // namespace graphrun::ir
