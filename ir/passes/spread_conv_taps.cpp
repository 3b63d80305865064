// A few filters leave most columns of a product's tiles empty. The taps of the last spatial axis therefore
// become filters, and a map adds up their results from neighbouring pixels. Halves would round each of those.
//
//   conv x[1,224,224,64], w[3,7,7,64]   =>   conv x, w'[24,7,1,64] : [1,224,224,24], and six additions
#include "ir/math.h"
#include "ir/movement.h"
#include "ir/overlap_add.h"
#include "ir/passes/passes.h"
#include "ir/passes/rewriter.h"

namespace graphrun::ir {
namespace {

constexpr int64_t kMostSpreadFilters = 8;
constexpr int64_t kFewestSpreadTaps = 3;
constexpr int64_t kMostSpreadTaps = 16;
constexpr int64_t kFewestChannelsOfSpreadConv = 8;
constexpr int64_t kSpreadColumnRun = 8;

/// This bounds the memory for the products.
constexpr int64_t kMostColumnsForEachChannel = 4;

/// With fewer products, the second kernel costs more than it saves.
constexpr int64_t kSmallestSpreadConv = 4'000'000;

/// A CPU has a direct method, which slows down with more filters and as their weights outgrow the cache.
constexpr int64_t kFewestSpreadColumnsOnCpu = 20;
constexpr int64_t kFewestFiltersByWeightsOnCpu = 48'000;

bool can_spread(Value convolution) {
  const auto& settings = convolution.definition().as<ConvSettings>();
  const Value w = convolution.operand(1);
  return w.dtype() == DType::F32 && w.has_static_shape() && w.size() > 0 && settings.groups == 1 &&
         settings.strides.back() == 1 && w.dim(0) <= kMostSpreadFilters && w.dim(-2) >= kFewestSpreadTaps &&
         w.dim(-2) <= kMostSpreadTaps && w.dim(-1) >= kFewestChannelsOfSpreadConv;
}

bool gains_by_spreading(Value convolution, int64_t lanes) {
  const Value w = convolution.operand(1);
  const int64_t filters = w.dim(0);
  if (filters * w.dim(-2) > kMostColumnsForEachChannel * w.dim(-1)) return false;
  // Lengths that vary may be far more than is typical.
  if (convolution.dims().from(1).is_static() &&
      convolution.count().typical() / filters < kSmallestSpreadConv / w.size())
    return false;
  if (lanes == 0) return w.size() > w.dim(-2) * w.dim(-1);  // a lone line of taps is as fast as a reduction
  return 2 * filters <= lanes && filters * w.dim(-2) >= kFewestSpreadColumnsOnCpu &&
         filters * w.size() >= kFewestFiltersByWeightsOnCpu;
}

Value spread_taps(Value convolution) {
  const auto& settings = convolution.definition().as<ConvSettings>();
  const Value w = convolution.operand(1);
  const int64_t filters = w.dim(0);
  const int64_t taps = w.dim(-2);
  Shape shape = w.shape();
  shape.front() = taps * filters;
  shape.end()[-2] = 1;
  const Value columns =
      placed(reshape(move_axis(w, -2, 0), shape), 0, 0, round_up(shape.front(), kSpreadColumnRun));
  ConvSettings geometry = settings;
  geometry.dilations.back() = 1;
  geometry.before.back() = geometry.after.back() = 0;
  const Value products = conv(convolution.operand(0), columns, geometry);
  Value total;
  for (int64_t tap = 0; tap < taps; ++tap) {
    const Value term =
        placed(slice_axis(products, -1, tap * filters, filters), w.rank() - 2,
               settings.before.back() - tap * settings.dilations.back(), convolution.extent(-2));
    total = total ? total + term : term;
  }
  return total;
}

}  // namespace

Function spread_conv_taps(const Function& function, int64_t lanes) {
  return rewrite(function, [&](Value value, Id) {
    return value.is(Primitive::Conv) && can_spread(value) && gains_by_spreading(value, lanes)
               ? spread_taps(value)
               : Value{};
  });
}

}  // namespace graphrun::ir
