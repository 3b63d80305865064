#include "codegen/group_forms.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <string>

namespace graphrun::codegen {

size_t GroupForms::OperationHash::operator()(const ir::Operation& operation) const {
  size_t hash = std::hash<std::string>()(operation.settings.message);
  const auto mix = [&](uint64_t number) { hash = (hash ^ number) * 0x9e3779b97f4a7c15 + 1; };
  mix(static_cast<uint64_t>(operation.primitive));
  std::ranges::for_each(operation.type.shape, mix);
  std::ranges::for_each(operation.settings.starts, mix);
  std::ranges::for_each(operation.settings.before, mix);
  std::ranges::for_each(operation.run_time.shape, mix, &ir::Dim::spelling_hash);
  std::ranges::for_each(operation.run_time.offsets, mix, &ir::Dim::spelling_hash);
  return hash;
}

int64_t GroupForms::number_of(const ir::Operation& operation) {
  return numbers_.try_emplace(operation, std::ssize(numbers_) + 1).first->second;
}

int64_t GroupForms::operation_number(const ir::Function& function, ir::Id id) {
  int64_t& number = operation_numbers_[id];
  if (number == 0) number = number_of(function[id]);
  return number;
}

int64_t GroupForms::type_number(const ir::Function& function, ir::Id id) {
  const ir::Instruction& value = function[id];
  int64_t& number = type_numbers_[id];
  if (number == 0) {
    number = number_of({.primitive = value.constant ? ir::Primitive::Constant : ir::Primitive::Parameter,
                        .type = value.type,
                        .run_time = {.shape = value.run_time.shape}});
  }
  return number;
}

GroupForms::Form GroupForms::of(const ir::Function& function, const ir::Group& group) {
  operation_numbers_.resize(function.size());
  type_numbers_.resize(function.size());
  std::vector<ir::Id> values = group.members;
  const auto place_of = [&](ir::Id id) {
    const int64_t place = std::ranges::find(values, id) - values.begin();
    if (place == std::ssize(values)) values.push_back(id);
    return place;
  };

  Integers words{std::ssize(group.members), std::ssize(group.once), std::ssize(group.outputs)};
  for (const ir::Id member : group.members) {
    words.insert(words.end(), {operation_number(function, member), std::ssize(function[member].operands)});
    for (const ir::Id operand : function[member].operands) words.push_back(place_of(operand));
  }
  for (const ir::Id member : group.once) words.push_back(place_of(member));
  for (const auto& [value, buffer, start] : group.outputs) {
    words.insert(words.end(), {place_of(value), place_of(buffer), operation_number(function, buffer),
                               start_numbers_.try_emplace(start, std::ssize(start_numbers_)).first->second});
  }
  for (size_t place = group.members.size(); place < values.size(); ++place) {
    words.push_back(type_number(function, values[place]));
    const std::optional<ir::Constant>& constant = function[values[place]].constant;
    if (constant && constant->type().size() == 1) {  // which becomes a literal
      const Hash key = constant->key();
      words.insert(words.end(), {static_cast<int64_t>(key.high), static_cast<int64_t>(key.low)});
    }
  }
  return {hash_bytes(words.data(), words.size() * sizeof(int64_t)), std::move(values)};
}

}  // namespace graphrun::codegen
