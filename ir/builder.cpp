#include "ir/builder.h"

#include <algorithm>
#include <set>
#include <utility>

#include "graph/error.h"
#include "graph/limits.h"
#include "graph/run_control.h"
#include "ir/symbolic/result_dims.h"

namespace graphrun::ir {
namespace {

uint32_t hash_instruction(const Instruction& instruction) {
  size_t hash =
      instruction.constant ? instruction.constant->key().low : static_cast<size_t>(instruction.primitive);
  const auto mix = [&](int64_t value) {
    hash = (hash ^ static_cast<size_t>(value)) * 0x9e3779b97f4a7c15 + 1;
  };
  mix(instruction.settings.index);
  for (const Id operand : instruction.operands) mix(operand);
  for (const int64_t dim : instruction.type.shape) mix(dim);
  for (const int64_t start : instruction.settings.starts) mix(start);
  return hash >> 32;  // the well mixed half
}

bool same_instruction(const Instruction& a, const Instruction& b) {
  return a.operands == b.operands && static_cast<const Operation&>(a) == b &&
         (!a.constant || a.constant->key() == b.constant->key());
}

std::vector<Id> ids_of(const Values& values) {
  std::vector<Id> ids(values.size());
  std::ranges::transform(values, ids.begin(), &Value::id);
  return ids;
}

/// With kUnknownDim for the sizes that vary.
std::vector<TensorType> declared_types(const Values& values) {
  std::vector<TensorType> types;
  types.reserve(values.size());
  for (const Value value : values) types.push_back(value.definition().type);
  return types;
}

bool have_one_shape(const Values& values) {
  return std::ranges::all_of(
      values, [&](Value value) { return same_shape(value.definition(), values[0].definition()); });
}

}  // namespace

Dim Value::extent(int64_t axis) const {
  axis = normalize_axis(axis, rank());
  return has_static_shape() ? Dim(definition().type.shape[axis]) : definition().run_time.shape[axis];
}

const TensorType& Value::type() const {
  if (!has_static_shape()) dims().count().fixed();
  if (!has_static_shape()) dims().fixed();  // it is empty, so its count is a number
  return definition().type;
}

Value Builder::parameter(DType dtype, const Dims& dims) {
  parameters_.push_back({dtype, dims.declared()});
  if (dims.count() == 0) return empty(dtype, dims);
  return intern({Operation{Primitive::Parameter, {dtype}, {.index = parameter_count() - 1}}.set_dims(dims)});
}

Value Builder::empty(DType dtype, const Dims& dims) {
  Shape shape = dims.declared();
  std::ranges::replace(shape, kUnknownDim, 0);
  return intern({Operation{Primitive::Constant, {dtype}}.set_dims(dims),
                 {},
                 Constant(Tensor::uninitialized({dtype, shape}))});
}

Value Builder::size(const Dim& dim) {
  if (dim.is_static()) return scalar(DType::I64, dim.fixed());
  return intern({Operation{Primitive::Size, {DType::I64}}.set_offsets({dim})});
}

Value Builder::copy(const Instruction& instruction, const Values& operands) {
  set_origin(instruction.origin);
  if (instruction.constant) return intern(instruction);
  if (const std::optional<Value> shortcut = without_empty_tensors(instruction, operands)) return *shortcut;
  return intern({static_cast<const Operation&>(instruction), ids_of(operands)});
}

Value Builder::constant(Constant value) { return intern({{Primitive::Constant, value.type()}, {}, value}); }

Value Builder::full(DType dtype, const Dims& dims, Scalar value) {
  const Value one = constant(Tensor::full({dtype, Shape(dims.size(), 1)}, value));
  return dims.count() == 1 ? one : add(Operation{Primitive::Broadcast, {dtype}}.set_dims(dims), {one});
}

/// The static rules check the example, and result_dims guards that every other run is like it.
void Builder::infer_run_time_type(Operation& operation, const Values& operands) const {
  std::vector<TensorType> examples = declared_types(operands);
  std::vector<Dims> dims(operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    dims[i] = operands[i].dims();
    std::ranges::transform(dims[i], examples[i].shape.begin(), &Dim::example);
  }
  Operation example{operation.primitive, operation.type, operation.settings, operation.head_settings};
  if (!operation.run_time.shape.empty()) example.type.shape = operation.run_time.shape.example();
  if (!operation.run_time.offsets.empty()) example.set_offsets(operation.run_time.offsets.example());
  const TensorType type = result_type(example, examples);
  const Dims result = result_dims(operation, dims);
  for (const Dim& extent : result) {
    if (guard_less(extent, 1)) extent.fixed();
  }
  operation.type.dtype = type.dtype;
  // Of a window that does not fit there are none, whatever the formula says.
  operation.set_dims(result.example() == type.shape ? result : Dims(type.shape));
}

Value Builder::add(Operation operation, const Values& operands) {
  if (std::ranges::any_of(operands, [&](Value operand) { return operand.builder != this; }))
    fail_argument("a required operand is missing");
  if (operation.is_static() && std::ranges::all_of(operands, &Value::has_static_shape)) {
    operation.type = result_type(operation, declared_types(operands));
  } else if (is_elementwise(operation.primitive) && have_one_shape(operands)) {
    operation.type = result_type(operation, declared_types(operands));
    operation.run_time.shape = operands[0].definition().run_time.shape;
  } else {
    infer_run_time_type(operation, operands);
  }
  if (const std::optional<Value> shortcut = without_empty_tensors(operation, operands)) return *shortcut;
  return intern({std::move(operation), ids_of(operands)});
}

std::optional<Value> Builder::without_empty_tensors(const Operation& operation, const Values& operands) {
  const TensorType& type = operation.type;
  if (contains(type.shape, 0)) return empty(type.dtype, operation.dims());
  const auto is_empty = [](Value value) { return contains(value.definition().type.shape, 0); };
  if (std::ranges::none_of(operands, is_empty)) return std::nullopt;
  if (operation.primitive == Primitive::Reduce)
    return full(type.dtype, operation.dims(), identity_of(operation.settings.combiner, type.dtype));
  if (operation.primitive == Primitive::Pad) {
    return add(Operation{Primitive::Broadcast, {type.dtype}}.set_dims(operation.dims()),
               {add({Primitive::Reshape, {type.dtype, Shape(type.rank(), 1)}}, {operands[1]})});
  }
  if (operation.primitive == Primitive::Concat) {
    Values pieces = operands;
    std::erase_if(pieces, is_empty);
    return pieces.size() == 1 ? pieces[0] : add(operation, pieces);
  }
  if (is_head(operation.primitive)) {
    switch (as_head(operation.primitive)) {
      case HeadKind::MatMul:
      case HeadKind::Conv:
      case HeadKind::PackedMatMul:
      case HeadKind::Attention: return full(type.dtype, operation.dims(), 0);  // a sum over nothing
      case HeadKind::Scatter: return operands[0];
      case HeadKind::Scan:
      case HeadKind::Fourier:
      case HeadKind::ArgSort: break;
    }
  }
  fail_internal("{} gives {} from an empty operand", operation.primitive, type);
}

/// The slot that holds an equal instruction, or else the free one where it belongs.
Builder::Slot& Builder::slot_for(uint32_t hash, const Instruction& instruction) {
  for (size_t place = hash;; ++place) {
    Slot& slot = slots_[place & (slots_.size() - 1)];
    if (slot.id < 0 || (slot.hash == hash && same_instruction(instructions_[slot.id], instruction)))
      return slot;
  }
}

void Builder::grow_slots() {
  constexpr size_t kFewestSlots = 64;
  const size_t count = std::max(2 * slots_.size(), kFewestSlots);
  constexpr size_t kUncountedSlots = 1 << 16;  // enough for any model that is not unrolled
  if (count > kUncountedSlots) {
    reserved_memory_.reset();
    reserved_memory_ = reserve_for_run(static_cast<int64_t>(count / 2 * sizeof(Instruction)));
  }
  for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(count))) {
    if (slot.id >= 0) slot_for(slot.hash, instructions_[slot.id]) = slot;
  }
}

