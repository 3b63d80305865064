#include "ir/gradient/unrolled_list.h"

#include <algorithm>
#include <utility>

#include "graph/limits.h"
#include "ir/movement.h"

namespace graphrun::ir {
namespace {

/// The values of `given`, or if that is absent, 0 to `count` - 1. Nothing unless they are constants within a
/// list's limit.
std::optional<Integers> list_positions(Value given, int64_t count = 0) {
  if (count > limits::kTimeSteps || (given && !given.builder->is_cheap_to_fold(given))) return std::nullopt;
  Integers positions = given ? given.builder->fold(given).value().to_integers() : axis_range(0, count);
  const auto is_in_range = [](int64_t position) { return position >= 0 && position <= limits::kTimeSteps; };
  return std::ranges::all_of(positions, is_in_range) ? std::optional(positions) : std::nullopt;
}

std::optional<Values> list_elements(const UnrolledList& list, Value given) {
  const std::optional<Integers> positions = list_positions(given, std::ssize(list));
  if (!positions || positions->empty()) return std::nullopt;
  Values elements;
  for (const int64_t position : *positions) {
    if (position >= std::ssize(list) || !list[position]) return std::nullopt;
    elements.push_back(list[position]);
  }
  return elements;
}

std::optional<TensorOrList> with_rows(UnrolledList list, Value rows, Value given) {
  const std::optional<Integers> positions =
      rows.rank() > 0 ? list_positions(given, rows.dim(0)) : std::nullopt;
  if (!positions || std::ssize(*positions) != rows.dim(0)) return std::nullopt;
  for (int64_t row = 0; const int64_t position : *positions) {
    list.resize(std::max<size_t>(list.size(), position + 1));
    list[position] = squeeze(slice_axis(rows, 0, row++, 1), {0});
  }
  return list;
}

}  // namespace

std::optional<TensorOrList> lower_list_op(Control op, Builder& builder, UnrolledList list, Values inputs) {
  inputs.resize(3);
  switch (op) {
    case Control::ListCreate: {
      const std::optional<Integers> size = list_positions(inputs[0]);
      if (!size || size->size() > 1) break;
      return UnrolledList(size->empty() ? 0 : size->front());
    }
    case Control::ListSize: return builder.scalar(DType::I64, list.size());
    case Control::ListAppend: list.push_back(inputs[1]); return list;
    case Control::ListWrite: return with_rows(std::move(list), expand_dims(inputs[2], {0}), inputs[1]);
    case Control::ListScatter: return with_rows(std::move(list), inputs[1], inputs[2]);
    case Control::ListRead:
    case Control::ListStack: {
      const std::optional<Values> elements = list_elements(list, inputs[1]);
      if (!elements || (op == Control::ListRead && elements->size() > 1)) break;
      return op == Control::ListRead ? elements->front() : stack(*elements, 0);
    }
    case Control::ListSplit:
    case Control::ListConcat:
    case Control::None:
    case Control::If:
    case Control::While:
    case Control::For: break;
  }
  return std::nullopt;
}

}  // namespace graphrun::ir
