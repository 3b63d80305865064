// A convolution has its channels last. Where no neighbour shares that order, it stands between two
// transposes, which take longer than a light one does itself. Those are done with the channels first instead.
// On a CPU, so is one with too few channels and filters for its vectors.
//
//   %1 = transpose %x axes=[0,2,3,1]
//   %2 = conv %1, %w : f32[1,56,56,64]       =>      %3 = matmul reshape(%w), reshape(%x) : f32[1,64,3136]
//   %3 = transpose %2 axes=[0,3,1,2]
#include <algorithm>

#include "ir/axes.h"
#include "ir/few_filters.h"
#include "ir/jammed_sums.h"
#include "ir/math.h"
#include "ir/movement.h"
#include "ir/passes/passes.h"
#include "ir/passes/rewriter.h"

namespace graphrun::ir {
namespace {

/// A larger depthwise window gains more from its own kernel than the transposes cost. Longer strides than are
/// usual leave it less to do.
constexpr int64_t kMostDepthwiseTaps = 9;
constexpr int64_t kUsualPixelsForEachRead = 4;

/// Deeper windows take longer to write out than a convolution loses by the transposes.
constexpr int64_t kMostUnfoldedDepth = 128;

/// With fewer, the pixels fill no tile of a product.
constexpr int64_t kFewestPixels = 256;

/// The same on a CPU, where few filters do less work than the transposes.
constexpr int64_t kFewestVectors = 3;

/// That matters less than transposing this many more than are read.
constexpr int64_t kMostPixelsForEachRead = 4;

/// So many vector loads for each pixel take as long as a convolution spends around its products.
constexpr int64_t kMostUnrolledLoads = 14;
constexpr int64_t kMostLoopedLoads = 10;
constexpr int64_t kMostUnrolledTerms = 27;
constexpr int64_t kMostLoadsOfTap = 4;

Integers channels_last_order(int64_t rank) { return joined(joined({0}, axis_range(2, rank)), {1}); }

/// For each value, whether its only use is to have its channels moved first, perhaps after elementwise work,
/// or after the views that interleave the phases of a transposed convolution.
std::vector<bool> find_transposed_back(const Function& function) {
  std::vector<bool> is_sole_use(function.size(), true);
  for (const Id result : function.results) is_sole_use[result] = false;
  for (Id id = function.size() - 1; id >= 0; --id) {
    const Instruction& reader = function[id];
    const bool transposes = reader.primitive == Primitive::Transpose;
    const bool hands_on =
        is_elementwise(reader.primitive) || transposes || reader.primitive == Primitive::Reshape;
    const bool moves_channels =
        transposes && reader.type.rank() > 2 && reader.settings.axes[1] == reader.type.rank() - 1;
    for (const Id operand : reader.operands)
      is_sole_use[operand] = is_sole_use[operand] && (moves_channels || (hands_on && is_sole_use[id]));
  }
  return is_sole_use;
}

/// As [n, channel, space..., tap...].
Value windows_of(Value conv) {
  const auto& settings = conv.definition().as<ConvSettings>();
  const Value x = move_axis(conv.operand(0), -1, 1);
  const Integers space = axis_range(2, x.rank());
  return window(pad_axes(x, space, settings.before, settings.after, x.builder->scalar(x.dtype(), 0)), space,
                permuted(conv.operand(1).shape(), axis_range(1, x.rank() - 1)), settings.strides,
                settings.dilations);
}

/// Whether vectors of pixels beat vectors of its few channels or filters, as for the edges of an image.
bool is_slim(const Instruction& conv, const Shape& w, int64_t lanes) {
  const auto& settings = conv.as<ConvSettings>();
  const int64_t channels = w.back();
  const int64_t width = conv.dims()[conv.type.rank() - 2].typical();
  if (settings.groups > 1 || settings.strides.empty() || channels >= lanes || 4 * width < 3 * lanes)
    return false;
  const int64_t sweeps = w.front() / jammed_sums(w.front());
  const int64_t loads = sweeps * std::min(settings.strides.back(), kMostLoadsOfTap);  // for each term
  const int64_t depth = element_count({w.begin() + 1, w.end()});
  // A matmul is nearly as fast, and leaves the phases of a transposed convolution to a map.
  if (depth == channels && sweeps > 1) return false;
  return loads * depth <= (depth <= kMostUnrolledTerms ? kMostUnrolledLoads : kMostLoopedLoads) * lanes ||
         (sweeps == 1 && 2 * loads * channels <= lanes);
}

/// Whether it is worth having its input's channels moved first. Without a window it is a matmul, and at a
/// long stride several filters share the loads of a pixel better.
bool repays_planes(const Instruction& conv, const Shape& w) {
  const bool has_window = element_count(w) > w.front() * w.back();
  return w.back() <= kFewPlanes && has_window && !is_lone_filter(w) &&
         (w.front() <= 2 || conv.as<ConvSettings>().strides.back() <= 2);
}

/// As [n, filter, space...], by a reduction for each pixel.
Value convolve_planes(Value conv) {
  const int64_t rank = conv.rank();
  const Value windows = expand_dims(move_axis(windows_of(conv), 1, rank - 1), {1});
  const Value w = expand_dims(move_axis(conv.operand(1), -1, 1), axis_range(1, rank - 1));
  const Integers terms = axis_range(rank, 2 * rank - 1);
  return convert(squeeze(sum(widen(windows) * widen(w), terms), terms), conv.dtype());
}

/// Null unless it is light: depthwise, or with windows that take no more room than its input or its result.
Value with_channels_first(Value conv, int64_t lanes) {
  const Value w = conv.operand(1);
  const int64_t rank = conv.rank();
  const auto& settings = conv.definition().as<ConvSettings>();
  const int64_t groups = settings.groups;
  const int64_t filters = w.dim(0);
  const int64_t depth = w.size() / filters;
  const Dims space = conv.dims().first(rank - 1).from(1);
  const Dims result = Dims{conv.extent(0), filters}.followed_by(space);
  const bool is_pointwise = depth == w.dim(-1) && (groups == 1 || depth > 1 || filters > groups);
  const bool skips_most = is_pointwise && element_count(settings.strides) > kMostPixelsForEachRead;
  const bool unfolds_groups =
      filters > groups && (lanes > 0 || rank == 3);  // a GPU's direct kernels are as fast on planes
  const bool is_shallow =
      (groups == 1 || unfolds_groups) && depth <= std::min(filters / groups, kMostUnfoldedDepth);
  if (is_pointwise || is_shallow) {
    const bool has_few_filters = is_pointwise && filters / groups <= lanes;
    if (space.count().typical() < (has_few_filters ? kFewestVectors * lanes : kFewestPixels) && !skips_most)
      return {};
    const Value windows = windows_of(conv);
    const Value grouped =
        reshape(windows, Dims{conv.extent(0), groups, w.dim(-1)}.followed_by(windows.dims().from(2)));
    const Value columns = transpose(
        grouped, joined(joined({0, 1}, axis_range(rank + 1, 2 * rank - 1)), axis_range(2, rank + 1)));
    const Dims each = groups > 1 ? Dims{groups} : Dims{};
    return reshape(
        matmul(reshape(w, each.followed_by({filters / groups, depth})),
               reshape(columns, Dims{conv.extent(0)}.followed_by(each).followed_by({depth, space.count()}))),
        result);
  }
  const bool has_light_windows =
      depth <=
      kMostDepthwiseTaps * std::max<int64_t>(element_count(settings.strides) / kUsualPixelsForEachRead, 1);
  if (groups != filters || w.dim(-1) != 1 || !has_light_windows) return {};
  const Value windows = windows_of(conv);
  const Dims by_channel = Dims{filters}.followed_by(Dims(rank - 2, 1)).followed_by(windows.dims().from(rank));
  return convert(
      reshape(sum(widen(windows) * widen(reshape(w, by_channel)), axis_range(rank, 2 * rank - 2)), result),
      conv.dtype());
}

/// The windows of convolve_planes() that are left on pixels of a few channels, since no neighbour had planes.
std::vector<bool> find_windows_of_pixels(const Function& function) {
  std::vector<bool> is_found(function.size());
  for (const Instruction& total : function.instructions) {
    if (total.primitive != Primitive::Reduce || function[total.operands[0]].primitive != Primitive::Mul)
      continue;
    for (Id id : function[total.operands[0]].operands) {
      while (function[id].primitive == Primitive::Broadcast || function[id].primitive == Primitive::Reshape)
        id = function[id].operands[0];
      if (function[id].primitive != Primitive::Window) continue;
      const Instruction& pixels = function[function[id].operands[0]];
      is_found[id] = function[id].settings.axes == axis_range(1, pixels.type.rank() - 1) &&
                     total.settings.axes.size() > function[id].settings.axes.size() &&
                     pixels.dims().back().typical() <= kFewPlanes;
    }
  }
  return is_found;
}

/// One transpose before them saves shuffling each tap.
Function with_windows_on_planes(const Function& function) {
  const std::vector<bool> is_on_pixels = find_windows_of_pixels(function);
  return rewrite(function, [&](Value value, Id id) {
    if (!is_on_pixels[id]) return Value{};
    const Settings& geometry = value.settings();
    const Value planes = move_axis(value.operand(0), -1, 1);
    return move_axis(
        window(planes, axis_range(2, planes.rank()), geometry.sizes, geometry.strides, geometry.dilations), 1,
        planes.rank() - 1);
  });
}

}  // namespace

Function keep_channels_first(const Function& function, int64_t lanes) {
  const std::vector<bool> is_transposed_back = find_transposed_back(function);
  const auto has_channels_first = [&](const Instruction& conv) {
    const Instruction& x = function[conv.operands[0]];
    return x.primitive == Primitive::Transpose && x.settings.axes == channels_last_order(x.type.rank());
  };
  const auto goes_by_planes = [&](Id id) {
    const Shape& w = function[function[id].operands[1]].type.shape;
    return is_slim(function[id], w, lanes) && (w.front() <= kFewPlanes || is_transposed_back[id]) &&
           (repays_planes(function[id], w) || has_channels_first(function[id]));
  };
  const auto may_keep = [&](Id id) {
    const Instruction& conv = function[id];
    return conv.primitive == Primitive::Conv && is_float(conv.type.dtype) &&
           (goes_by_planes(id) || (has_channels_first(conv) && is_transposed_back[id]));
  };
  if (std::ranges::none_of(axis_range(0, function.size()), may_keep)) return function;
  const Function rewritten = rewrite(function, [&](Value value, Id id) {
    if (!may_keep(id)) return Value{};
    const Value result = goes_by_planes(id)                          ? convolve_planes(value)
                         : value.operand(0).is(Primitive::Transpose) ? with_channels_first(value, lanes)
                                                                     : Value{};
    return result ? transpose(result, channels_last_order(result.rank())) : Value{};
  });
  const Function kept = assign_layouts(rewritten, lanes > 0);
  return lanes > 0 ? with_windows_on_planes(kept) : kept;
}

}  // namespace graphrun::ir
