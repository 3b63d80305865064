#include <algorithm>
#include <bit>
#include <limits>

#include "graph/limits.h"
#include "ir/ops/windows.h"

namespace graphrun::ir {
namespace {

Dim clamped(const Dim& value, const Dim& least, const Dim& most) {
  // Far from overflow, whatever the model says.
  const Dim near =
      value.is_static() ? std::clamp(value.fixed(), -2 * limits::kElements, 2 * limits::kElements) : value;
  return guard_min(guard_max(near, least), most);
}

Outputs lower_reshape(OpContext& c) {
  const Value x = c.input(0);
  const Dims requested = c.known_sizes(1);
  Dims dims = requested;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (guard_less(dims[axis], 1)) dims[axis].fixed();
    if (dims[axis] == 0 && c.attributes.flag("zero_copies"))
      dims[axis] = x.extent(static_cast<int64_t>(axis));
  }
  if (const auto inferred = std::ranges::find(dims, -1); inferred != dims.end()) {
    *inferred = 1;
    const Dim others = dims.count();
    if (others == 0 || !guard_equal(x.count() % others, 0))
      fail_argument("cannot reshape {} to {}", x.type(), requested);
    *inferred = x.count() / others;
  }
  return reshape(x, dims);
}

Outputs lower_flatten(OpContext& c) {
  const Value x = c.input(0);
  const int64_t axis = c.attributes.integer("axis");
  const int64_t split = axis == x.rank() ? axis : normalize_axis(axis, x.rank());
  return reshape(x, {x.dims().first(split).count(), x.dims().from(split).count()});
}

Outputs lower_transpose(OpContext& c) {
  Integers reversed = axis_range(0, c.input(0).rank());
  std::ranges::reverse(reversed);
  return transpose(c.input(0), c.has_input(1) ? c.known_integers(1) : reversed);
}

Outputs lower_squeeze(OpContext& c) {
  if (c.has_input(1)) return squeeze(c.input(0), c.known_integers(1));
  Dims dims = c.input(0).dims();
  std::erase_if(dims, [](const Dim& extent) { return unify(extent, 1); });
  return reshape(c.input(0), dims);
}

Outputs lower_concat(OpContext& c) {
  Values pieces = c.inputs();
  if (c.attributes.flag("loose")) {
    const auto is_empty = [](Value piece) { return piece.count() == 0; };
    if (!std::ranges::all_of(pieces, is_empty)) std::erase_if(pieces, is_empty);
    for (Value& piece : pieces) piece = piece.rank() == 0 ? flatten(piece) : piece;
  }
  return concat(pieces, c.attributes.integer("axis"));
}

Outputs lower_split(OpContext& c) {
  const Value x = c.input(0);
  const int64_t axis = c.attributes.integer("axis");
  const Dim extent = x.extent(axis);
  const auto parts = static_cast<int64_t>(c.output_count());
  Dims sizes = c.has_input(1) ? c.known_sizes(1) : Dims{};
  for (int64_t part = 0; !c.has_input(1) && part < parts; ++part) {
    const Dim most = divide_up(extent, parts);
    sizes.push_back(clamped(extent - most * part, 0, most));
  }
  const auto inferred = std::ranges::find(sizes, -1);
  Dim total = 0;
  for (const Dim& size : sizes) total = total + clamped(size, 0, extent + 1);
  if (inferred != sizes.end()) {
    *inferred = guard_max(extent - total, 0);
    total = total + *inferred;
  }
  if (!unify(total, extent)) fail_argument("sizes {} do not add up to axis {} of {}", sizes, axis, x.type());
  Values pieces;
  for (Dim start = 0; const Dim& size : sizes) {
    pieces.push_back(slice_axis(x, axis, start, size));
    start = start + size;
  }
  return pieces;
}

Outputs lower_unstack(OpContext& c) {
  const Value x = c.input(0);
  const int64_t axis = c.attributes.integer("axis");
  if (x.dim(axis) != static_cast<int64_t>(c.output_count())) {
    fail_argument("axis {} of {} does not have {} elements", axis, x.type(), c.output_count());
  }
  Values pieces;
  for (int64_t i = 0; i < x.dim(axis); ++i) pieces.push_back(squeeze(slice_axis(x, axis, i, 1), {axis}));
  return pieces;
}

Value python_slice(Value x, int64_t axis, const Dim& start, const Dim& end, int64_t step) {
  if (step == 0) fail_argument("a step is 0");
  step = std::clamp(step, -limits::kElements, limits::kElements);
  const Dim extent = x.extent(axis);
  const int64_t lowest = step < 0 ? -1 : 0;
  const auto position = [&](const Dim& index) {
    const Dim near = clamped(index, -2 * limits::kElements, 2 * limits::kElements);
    return clamped(guard_less(near, 0) ? near + extent : near, lowest, extent + lowest);
  };
  const Dim distance = (position(end) - position(start)) * (step < 0 ? -1 : 1);
  return slice_axis(x, axis, position(start), divide_up(guard_max(distance, 0), std::abs(step)), step);
}

Outputs lower_slice(OpContext& c) {
  Value x = c.input(0);
  const Dims starts = c.known_sizes(1);
  const Dims ends = c.known_sizes(2);
  const Integers axes = c.has_input(3) ? c.known_integers(3) : axis_range(0, std::ssize(starts));
  const Integers steps = c.has_input(4) ? c.known_integers(4) : Integers(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() || steps.size() != starts.size()) {
    fail_argument("starts {}, ends {}, axes {} and steps {} do not go together", starts, ends, axes, steps);
  }
  for (size_t i = 0; i < axes.size(); ++i) x = python_slice(x, axes[i], starts[i], ends[i], steps[i]);
  return x;
}

Outputs lower_strided_slice(OpContext& c) {
  Value x = c.input(0);
  const Dims starts = c.known_sizes(1);
  const Dims ends = c.known_sizes(2);
  const Integers steps = c.has_input(3) ? c.known_integers(3) : Integers(starts.size(), 1);
  if (ends.size() != starts.size() || steps.size() != starts.size() || starts.size() > 62) {
    fail_argument("starts {}, ends {} and steps {} do not go together", starts, ends, steps);
  }
  const auto mask = [&](const char* name) {
    return static_cast<uint64_t>(c.attributes.integer(name, 0)) & ((uint64_t{1} << starts.size()) - 1);
  };
  if (std::popcount(mask("ellipsis_mask")) > 1) fail_argument("there is more than one ellipsis");
  const int64_t unmentioned =
      x.rank() - std::ssize(starts) + std::popcount(mask("new_axis_mask") | mask("ellipsis_mask"));
  if (unmentioned < 0) fail_argument("{} indices are too many for {}", starts.size(), x.type());

  constexpr int64_t kFar = std::numeric_limits<int64_t>::max();
  for (int64_t axis = 0, i = 0; i < std::ssize(starts); ++i) {
    const auto is_set = [&](const char* name) { return (mask(name) >> i & 1) != 0; };
    const int64_t onward = steps[i] < 0 ? -kFar : kFar;
    if (is_set("ellipsis_mask")) {
      axis += unmentioned;
    } else if (is_set("new_axis_mask")) {
      x = expand_dims(x, {axis++});
    } else if (is_set("shrink_mask")) {
      const Dim index = is_set("start_mask") ? 0 : clamped(starts[i], -limits::kElements, limits::kElements);
      if (guard_less(index, -x.extent(axis)) || !guard_less(index, x.extent(axis)))
        fail_argument("index {} is out of range for an axis of size {}", starts[i], x.dim(axis));
      x = squeeze(slice_axis(x, axis, guard_less(index, 0) ? index + x.extent(axis) : index, 1), {axis});
    } else {
      x = python_slice(x, axis++, is_set("start_mask") ? -onward : starts[i],
                       is_set("end_mask") ? onward : ends[i], steps[i]);
    }
  }
  return x;
}

enum class PadMode { Constant, Edge, Reflect, Symmetric, Wrap };

/// Pads one axis with the tensor's own elements.
Value pad_from_within(Value x, int64_t axis, const Dim& before, const Dim& after, PadMode mode) {
  if (before == 0 && after == 0) return x;
  const Dim extent = x.extent(axis);
  const Value offsets = x.builder->iota(extent + before + after) - before;
  if (mode == PadMode::Edge || guard_at_most(extent, 1)) return gather(x, offsets, axis);
  if (mode == PadMode::Wrap) return gather(x, (offsets % extent + extent) % extent, axis);
  return gather(x, mirrored(offsets, extent, mode == PadMode::Symmetric), axis);
}

Outputs lower_pad(OpContext& c) {
  Value x = c.input(0);
  const auto mode =
      static_cast<PadMode>(c.attributes.choice("mode", {"constant", "edge", "reflect", "symmetric", "wrap"}));
  const Integers axes = c.has_input(3) ? c.known_integers(3) : axis_range(0, x.rank());
  const Dims amounts = c.known_sizes(1);
  if (amounts.size() != 2 * axes.size())
    fail_argument("padding {} does not fit {} axes", amounts, axes.size());
  const Dims before = amounts.first(axes.size());
  const Dims after = amounts.from(axes.size());
  const Value filled =
      pad_axes(x, axes, before, after, c.has_input(2) ? c.input(2) : c.builder.scalar(x.dtype(), 0));
  if (mode == PadMode::Constant) return filled;
  for (size_t i = 0; i < axes.size(); ++i) {
    x = pad_axes(x, {axes[i]}, {guard_min(0, before[i])}, {guard_min(0, after[i])}, {});
    x = pad_from_within(x, axes[i], guard_max(before[i], 0), guard_max(after[i], 0), mode);
  }
  return x;
}

/// Repeats each axis whole (tile), or element by element.
Value repeated(Value x, const Dims& counts, bool each_element) {
  if (std::ssize(counts) != x.rank()) fail_argument("counts {} do not fit {}", counts, x.type());
  for (int64_t axis = 0; axis < x.rank(); ++axis) x = repeat_axis(x, axis, counts[axis], each_element);
  return x;
}

constexpr OpDefinition kShapeOps[] = {
    {"reshape", "x shape", "zero_copies=0",
     "One −1 is inferred; with `zero_copies`, 0 keeps that axis's size", lower_reshape},
    {"flatten", "x", "axis=1", "A matrix: the axes before `axis`, by the rest", lower_flatten},
    {"expand_dims", "x axes", "", "Adds axes of size 1 at these positions of the result",
     [](OpContext& c) -> Outputs { return expand_dims(c.input(0), c.known_integers(1)); }},
    {"squeeze", "x axes?", "", "Removes these axes of size 1, or all such", lower_squeeze},
    {"transpose", "x order?", "", "Axis k is axis order[k] of x; reversed by default", lower_transpose},
    {"move_axis", "x", "from to", "Moves one axis",
     [](OpContext& c) -> Outputs {
       return move_axis(c.input(0), c.attributes.integer("from"), c.attributes.integer("to"));
     }},
    {"broadcast", "x shape", "", "x broadcast against the shape",
     [](OpContext& c) -> Outputs {
       return broadcast_to(c.input(0), broadcast_dims(c.input(0).dims(), c.known_sizes(1)));
     }},
    {"along_axis", "vector like", "axis", "The vector, shaped to broadcast along one axis of `like`",
     [](OpContext& c) -> Outputs {
       return along_axis(c.input(0), c.attributes.integer("axis"), c.input(1).rank());
     }},
    {"concat", "x more...", "axis=0 loose=0",
     "Joined along an axis; `loose` skips empty inputs and takes scalars as vectors", lower_concat},
    {"stack", "x more...", "axis=0", "Joined along a new axis",
     [](OpContext& c) -> Outputs { return stack(c.inputs(), c.attributes.integer("axis")); }},
    {"split", "x sizes?", "axis=0",
     "Pieces of these sizes (one may be −1), or equal ones with a shorter last", lower_split},
    {"unstack", "x", "axis=0", "One output for each position on the axis", lower_unstack},
    {"slice", "x starts ends axes? steps?", "", "Python's slices", lower_slice},
    {"strided_slice", "x starts ends steps?",
     "start_mask=0 end_mask=0 ellipsis_mask=0 new_axis_mask=0 shrink_mask=0",
     "NumPy's indexing. Bit i of a mask makes entry i open at its start or end, an ellipsis, a new axis, or "
     "a single index",
     lower_strided_slice},
    {"reverse", "x axes", "", "Reversed along the axes",
     [](OpContext& c) -> Outputs { return reverse(c.input(0), c.known_integers(1)); }},
    {"pad", "x amounts fill? axes?", "mode=constant",
     "All amounts before, then all after; negative ones crop first. Also `edge`, `reflect`, `symmetric`, "
     "`wrap`",
     lower_pad},
    {"tile", "x counts", "", "Each axis repeated whole",
     [](OpContext& c) -> Outputs { return repeated(c.input(0), c.known_sizes(1), false); }},
    {"repeat", "x counts", "", "Each element repeated, with a count for each axis",
     [](OpContext& c) -> Outputs { return repeated(c.input(0), c.known_sizes(1), true); }},
};

}  // namespace

OpFamily shape_ops() { return {"Shapes", kShapeOps}; }

}  // namespace graphrun::ir
