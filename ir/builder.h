// Appends instructions to a function. ir/math.h and ir/movement.h are the vocabulary on top of it.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/folding_cost.h"
#include "ir/function.h"

namespace graphrun::ir {

class Builder;

/// A value of the function being built. References to its type stay valid as long as the builder.
struct Value {
  Builder* builder = nullptr;
  Id id = -1;

  explicit operator bool() const { return builder != nullptr; }
  bool operator==(const Value&) const = default;

  const Instruction& definition() const;
  bool is(Primitive primitive) const { return definition().primitive == primitive; }
  Value operand(size_t index) const { return {builder, definition().operands.at(index)}; }
  const Settings& settings() const { return definition().settings; }

  const TensorType& type() const { return definition().type; }
  DType dtype() const { return type().dtype; }
  const Shape& shape() const { return type().shape; }
  int64_t rank() const { return type().rank(); }
  int64_t size() const { return type().size(); }
  int64_t dim(int64_t axis) const { return shape()[normalize_axis(axis, rank())]; }
};

using Values = std::vector<Value>;

/// Besides checking types, the builder keeps two invariants for everything downstream: equal instructions
/// are one instruction, and no instruction reads or computes an empty tensor.
class Builder {
 public:
  Builder() = default;
  Builder(const Builder&) = delete;  // each Value points here
  Builder& operator=(const Builder&) = delete;

  Value parameter(TensorType type);
  Value constant(Constant value);
  Value constant(Tensor value) { return constant(Constant(std::move(value))); }
  Value scalar(DType dtype, Scalar value) { return constant(Tensor::scalar(dtype, value)); }
  Value integers(const Integers& values) { return constant(Tensor::integers(values)); }
  Value full(const TensorType& type, Scalar value);

  /// i64 [0, 1, ..., count - 1]
  Value iota(int64_t count) { return add({Primitive::Iota, {DType::I64, {count}}}, {}); }

  /// Only the parts of operation.type that result_type reads need be set.
  Value add(Operation operation, const Values& operands);

  /// Whether a value depends on no parameter.
  bool is_constant(Value value) const { return folding_costs_[value.id].has_value(); }

  /// Whether it is constant, and the interpreter can evaluate it at little cost.
  bool is_cheap_to_fold(Value value) const {
    return is_constant(value) && folding_costs_[value.id]->is_cheap();
  }

  /// Whether it is cheap to fold, and no larger than the constants it is made of (or small anyway).
  bool is_worth_folding(Value value) const;

  /// The value must be constant.
  Constant fold(Value value);

  /// The model's node that the next instructions come from.
  void set_origin(const std::string& origin) { origin_ = origin; }
  const std::string& origin() const { return origin_; }

  const Instruction& operator[](Id id) const { return instructions_[id]; }

  /// Hands over the function, without its dead code. No Value may be used afterwards.
  Function finish(const Values& results);

 private:
  struct Slot {
    uint32_t hash = 0;
    Id id = -1;  // while it is free
  };

  Value intern(Instruction instruction);
  Slot& slot_for(uint32_t hash, const Instruction& instruction);
  void grow_slots();
  std::optional<FoldingCost> folding_cost(Value value) const;
  std::optional<Value> without_empty_tensors(const Operation& operation, const Values& operands);

  std::vector<TensorType> parameters_;
  std::deque<Instruction> instructions_;
  std::vector<std::optional<FoldingCost>> folding_costs_;  // of the values that are constant
  std::vector<std::optional<Constant>> folded_;

  // A hash table with open addressing. Nodes of its own would be freed in random order, and scatter all that
  // the next pass allocates.
  std::vector<Slot> slots_;
  std::shared_ptr<void> reserved_memory_;  // for as many instructions as the slots have room for
  std::string origin_;
};

inline const Instruction& Value::definition() const { return (*builder)[id]; }

}  // namespace graphrun::ir
