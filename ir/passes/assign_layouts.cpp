// Sinks transposes towards the results, where those around neighbouring convolutions meet and cancel.
//
//   %2 = transpose %conv axes=[0,3,1,2]
//   %3 = max %2, 0                           =>      %4 = max %conv, 0
//   %4 = transpose %3 axes=[0,2,3,1]
//
// Each rule turns f(transpose x) into transpose f'(x). Below, x is "stored", and its transpose "logical".
#include <algorithm>

#include "ir/axes.h"
#include "ir/index.h"
#include "ir/math.h"
#include "ir/movement.h"
#include "ir/passes/passes.h"
#include "ir/passes/rewriter.h"

namespace graphrun::ir {
namespace {

/// Whether a transpose only brings back last what memory has last, after views that no rule could pass. Its
/// operand's order is then nowhere stored.
bool restores_last_axis(Value value) {
  constexpr int kLongestChain = 8;
  if (!value.operand(0).is(Primitive::Reshape) || value.extent(-1) == 1 ||
      value.settings().axes.back() == value.rank() - 1 || value.operand(0).extent(-1) == 1)
    return false;
  Coordinates line(value.rank());
  line.back() = Index::axis(0, value.extent(-1));
  bool is_transposed_twice = false;
  for (int step = 0; step < kLongestChain && (value.is(Primitive::Transpose) || value.is(Primitive::Reshape));
       ++step) {
    is_transposed_twice |= step > 0 && value.is(Primitive::Transpose);
    line = source_coordinates(value.definition(), value.operand(0).dims(), line);
    value = value.operand(0);
  }
  return is_transposed_twice && linearize(line, value.dims()).coefficient(0) == 1;
}

bool takes_any_order(Value value) {
  return value.is(Primitive::Broadcast) || value.builder->is_constant(value);
}

/// The order of x, if the value is a reshape back to its shape after elementwise work on reshape(x). That is
/// how a group norm is spelled, whose groups are no neighbours in memory.
const Integers* order_before_reshapes(Value value) {
  constexpr int kLongestChain = 12;
  if (!value.is(Primitive::Reshape) || !is_elementwise(value.operand(0).definition().primitive))
    return nullptr;
  Value inner = value.operand(0);
  for (int step = 0; step < kLongestChain && is_elementwise(inner.definition().primitive); ++step) {
    const Values operands = operands_of(inner);
    const auto whole = std::ranges::find_if_not(operands, takes_any_order);
    if (whole == operands.end()) return nullptr;
    inner = *whole;
  }
  if (!inner.is(Primitive::Reshape)) return nullptr;
  const Value x = inner.operand(0);
  return x.is(Primitive::Transpose) && x.dims() == value.dims() ? &x.settings().axes : nullptr;
}

/// Null unless the value is a transpose, perhaps under a broadcast or reshapes. Constants take any order for
/// free.
const Integers* pending_order(Value value) {
  if (value.builder->is_constant(value)) return nullptr;
  if (value.is(Primitive::Reshape)) return order_before_reshapes(value);
  if (value.is(Primitive::Broadcast)) value = value.operand(0);
  if (!value.is(Primitive::Transpose) || restores_last_axis(value)) return nullptr;
  const Integers* earlier = order_before_reshapes(value.operand(0));
  return earlier != nullptr && inverse_permutation(*earlier) == value.settings().axes
             ? nullptr
             : &value.settings().axes;
}

/// What gives `logical` when transposed by `order`.
Value stored_as(Value logical, const Integers& order) {
  return transpose(logical, inverse_permutation(order));
}

bool is_stored_in(Value value, const Integers& order) {
  const Integers to_stored = inverse_permutation(order);
  if (!value.is(Primitive::Transpose)) return keeps_memory_order(value.dims(), to_stored);
  return keeps_memory_order(value.operand(0).dims(), permuted(value.settings().axes, to_stored));
}

/// The order in which to combine operands, if any. Where they differ, one must be transposed anyway, and a
/// second transpose after the result pays only if a later one may cancel it.
const Integers* common_order(const Values& operands, bool may_cancel) {
  const Integers* order = nullptr;
  for (const Value operand : operands) {
    if (pending_order(operand) == nullptr) continue;
    if (order == nullptr || !takes_any_order(operand)) order = pending_order(operand);
    if (!takes_any_order(operand)) break;
  }
  const auto agrees = [&](Value operand) {
    return takes_any_order(operand) || is_stored_in(operand, *order);
  };
  return order != nullptr && (may_cancel || std::ranges::all_of(operands, agrees)) ? order : nullptr;
}

Value sink_through_combination(Value value, bool may_cancel) {
  Values operands = operands_of(value);
  const Integers* order = common_order(operands, may_cancel);
  if (order == nullptr) return {};
  for (Value& operand : operands) operand = stored_as(operand, *order);
  return transpose(value.is(Primitive::Concat) ? concat(operands, (*order)[value.settings().axes[0]])
                                               : with_operands(value, operands),
                   *order);
}

/// Possible if the axes that the reshape merges are neighbours in memory too.
Value sink_through_reshape(Value value, const Integers& order) {
  const Value x = value.operand(0);
  const Value stored = stored_as(x, order);
  const auto are_apart = [&](int64_t a, int64_t b) {
    return order[a] > order[b] || stored.dims().permuted(axis_range(order[a] + 1, order[b])).count() != 1;
  };
  // For each new axis, the stored axis at which its group starts. A unit axis follows its predecessor.
  Integers places(value.rank(), -1);
  for (const AxisGroup& group : reshape_groups(x.dims(), value.dims())) {
    if (std::ranges::adjacent_find(group.from, are_apart) != group.from.end()) return {};
    std::fill(places.begin() + group.to.front(), places.end(), order[group.from.front()]);
  }
  // But it does not come last, where a stack along it would interleave single elements.
  for (int64_t axis = value.rank() - 2; axis > 0; --axis) {
    if (value.extent(axis) == 1 && places[axis] == stored.rank() - 1) places[axis] = places[axis + 1];
  }
  Integers to_stored = axis_range(0, value.rank());
  std::ranges::stable_sort(to_stored, {}, [&](int64_t axis) { return places[axis]; });
  return transpose(reshape(stored, value.dims().permuted(to_stored)), inverse_permutation(to_stored));
}

Value sink_through_gather(Value value, const Integers& order) {
  const int64_t axis = value.settings().axes[0];
  const Value indices = value.operand(1);
  Integers result_order;
  for (const int64_t stored : order) {
    if (stored == order[axis]) {
      result_order = joined(result_order, axis_range(stored, stored + indices.rank()));
    } else {
      result_order.push_back(stored < order[axis] ? stored : stored + indices.rank() - 1);
    }
  }
  return transpose(gather(stored_as(value.operand(0), order), indices, order[axis]), result_order);
}

/// As the bins of a region do with the pixels of an image. Only the rows themselves then fill vectors.
bool samples_rows_by_short_lines(Value gather) {
  constexpr int64_t kShortestLine = 8;
  constexpr int64_t kShortestRow = 8;
  const Value indices = gather.operand(1);
  return gather.operand(0).rank() == 2 && gather.settings().axes[0] == 0 && indices.rank() > 1 &&
         indices.extent(-1).typical() < kShortestLine && gather.extent(-1).typical() >= kShortestRow;
}

/// Nothing if the primitive cannot take its operand in the stored order.
Value sink_through_one(Value value, const Integers& order) {
  const Settings& settings = value.settings();
  const auto x = [&] { return stored_as(value.operand(0), order); };
  const auto stored = [&](const Dims& by_axis) { return by_axis.permuted(inverse_permutation(order)); };
  const Dims offsets = value.definition().offsets();
  switch (value.definition().primitive) {
    case Primitive::Reshape: return sink_through_reshape(value, order);
    case Primitive::Gather: return sink_through_gather(value, order);
    case Primitive::Slice:
      return transpose(slice(x(), stored(offsets), stored(value.dims()), stored(settings.strides).fixed()),
                       order);
    case Primitive::Pad:
      return transpose(
          pad(x(), stored(offsets.first(order.size())), stored(offsets.from(order.size())), value.operand(1)),
          order);
    case Primitive::Window:
      return transpose(
          window(x(), permuted(order, settings.axes), settings.sizes, settings.strides, settings.dilations),
          joined(order, axis_range(std::ssize(order), value.rank())));
    case Primitive::Reduce:
      return transpose(reduce(settings.combiner, x(), permuted(order, settings.axes)), order);
    default: return {};
  }
}

/// A dense layer can read flattened features in their stored order, if its weights' rows are in that order.
Value permute_weights_instead(Value product) {
  const Value rows = product.operand(0);
  const Value weights = product.operand(1);
  if (product.rank() != 2 || !product.builder->is_constant(weights) || !rows.is(Primitive::Reshape) ||
      !rows.operand(0).is(Primitive::Transpose)) {
    return {};
  }
  const Value features = rows.operand(0);
  const Integers& order = features.settings().axes;
  int64_t split = 0;
  Dim row_count = 1;
  while (row_count != rows.extent(0) && split < features.rank())
    row_count = row_count * features.extent(split++);
  if (row_count != rows.extent(0) || !features.dims().from(split).is_static()) return {};

  Integers columns = axis_range(split, features.rank());
  std::ranges::sort(columns, {}, [&](int64_t axis) { return order[axis]; });
  const Integers reordering = joined(axis_range(0, split), columns);
  if (!keeps_memory_order(features.operand(0).dims(), permuted(order, reordering))) return {};

  Dims unflattened = features.dims().followed_by({weights.dim(1)});
  std::fill_n(unflattened.begin(), split, 1);
  const Value reordered = transpose(reshape(weights, unflattened), joined(reordering, {features.rank()}));
  return matmul(reshape(features.operand(0), rows.dims()), reshape(reordered, weights.shape()));
}

/// A tiny matrix, as mixes the heads of an attention, is applied in the stored order, as a sum of slices.
Value sink_through_tiny_matrix(Value product) {
  constexpr int64_t kLongestSide = 8;
  const Value rows = product.operand(0);
  const Value weights = product.operand(1);
  const Value features = rows.is(Primitive::Reshape) ? rows.operand(0) : rows;
  if (product.rank() != 2 || !is_float(product.dtype()) || !product.builder->is_constant(weights) ||
      !features.is(Primitive::Transpose) || features.extent(-1) != weights.dim(0) || weights.size() == 0 ||
      std::ranges::max(weights.shape()) > kLongestSide)
    return {};
  const Integers order = features.settings().axes;
  const int64_t axis = order.back();
  if (axis == features.rank() - 1) return {};
  const Value x = widen(features.operand(0));
  Shape along_axis(x.rank(), 1);
  along_axis[axis] = weights.dim(1);
  Value total;
  for (int64_t k = 0; k < weights.dim(0); ++k) {
    const Value term = slice_axis(x, axis, k, 1) * reshape(slice_axis(widen(weights), 0, k, 1), along_axis);
    total = total ? total + term : term;
  }
  return reshape(transpose(convert(total, product.dtype()), order), product.dims());
}

Value sink_transposes(Value value, bool may_cancel, bool gathers_slowly) {
  const Primitive primitive = value.definition().primitive;
  if (is_elementwise(primitive) || primitive == Primitive::Concat)
    return sink_through_combination(value, may_cancel);
  if (primitive == Primitive::MatMul) {
    const Value sunk = sink_through_tiny_matrix(value);
    return sunk ? sunk : permute_weights_instead(value);
  }
  // A transpose that must be done is done sooner before an upsampling.
  if (primitive == Primitive::Gather &&
      (!may_cancel || (gathers_slowly && samples_rows_by_short_lines(value))) &&
      value.count().typical() > value.operand(0).count().typical())
    return {};
  const Integers* order = value.definition().operands.empty() ? nullptr : pending_order(value.operand(0));
  return order != nullptr ? sink_through_one(value, *order) : Value{};
}

/// For each value, whether a transpose reads it, directly or through what transposes sink through.
std::vector<bool> find_later_transposes(const Function& function) {
  std::vector<bool> is_followed(function.size());
  for (Id id = function.size() - 1; id >= 0; --id) {
    const Primitive primitive = function[id].primitive;
    if (primitive == Primitive::Transpose || (is_followed[id] && category(primitive) != Category::Head)) {
      for (const Id operand : function[id].operands) is_followed[operand] = true;
    }
  }
  return is_followed;
}

}  // namespace

Function assign_layouts(const Function& function, bool gathers_slowly) {
  const std::vector<bool> may_cancel = find_later_transposes(function);
  return rewrite(function,
                 [&](Value value, Id id) { return sink_transposes(value, may_cancel[id], gathers_slowly); });
}

}  // namespace graphrun::ir