Value Builder::intern(Instruction instruction) {
  check_cancelled();
  if (2 * instructions_.size() >= slots_.size()) grow_slots();
  const uint32_t hash = hash_instruction(instruction);
  Slot& slot = slot_for(hash, instruction);
  if (slot.id >= 0) return {this, slot.id};
  const auto id = static_cast<Id>(instructions_.size());
  if (id >= limits::kNodes)
    fail_unsupported("the model needs more than the limit of {} instructions", limits::kNodes);

  const auto from_inputs = [&](Id operand) { return depends_on_inputs_[operand]; };
  depends_on_inputs_.push_back(instruction.primitive == Primitive::Parameter ||
                               std::ranges::any_of(instruction.operands, from_inputs));
  folded_.push_back(instruction.constant);
  instruction.origin = origin_;
  instructions_.push_back(std::move(instruction));
  slot = {hash, id};
  folding_costs_.push_back(folding_cost({this, id}));
  return {this, id};
}

std::optional<FoldingCost> Builder::folding_cost(Value value) const {
  const std::vector<Id>& operands = value.definition().operands;
  if (value.is(Primitive::Parameter) || value.is(Primitive::Check) || !value.definition().is_static() ||
      !std::ranges::all_of(operands, [&](Id operand) { return folding_costs_[operand].has_value(); })) {
    return std::nullopt;
  }
  FoldingCost cost = FoldingCost::of(value);
  for (const Id operand : operands) cost.include(*folding_costs_[operand]);
  return cost;
}

