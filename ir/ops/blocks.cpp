// Cutting tensors into regular pieces.
#include <algorithm>

#include "ir/ops/windows.h"
#include "ir/overlap_add.h"

namespace graphrun::ir {
namespace {

Outputs lower_patches(OpContext& c) {
  const Value x = to_channels_last(c, c.input(0));
  const Integers axes = axis_range(1, x.rank() - 1);
  const Integers sizes = spatial_attribute(c, "window", std::ssize(axes));
  const WindowGeometry geometry = window_geometry(c, x, sizes);
  const Value padded = pad_axes(x, axes, geometry.before, geometry.after, c.builder.scalar(x.dtype(), 0));
  return window(padded, axes, sizes, geometry.strides, geometry.dilations);
}

Outputs lower_windows(OpContext& c) {
  const Integers axes = c.attributes.integers("axes");
  const Integers ones(axes.size(), 1);
  return window(c.input(0), axes, c.attributes.integers("sizes"), c.attributes.integers("strides", ones),
                c.attributes.integers("dilations", ones));
}

Outputs lower_col2im(OpContext& c) {
  const Value x = c.input(0);
  const Dims image = c.known_sizes(convert(c.input(1), DType::I64));
  const Integers sizes = c.known_integers(2);
  const Integers axes = axis_range(1, std::ssize(image) + 1);
  const int64_t taps = element_count(sizes);
  const Value pixels = reshape(c.builder.iota(image.count()), Dims{1}.followed_by(image).followed_by({1}));
  const WindowGeometry geometry = window_geometry(c, pixels, sizes);
  const Value padded =
      pad_axes(pixels, axes, geometry.before, geometry.after, c.builder.scalar(DType::I64, 0));
  const Dims positions =
      window(padded, axes, sizes, geometry.strides, geometry.dilations).dims().permuted(axes);
  if (x.rank() != 3 || taps == 0 || x.dim(1) % taps != 0 || !guard_equal(x.extent(2), positions.count()))
    fail_argument("{} is not the windows of {} over images of {}", x.type(), sizes, image);

  const Dim planes = x.extent(0) * (x.dim(1) / taps);
  const Value windows = reshape(widen(x), Dims{planes}.followed_by(sizes).followed_by(positions));
  const Value sums =
      overlap_add_planes(windows, geometry.strides, geometry.dilations, padded.dims().permuted(axes));
  const Dims starts = Dims{0}.followed_by(geometry.before);
  const Value cropped = slice(sums, starts, Dims{planes}.followed_by(image), Integers(sums.rank(), 1));
  return reshape(convert(cropped, x.dtype()), Dims{x.extent(0), x.dim(1) / taps}.followed_by(image));
}

/// The inputs `blocks` and `margins` of space_to_batch and its inverse.
struct BatchBlocks {
  explicit BatchBlocks(const OpContext& c)
      : sizes(c.known_integers(1)), axes(axis_range(1, std::ssize(sizes) + 1)) {
    const Integers margins = c.known_integers(2);
    const auto is_negative = [](int64_t margin) { return margin < 0; };
    if (element_count(sizes) == 0 || margins.size() != 2 * sizes.size() ||
        std::ssize(sizes) >= c.input(0).rank() || std::ranges::any_of(margins, is_negative)) {
      fail_argument("blocks {} with margins {} do not fit {}", sizes, margins, c.input(0).type());
    }
    for (size_t i = 0; i < margins.size(); ++i) (i % 2 == 0 ? before : after).push_back(margins[i]);
  }

  Integers sizes;
  Integers axes;
  Integers before;
  Integers after;
};

// Both go one axis at a time, so that the offset within a block on the first axis is outermost in the batch.
Outputs lower_space_to_batch(OpContext& c) {
  const BatchBlocks blocks(c);
  Value x =
      pad_axes(c.input(0), blocks.axes, blocks.before, blocks.after, c.builder.scalar(c.input(0).dtype(), 0));
  for (int64_t axis = std::ssize(blocks.sizes); axis >= 1; --axis) {
    const int64_t block = blocks.sizes[axis - 1];
    Dims shape = x.dims();
    shape[axis] = shape[axis] / block;
    if (!guard_equal(shape[axis] * block, x.extent(axis)))
      fail_argument("a padded size of {} is no multiple of the block {}", x.dim(axis), block);
    Dims split = shape;
    split.insert(split.begin() + axis + 1, block);
    shape[0] = Dims{shape[0], block}.count();
    x = reshape(move_axis(reshape(x, split), axis + 1, 0), shape);
  }
  return x;
}

Outputs lower_batch_to_space(OpContext& c) {
  BatchBlocks blocks(c);
  Value x = c.input(0);
  const int64_t offsets = element_count(blocks.sizes);
  if (!guard_equal(x.extent(0) / offsets * offsets, x.extent(0)))
    fail_argument("the batch of {} does not hold blocks of {}", x.type(), blocks.sizes);
  for (const int64_t axis : blocks.axes) {
    const int64_t block = blocks.sizes[axis - 1];
    Dims shape = x.dims();
    shape[0] = shape[0] / block;
    const Value offsets_inside = move_axis(reshape(x, Dims{block}.followed_by(shape)), 0, axis + 1);
    shape[axis] = Dims{shape[axis], block}.count();
    x = reshape(offsets_inside, shape);
    blocks.before[axis - 1] *= -1;
    blocks.after[axis - 1] *= -1;
  }
  return pad_axes(x, blocks.axes, blocks.before, blocks.after, c.builder.scalar(x.dtype(), 0));
}

constexpr OpDefinition kBlockOps[] = {
    {"patches", "x", "window channels_last=0 strides dilations padding=explicit pads",
     "The zero-padded windows of a convolution, as [n, space…, c, window…]", lower_patches},
    {"windows", "x", "axes sizes strides dilations",
     "NumPy's sliding_window_view: each of the axes counts windows, and one more is appended for its taps",
     lower_windows},
    {"col2im", "x image window", "strides dilations pads",
     "Windows [n, c·taps, positions] added up into images [n, c, space…] of that size", lower_col2im},
    {"space_to_batch", "x blocks margins", "",
     "Pads axes 1, 2, … by (before, after) pairs, and moves the offsets within their blocks into axis 0",
     lower_space_to_batch},
    {"batch_to_space", "x blocks margins", "", "The inverse, which crops the margins", lower_batch_to_space},
};

}  // namespace

OpFamily block_ops() { return {"Patches and blocks", kBlockOps}; }

}  // namespace graphrun::ir
