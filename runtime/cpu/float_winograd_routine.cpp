#include <algorithm>
#include <cmath>
#include <functional>
#include <mutex>
#include <numeric>
#include <vector>

#include "runtime/cpu/packing.h"
#include "runtime/cpu/winograd_routine.h"

namespace graphrun::cpu {
namespace {

/// At each position, a panel is [channel][filter].
class FloatWinogradRoutine : public WinogradRoutine {
 public:
  FloatWinogradRoutine(const Kernel& kernel, int size, Preparation& preparation)
      : WinogradRoutine(kernel, winograd_transforms(size), /*narrows_last_panel=*/true, preparation),
        tiles_(schedule_.tile, schedule_.patches, filters_, preparation),
        evaluate_weights_(preparation.original(weights_, filters_ * kTaps * channels_)) {
    preparation.rearrange(weights_,
                          key_of("winograd", size, deep_.taps, channels_, filters_, schedule_.tile.width()),
                          packed_bytes(), [this](const std::byte* from, std::byte* to) {
                            transform_weights(from, reinterpret_cast<float*>(to));
                          });
  }

 private:
  void transform_weights(const std::byte* from, float* to) const {
    const int64_t depth = kTaps * channels_;
    std::vector<float> taps(depth * schedule_.tile.width());
    for (int64_t filter = 0; filter < filters_; filter += schedule_.tile.width()) {
      const int64_t width = panel_width(filter);
      const int64_t length = slice_channels_ * width;
      pack_panel({sizeof(float), depth, std::min(width, filters_ - filter), 1, depth},
                 from + filter * depth * sizeof(float), width, reinterpret_cast<std::byte*>(taps.data()));
      for (int64_t line = 0; line < positions_ * deep_.taps; ++line, to += length) {
        const float* const slice = &taps[line % deep_.taps * kTaps * length];
        std::vector<ScaledLine> terms;
        for (int tap = 0; tap < kTaps; ++tap) {
          const double factor = weight_factor(line / deep_.taps, tap);
          if (factor != 0) terms.push_back({slice + tap * length, static_cast<float>(factor)});
        }
        sum_lines(terms, length, to);
      }
    }
  }

  void multiply(const PositionProduct& product) const override {
    tiles_.multiply({.left = product.patches,
                     .row_offsets = row_offsets_.data(),
                     .depth = channels_,
                     .panel = product.panel,
                     .sums = product.sums,
                     .sums_stride = schedule_.tile.width()},
                    product.count, product.filter, product.upcoming);
  }

  /// The transforms spread one infinity or NaN over its whole patch, so that is convolved directly.
  void mend(void* const* buffers, const Pixel& pixel, Range filters, std::byte* results) const override {
    std::call_once(weights_evaluated_, [&] { plain_weights_ = evaluate_weights_(); });
    for (int64_t filter = filters.begin; filter < filters.end; ++filter) {
      const float* weights = plain_weights_.values<float>().data() + filter * kTaps * channels_;
      float sum = 0;
      for (int tap = 0; tap < deep_.taps * kTaps && !std::isnan(sum); ++tap) {
        const auto* values = reinterpret_cast<const float*>(
            source(image_under(buffers, pixel, tap / kTaps), pixel, tap % kTaps / kWindow, tap % kWindow));
        sum = std::inner_product(values, values + slice_channels_, weights + tap * slice_channels_, sum);
      }
      reinterpret_cast<float*>(results)[filter - filters.begin] = sum;
    }
  }

  Tiles tiles_;
  std::function<Tensor()> evaluate_weights_;
  mutable std::once_flag weights_evaluated_;
  mutable Tensor plain_weights_;
};

}  // namespace

std::unique_ptr<Routine> make_winograd_routine(const Kernel& kernel, int tile_size,
                                               Preparation& preparation) {
  return std::make_unique<FloatWinogradRoutine>(kernel, tile_size, preparation);
}

}  // namespace graphrun::cpu