bool Builder::is_worth_folding(Value value) const {
  // Twice the sources leaves room for padding, and still refuses broadcasts and outer products.
  return is_cheap_to_fold(value) &&
         value.size() <= std::max(Constant::kSmall, 2 * folding_costs_[value.id]->sources);
}

Constant Builder::fold(Value value) {
  if (!is_constant(value)) fail_internal("%{} is not constant", value.id);
  if (folded_[value.id]) return *folded_[value.id];
  std::set<Id> pending;
  for (std::vector<Id> stack{value.id}; !stack.empty();) {
    const Id id = stack.back();
    stack.pop_back();
    if (folded_[id] || !pending.insert(id).second) continue;
    stack.insert(stack.end(), instructions_[id].operands.begin(), instructions_[id].operands.end());
  }
  for (const Id id : pending) {
    std::vector<Constant> operands;
    for (const Id operand : instructions_[id].operands) operands.push_back(*folded_[operand]);
    folded_[id] = Constant::computed(instructions_[id], std::move(operands));
  }
  return *folded_[value.id];
}

Values declare_parameters(Builder& builder, const Function& function, int64_t first, int64_t end) {
  std::vector<const Instruction*> definitions(function.parameters.size());
  for (const Instruction& instruction : function.instructions) {
    if (instruction.primitive == Primitive::Parameter) definitions[instruction.settings.index] = &instruction;
  }
  Values parameters;
  for (int64_t index = first; index < end; ++index) {
    const Instruction* definition = definitions[index];
    TensorType unread = function.parameters[index];
    std::ranges::replace(unread.shape, kUnknownDim, 0);
    builder.set_origin(definition != nullptr ? definition->origin : "");
    parameters.push_back(
        builder.parameter(unread.dtype, definition != nullptr ? definition->dims() : unread.shape));
  }
  return parameters;
}

Function Builder::finish(const Values& results) {
  Function function{
      std::move(parameters_),
      {std::make_move_iterator(instructions_.begin()), std::make_move_iterator(instructions_.end())}};
  for (const Value result : results) function.results.push_back(result.id);
  return remove_dead_code(std::move(function));
}

}  // namespace graphrun::ir
