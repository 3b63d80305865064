#include "ir/overlap_add.h"

#include "ir/math.h"
#include "ir/movement.h"

namespace graphrun::ir {
namespace {

/// The axis's taps are on g's last axis. Runs of `stride` taps do not overlap between
/// windows, so each run is a reshape, and pooling without overlap needs no sum at all.
Value overlap_add_along(Value g, int64_t axis, int64_t stride, int64_t dilation, const Dim& extent) {
  if (g.extent(axis) == 1) stride = extent.fixed();
  const Value taps = move_axis(spread_out(g, g.rank() - 1, g.dim(-1) == 1 ? 1 : dilation), -1, axis + 1);
  Dims merged = g.dims().first(g.rank() - 1);
  merged[axis] = merged[axis] * stride;
  Value total;
  for (int64_t first = 0; first < taps.dim(axis + 1); first += stride) {
    const Value run = placed(taps, axis + 1, -first, stride);
    const Value term = placed(reshape(run, merged), axis, first, extent);
    total = total ? total + term : term;
  }
  return total;
}

}  // namespace

Value placed(Value x, int64_t axis, const Dim& start, const Dim& extent) {
  return pad_axes(x, {axis}, {start}, {extent - start - x.extent(axis)}, x.builder->scalar(x.dtype(), 0));
}

Value spread_out(Value x, int64_t axis, int64_t stride) {
  const Value zero = x.builder->scalar(x.dtype(), 0);
  Dims shape = x.dims();
  shape[axis] = shape[axis] * stride;
  const Value spread =
      reshape(pad_axes(expand_dims(x, {axis + 1}), {axis + 1}, {0}, {stride - 1}, zero), shape);
  return pad_axes(spread, {axis}, {0}, {1 - stride}, zero);
}

Value overlap_add(Value windows, const Integers& axes, const Integers& strides, const Integers& dilations,
                  const Shape& shape) {
  for (int64_t i = std::ssize(axes) - 1; i >= 0; --i)
    windows = overlap_add_along(windows, axes[i], strides[i], dilations[i], shape[axes[i]]);
  return windows;
}

Value overlap_add_planes(Value planes, const Integers& strides, const Integers& dilations,
                         const Dims& image) {
  // Each step takes away an axis of taps, which brings the next axis of the image to the same place.
  for (size_t i = 0; i < image.size(); ++i)
    planes =
        overlap_add_along(move_axis(planes, 1, -1), std::ssize(image), strides[i], dilations[i], image[i]);
  return planes;
}

}  // namespace graphrun::ir
