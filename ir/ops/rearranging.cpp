#include "ir/ops/windows.h"

namespace graphrun::ir {
namespace {

Outputs lower_trilu(OpContext& c) {
  const Value x = c.input(0);
  const Value diagonal = positions_along(x, -1) - positions_along(x, -2);
  const Operand k = c.has_input(1) ? Operand(convert(reshape(c.input(1), {}), DType::I64)) : Operand(0);
  return select(c.attributes.flag("upper") ? greater_equal(diagonal, k) : less_equal(diagonal, k), x, 0);
}

Outputs lower_reverse_sequence(OpContext& c) {
  const int64_t rank = c.input(0).rank();
  const int64_t batch_axis = normalize_axis(c.attributes.integer("batch_axis"), rank);
  const int64_t time_axis = normalize_axis(c.attributes.integer("time_axis"), rank);
  if (batch_axis == time_axis) fail_argument("the batch and time axes are the same");
  Integers order = axis_range(0, rank);
  std::erase_if(order, [&](int64_t axis) { return axis == batch_axis || axis == time_axis; });
  order = joined({batch_axis, time_axis}, order);

  const Value x = transpose(c.input(0), order);
  const Dim steps = x.extent(1);
  const Value lengths = convert(reshape(c.input(1), {x.extent(0), 1}), DType::I64);
  check(
      greater_equal(lengths, 0) & less_equal(lengths, steps),
      steps.is_static() ? format("a length is outside 0 to {}", steps) : "a length is outside its sequence");
  const Value time = c.builder.iota(steps);
  const Value source =
      select(less(time, lengths), lengths - 1 - time, time) + positions_along(lengths, 0) * steps;
  const Value rows = reshape(x, Dims{x.extent(0) * steps}.followed_by(x.dims().from(2)));
  return transpose(gather(rows, source, 0), inverse_permutation(order));
}

int64_t depth_block_size(const OpContext& c) {
  const int64_t block = c.attributes.integer("block");
  if (block < 1 || c.input(0).rank() != 4) fail_argument("{} has no blocks of {}", c.input(0).type(), block);
  element_count({block, block});
  return block;
}

bool has_channel_major_depth(const OpContext& c) {
  return c.attributes.choice("order", {"block_major", "channel_major"}) == 1;
}

Outputs lower_space_to_depth(OpContext& c) {
  const int64_t block = depth_block_size(c);
  const Value x = to_channels_last(c, c.input(0));
  const Dim height = x.extent(1) / block;
  const Dim width = x.extent(2) / block;
  const Value blocks = reshape(x, {x.extent(0), height, block, width, block, x.dim(3)});
  const Value deep =
      transpose(blocks, has_channel_major_depth(c) ? Integers{0, 1, 3, 5, 2, 4} : Integers{0, 1, 3, 2, 4, 5});
  return from_channels_last(
      c, reshape(deep, {x.extent(0), height, width, element_count({block, block, x.dim(3)})}));
}

Outputs lower_depth_to_space(OpContext& c) {
  const int64_t block = depth_block_size(c);
  const Value x = to_channels_last(c, c.input(0));
  const int64_t depth = x.dim(3) / (block * block);
  const Dims front = x.dims().first(3);
  const Value blocks =
      has_channel_major_depth(c)
          ? transpose(reshape(x, front.followed_by({depth, block, block})), {0, 1, 4, 2, 5, 3})
          : transpose(reshape(x, front.followed_by({block, block, depth})), {0, 1, 3, 2, 4, 5});
  return from_channels_last(c, reshape(blocks, {front[0], front[1] * block, front[2] * block, depth}));
}

constexpr OpDefinition kRearrangingOps[] = {
    {"trilu", "x k?", "upper=1", "Zero below diagonal k of the last two axes, or above it", lower_trilu},
    {"reverse_sequence", "x lengths", "batch_axis=0 time_axis=1", "The first steps of each sequence reversed",
     lower_reverse_sequence},
    {"space_to_depth", "x", "block channels_last=0 order=block_major",
     "Square blocks of an image moved into its channels, as (row, column, channel) or `channel_major`",
     lower_space_to_depth},
    {"depth_to_space", "x", "block channels_last=0 order=block_major", "The inverse", lower_depth_to_space},
};

}  // namespace

OpFamily rearranging_ops() { return {"Rearranging", kRearrangingOps}; }

}  // namespace graphrun::ir
