// A GPU reads a convolution's channels in 16-byte runs, and an image has only three. The taps of one spatial
// axis therefore become channels, padded with zeros on both sides of the product, which keeps NaN and
// infinities where they were.
//
//   conv x[1,224,224,3], w[64,7,7,3] strides=[2,2]
//   =>  conv x'[1,224,112,24], w'[64,7,1,24] strides=[2,1]
//
// More channels, or those of a group, that do not make whole runs are only padded.
#include <algorithm>
#include <bit>

#include "ir/few_filters.h"
#include "ir/math.h"
#include "ir/movement.h"
#include "ir/passes/passes.h"
#include "ir/passes/rewriter.h"

namespace graphrun::ir {
namespace {

constexpr int64_t kRunBytes = 16;
constexpr int64_t kChannelRun = 8;

/// Below this many products, the extra copy costs more than it saves.
constexpr int64_t kSmallestPackedConv = 4'000'000;

int64_t run_of(Value x) { return std::max(kChannelRun, kRunBytes / size_of(x.dtype())); }

Value padded_to_runs(Value x) {
  return pad_axes(x, {-1}, {0}, {round_up(x.dim(-1), run_of(x)) - x.dim(-1)},
                  x.builder->scalar(x.dtype(), 0));
}

/// [..., channels, taps] as [..., packed channels]. Where it costs nothing, each channel gets taps that
/// divide a run or fill whole ones, which makes the copy's indices plain.
Value packed(Value x) {
  const auto power_of_two = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(x.dim(-1))));
  const int64_t taps = std::min(power_of_two, round_up(x.dim(-1), kChannelRun));
  if (x.dim(-2) * taps <= round_up(x.dim(-2) * x.dim(-1), run_of(x)))
    x = pad_axes(x, {-1}, {0}, {taps - x.dim(-1)}, x.builder->scalar(x.dtype(), 0));
  return padded_to_runs(reshape(x, x.dims().first(x.rank() - 2).followed_by({x.dim(-2) * x.dim(-1)})));
}

Value pack_taps(Value convolution) {
  const auto& settings = convolution.definition().as<ConvSettings>();
  const Value w = convolution.operand(1);
  Value x = convolution.operand(0);
  const int64_t axis = x.rank() - 2;
  x = pad_axes(x, {axis}, {settings.before.back()}, {settings.after.back()}, x.builder->scalar(x.dtype(), 0));
  x = window(x, {axis}, {w.dim(-2)}, {settings.strides.back()}, {settings.dilations.back()});
  ConvSettings geometry = settings;
  geometry.strides.back() = geometry.dilations.back() = 1;
  geometry.before.back() = geometry.after.back() = 0;
  return conv(packed(x), expand_dims(packed(swap_axes(w, -1, -2)), {-2}), geometry);
}

Value with_whole_runs(Value convolution) {
  const auto& settings = convolution.definition().as<ConvSettings>();
  const Value x = convolution.operand(0);
  const Value w = convolution.operand(1);
  const int64_t channels = round_up(w.dim(-1), kRunBytes / size_of(w.dtype()));
  const auto padded = [&](Value groups) {
    return pad_axes(groups, {-1}, {0}, {channels - w.dim(-1)}, x.builder->scalar(groups.dtype(), 0));
  };
  const Dims pixels = x.dims().first(x.rank() - 1);
  const Value groups = padded(reshape(x, pixels.followed_by({settings.groups, w.dim(-1)})));
  return conv(reshape(groups, pixels.followed_by({settings.groups * channels})), padded(w), settings);
}

/// Groups of one channel or one filter take no tiles, and cuDNN has kernels for a ResNeXt's narrowest groups.
bool has_ragged_groups(Value w, int64_t groups) {
  constexpr int64_t kWidestNarrowGroup = 4;
  const int64_t channels = w.dim(-1);
  return channels > 1 && w.dim(0) > groups &&
         (channels > kWidestNarrowGroup || channels != w.dim(0) / groups || kRunBytes % channels != 0);
}

/// The copy would take those too.
bool skips_lines(Value convolution) {
  const Integers& strides = convolution.definition().as<ConvSettings>().strides;
  return strides.size() > 1 && strides.front() > convolution.operand(1).dim(1);
}

}  // namespace

Function pack_conv_taps(const Function& function) {
  return rewrite(function, [](Value value, Id) {
    if (!value.is(Primitive::Conv)) return Value{};
    const Value w = value.operand(1);
    const int64_t groups = value.definition().as<ConvSettings>().groups;
    // A length that varies, as of a sound, may be far more than is typical.
    if (value.dims().from(1).is_static() &&
        value.count().typical() / w.dim(0) < kSmallestPackedConv / w.size())
      return Value{};
    if (value.dtype() == DType::F32 && filters_one_plane(w.shape())) return Value{};
    const bool has_runs = w.dim(-1) * size_of(w.dtype()) % kRunBytes == 0;
    if (has_runs && skips_lines(value)) return Value{};
    if (groups == 1 && w.dim(-1) < kChannelRun) return pack_taps(value);
    return !has_runs && (groups == 1 || has_ragged_groups(w, groups)) ? with_whole_runs(value) : Value{};
  });
}

}  // namespace graphrun::ir
