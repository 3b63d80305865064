#include "ir/appending.h"

#include <algorithm>
#include <map>

#include "ir/movement.h"
#include "ir/passes/rewriter.h"

namespace graphrun::ir {
namespace {

bool extends(const Function& function, const Instruction& concat, const FreeRoom& room) {
  if (concat.primitive != Primitive::Concat || concat.settings.axes[0] != room.axis) return false;
  const Instruction& first = function[concat.operands[0]];
  if (first.primitive != Primitive::Slice) return false;
  const Instruction& memory = function[first.operands[0]];
  if (memory.primitive != Primitive::Parameter || memory.settings.index != room.parameter) return false;
  Dims contents = memory.dims();
  contents[room.axis] = room.length;
  return first.dims() == contents && first.offsets() == Dims(contents.size(), 0) &&
         first.settings.strides == Integers(contents.size(), 1);
}

Value written_in_place(Value whole, const FreeRoom& room) {
  const Values pieces = operands_of(whole);
  const Value memory = pieces[0].operand(0);
  const Operation update = Operation{Primitive::Update, {}, {.axes = {room.axis}}}.set_offsets({room.length});
  const Value updated =
      whole.builder->add(update, {memory, concat({pieces.begin() + 1, pieces.end()}, room.axis)});
  return slice_axis(updated, room.axis, 0, whole.extent(room.axis));
}

}  // namespace

void append_in_place(Stage& stage, std::span<const FreeRoom> rooms) {
  Function& function = stage.function;
  std::map<Id, const FreeRoom*> concats;
  std::vector<Id> moved;
  bool fits = true;
  for (const FreeRoom& room : rooms) {
    const auto outputs = std::span(function.results).first(stage.outputs.size());
    const auto found =
        std::ranges::find_if(outputs, [&](Id id) { return extends(function, function[id], room); });
    if (found == outputs.end()) continue;
    const Id whole = moved.emplace_back(*found);
    concats[whole] = &room;
    Stage::Append& append = stage.appends.emplace_back(
        Stage::Append{stage.inputs[room.parameter].value, {}, function[whole].dims()[room.axis]});
    for (size_t i = stage.outputs.size(); i-- > 0;) {
      if (function.results[i] != whole) continue;
      append.wholes.push_back(stage.outputs[i]);
      stage.outputs.erase(stage.outputs.begin() + static_cast<ptrdiff_t>(i));
      function.results.erase(function.results.begin() + static_cast<ptrdiff_t>(i));
    }
    const Instruction& memory = function[function[function[whole].operands[0]].operands[0]];
    fits &= guard_at_most(append.length, memory.dims()[room.axis]);
  }
  if (!fits) stage = {.appends = std::move(stage.appends), .ending = Stage::Ending::NeedsRoom};
  if (!fits || moved.empty()) return;

  function.results.insert(function.results.end(), moved.begin(), moved.end());
  function = rewrite(function, [&](Value value, Id id) {
    const auto found = concats.find(id);
    return found == concats.end() ? Value{} : written_in_place(value, *found->second);
  });
  for (Id& result : std::span(function.results).last(moved.size())) {
    if (function[result].primitive == Primitive::Slice) result = function[result].operands[0];
  }
  function = remove_dead_code(std::move(function));
}

}  // namespace graphrun::ir
