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

  DType dtype() const { return definition().type.dtype; }
  int64_t rank() const { return definition().type.rank(); }

  Dims dims() const { return definition().dims(); }
  Dim extent(int64_t axis) const;
  Dim count() const { return has_static_shape() ? Dim(size()) : dims().count(); }
  bool has_static_shape() const { return definition().run_time.shape.empty(); }

  // These give numbers, so a size that varies is fixed: the plan then serves one value of it.
  const TensorType& type() const;
  const Shape& shape() const { return type().shape; }
  int64_t size() const { return type().size(); }
  int64_t dim(int64_t axis) const { return extent(axis).fixed(); }
};

using Values = std::vector<Value>;

/// Besides checking types, the builder keeps two invariants for everything downstream: equal instructions
/// are one instruction, and no instruction reads or computes an empty tensor.
class Builder {
 public:
  Builder() = default;
  Builder(const Builder&) = delete;  // each Value points here
  Builder& operator=(const Builder&) = delete;

  Value parameter(DType dtype, const Dims& dims);
  Value parameter(const TensorType& type) { return parameter(type.dtype, type.shape); }
  int64_t parameter_count() const { return std::ssize(parameters_); }
  Value constant(Constant value);
  Value constant(Tensor value) { return constant(Constant(std::move(value))); }
  Value scalar(DType dtype, Scalar value) { return constant(Tensor::scalar(dtype, value)); }
  Value integers(const Integers& values) { return constant(Tensor::integers(values)); }
  Value full(DType dtype, const Dims& dims, Scalar value);
  Value full(const TensorType& type, Scalar value) { return full(type.dtype, type.shape, value); }
  Value full_like(Value like, Scalar value) { return full(like.dtype(), like.dims(), value); }

  /// An i64 scalar.
  Value size(const Dim& dim);

  /// i64 [0, 1, ..., count - 1]
  Value iota(const Dim& count) { return add(Operation{Primitive::Iota, {DType::I64}}.set_dims({count}), {}); }

  /// Only the parts of operation.type that result_type reads need be set.
  Value add(Operation operation, const Values& operands);

  /// An instruction of another function, other than a parameter, on operands of the types that it has there.
  Value copy(const Instruction& instruction, const Values& operands);

  /// False of constants, and of what follows from sizes alone.
  bool depends_on_inputs(Value value) const { return depends_on_inputs_[value.id]; }

  /// Whether a value depends on no parameter, and on no size that varies.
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

  Id instruction_count() const { return static_cast<Id>(instructions_.size()); }
  const Instruction& operator[](Id id) const { return instructions_[id]; }

  /// Hands over the function, without its dead code. No Value may be used afterwards.
  Function finish(const Values& results);

 private:
  struct Slot {
    uint32_t hash = 0;
    Id id = -1;  // while it is free
  };

  Value empty(DType dtype, const Dims& dims);
  void infer_run_time_type(Operation& operation, const Values& operands) const;
  Value intern(Instruction instruction);
  Slot& slot_for(uint32_t hash, const Instruction& instruction);
  void grow_slots();
  std::optional<FoldingCost> folding_cost(Value value) const;
  std::optional<Value> without_empty_tensors(const Operation& operation, const Values& operands);

  std::vector<TensorType> parameters_;
  std::deque<Instruction> instructions_;
  std::vector<std::optional<FoldingCost>> folding_costs_;  // of the values that are constant
  std::vector<bool> depends_on_inputs_;
  std::vector<std::optional<Constant>> folded_;

  // A hash table with open addressing. Nodes of its own would be freed in random order, and scatter all that
  // the next pass allocates.
  std::vector<Slot> slots_;
  std::shared_ptr<void> reserved_memory_;  // for as many instructions as the slots have room for
  std::string origin_;
};

/// Declares the parameters [first, end) of `function` in `builder`, and returns them.
Values declare_parameters(Builder& builder, const Function& function, int64_t first, int64_t end);

inline const Instruction& Value::definition() const { return (*builder)[id]; }

}  // namespace graphrun::ir
