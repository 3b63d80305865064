// With up to four filters in a group, a product's tiles are nearly empty, and a reduction shares no loads
// among its pixels. A depthwise convolution does, so a large window takes each channel apart, and their
// results are summed. Halves would round each of those.
//
//   conv x[1,224,224,32], w[2,7,7,32]   =>   conv x, w'[64,7,7,1] groups=32 : [1,224,224,64], and a sum
#include "ir/math.h"
#include "ir/movement.h"
#include "ir/passes/passes.h"
#include "ir/passes/rewriter.h"

namespace graphrun::ir {
namespace {

constexpr int64_t kMostFiltersApart = 4;

/// With fewer, storing each channel's result costs more than it saves.
constexpr int64_t kFewestTapsApart = 9;

/// With fewer products, the second kernel does.
constexpr int64_t kSmallestConvApart = 4'000'000;

bool gains_by_taking_apart(Value convolution, int64_t lanes) {
  const Value w = convolution.operand(1);
  // In training, the window may be a whole image.
  if (w.dtype() != DType::F32 || !w.builder->is_constant(w) || w.size() == 0 || w.rank() > 5 ||
      w.dim(-1) == 1)
    return false;
  const int64_t filters = w.dim(0) / convolution.definition().as<ConvSettings>().groups;
  const int64_t taps = w.size() / w.dim(0) / w.dim(-1);
  // A CPU has direct methods for one group, and for groups with few more channels than filters.
  if (lanes > 0)
    return filters < w.dim(0) && 2 * filters < w.dim(-1) &&
           (filters == 1 || (filters == 2 && taps >= kFewestTapsApart));
  return filters <= kMostFiltersApart && taps >= kFewestTapsApart &&
         convolution.count().typical() / w.dim(0) >= kSmallestConvApart / w.size();
}

Value sum_of_channels(Value convolution) {
  const Value w = convolution.operand(1);
  ConvSettings geometry = convolution.definition().as<ConvSettings>();
  const Dims by_group{geometry.groups, w.dim(0) / geometry.groups};
  const Dims taps = w.dims().first(w.rank() - 1).from(1);
  const Value by_channel = move_axis(reshape(w, by_group.followed_by(w.dims().from(1))), -1, 1);
  geometry.groups *= w.dim(-1);
  const Value apart =
      conv(convolution.operand(0),
           reshape(by_channel, Dims{w.dim(0) * w.dim(-1)}.followed_by(taps).followed_by({1})), geometry);
  const Dims pixels = convolution.dims().first(convolution.rank() - 1);
  return reshape(sum(reshape(apart, pixels.followed_by(by_channel.dims().first(3))), {convolution.rank()}),
                 convolution.dims());
}

}  // namespace

Function convolve_channels_apart(const Function& function, int64_t lanes) {
  return rewrite(function, [&](Value value, Id) {
    return value.is(Primitive::Conv) && gains_by_taking_apart(value, lanes) ? sum_of_channels(value)
                                                                            : Value{};
  });
}

}  // namespace graphrun::ir
