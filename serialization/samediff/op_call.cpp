#include "serialization/samediff/op_call.h"

#include <algorithm>
#include <map>
#include <utility>

#include "serialization/name_list.h"
#include "serialization/samediff/samediff.h"

namespace graphrun::samediff {

// Each is defined in the file ops_<name>.cpp.
OpGroup arithmetic_group();
OpGroup convolution_group();
OpGroup image_group();
OpGroup indexing_group();
OpGroup layer_group();
OpGroup legacy_group();
OpGroup loss_group();
OpGroup matrix_group();
OpGroup random_group();
OpGroup recurrent_group();
OpGroup reduction_group();
OpGroup shape_group();

namespace {

std::vector<OpGroup> op_groups() {
  return {legacy_group(), arithmetic_group(), matrix_group(),      reduction_group(),
          shape_group(),  indexing_group(),   convolution_group(), image_group(),
          layer_group(),  recurrent_group(),  loss_group(),        random_group()};
}

std::vector<std::string_view> names_of(const OpTranslation& op) {
  std::vector<std::string_view> names;
  for (size_t start = 0; start < op.names.size(); start += names.back().size() + 1) {
    names.push_back(op.names.substr(start, op.names.find(' ', start) - start));
  }
  return names;
}

}  // namespace

const OpTranslation* find_translation(Role role, std::string_view name) {
  static const auto by_name = [] {
    std::map<std::pair<Role, std::string_view>, const OpTranslation*> table;
    for (const OpGroup& group : op_groups()) {
      for (const OpTranslation& op : group.ops) {
        for (const std::string_view each : names_of(op)) {
          if (!table.emplace(std::pair(group.role, each), &op).second)
            fail_internal("{} is translated twice", each);
        }
      }
    }
    return table;
  }();
  const auto found = by_name.find({role, name});
  return found == by_name.end() ? nullptr : found->second;
}

DType promote(DType a, DType b) {
  if (a == b || b == DType::Bool) return a;
  if (a == DType::Bool) return b;
  if (is_float(a) != is_float(b)) return is_float(a) ? a : b;
  if (is_half(a) && is_half(b)) return DType::F32;
  if (is_signed(a) != is_signed(b)) return DType::I64;
  return size_of(a) >= size_of(b) ? a : b;
}

Var converted(const Operand& operand, DType dtype) {
  return operand.dtype == dtype ? operand.var : cast(operand.var, dtype);
}

OpCall::OpCall(GraphBuilder& builder, const SourceNode& node, std::vector<Operand> inputs,
               std::vector<DType> declared, size_t operand_count)
    : g(builder),
      node(node),
      integers('I', node.integers),
      reals('T', node.reals),
      flags('B', node.flags),
      inputs_(std::move(inputs)),
      inputs_read_(inputs_.size()),
      declared_(std::move(declared)) {
  if (!declared_.empty()) dtype_ = declared_[0];
  for (size_t i = 0; i < std::min(operand_count, inputs_.size()); ++i)
    dtype_ = promote(dtype_, inputs_[i].dtype);
}

const Operand& OpCall::operand(size_t index) {
  if (!has_input(index)) fail_argument("input {} is missing", index);
  inputs_read_[index] = true;
  return inputs_[index];
}

void OpCall::ignore_inputs_from(size_t first) {
  for (size_t index = first; index < inputs_.size(); ++index) inputs_read_[index] = true;
}

Vars OpCall::inputs(size_t first) {
  Vars result{input(first)};
  for (size_t index = first + 1; index < inputs_.size(); ++index) result.push_back(input(index));
  return result;
}

std::optional<Integers> OpCall::constant_integers(size_t index) {
  constexpr int64_t kLongest = 1 << 10;  // shapes, axes and markers are short; a table of indices is not one
  const SourceVariable* fixed = operand(index).fixed;
  if (fixed == nullptr || !fixed->data || fixed->data->size() > kLongest) return std::nullopt;
  return fixed->data->to_integers();
}

int64_t OpCall::constant_integer(size_t index) {
  const std::optional<Integers> values = constant_integers(index);
  if (!values || values->size() != 1) fail_unsupported("input {} is not a single constant", index);
  return (*values)[0];
}

Var OpCall::input_or_integers(size_t index, size_t first) {
  const Integers listed = integers.from(first);
  return has_input(index) ? indices(index) : g.integers(listed);
}

int64_t OpCall::position_among(size_t index, int64_t count) {
  const int64_t position = integers(index, 0);
  if (position < 0 || position >= count) fail_unsupported("argument I{} is {}", index, position);
  return position;
}

const char* OpCall::choice(size_t index, std::initializer_list<const char*> choices) {
  return choices.begin()[position_among(index, std::ssize(choices))];
}

Var OpCall::with_dtype(DType dtype, Var result) {
  result_dtypes_[result.id] = dtype;
  return result;
}

std::vector<Operand> OpCall::finish(const Vars& results) const {
  if (node.role == Role::Custom) {  // a legacy op has no optional parameters, only repeated ones
    integers.check_all_read();
    reals.check_all_read();
    flags.check_all_read();
  }
  if (std::ranges::count(inputs_read_, false) > 0) fail_unsupported("it has {} inputs", inputs_.size());
  if (results.size() < declared_.size()) fail_unsupported("it has {} outputs", declared_.size());
  std::vector<Operand> outputs;
  for (size_t k = 0; k < declared_.size(); ++k) {
    const auto special = result_dtypes_.find(results[k].id);
    const Operand result{results[k], special == result_dtypes_.end() ? dtype_ : special->second};
    outputs.push_back({converted(result, declared_[k]), declared_[k]});
  }
  return outputs;
}

}  // namespace graphrun::samediff

std::string graphrun::samediff_op_reference() {
  std::string text;
  for (const samediff::OpGroup& group : samediff::op_groups()) {
    Texts names;
    for (const samediff::OpTranslation& op : group.ops) {
      for (const std::string_view name : samediff::names_of(op)) names.emplace_back(name);
    }
    text += name_list(group.title, std::move(names));
  }
  return text;
}
