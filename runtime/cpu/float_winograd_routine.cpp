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

/// Of the channels of one product, so that its panel stays in the second-level cache.
constexpr int64_t kLongestStretch = 768;

/// At each position, a panel is [channel][filter].
class FloatWinogradRoutine : public WinogradRoutine {
 public:
  FloatWinogradRoutine(const Kernel& kernel, WinogradMethod method, Preparation& preparation)
      : WinogradRoutine(kernel, winograd_transforms(method.down, method.across), /*narrows_last_panel=*/true,
                        preparation),
        depth_(patches_.window_taps() * piece_channels_),
        tiles_(schedule_.tile, schedule_.patches, filters_, preparation),
        evaluate_weights_(preparation.original(weights_, filters_ * depth_)) {
    preparation.rearrange(
        weights_,
        key_of("winograd", method.down.size, method.down.taps, method.across.size, method.across.taps,
               kernel.head->operands[1].shape, kernel.head->operation.as<ir::ConvSettings>().strides,
               schedule_.tile.width()),
        packed_bytes(), [this](const std::byte* from, std::byte* to) {
          transform_weights(from, reinterpret_cast<float*>(to));
        });
  }

 private:
  void transform_weights(const std::byte* from, float* to) const {
    std::vector<float> taps(depth_ * schedule_.tile.width());
    for (int64_t filter = 0; filter < filters_; filter += schedule_.tile.width()) {
      const int64_t width = panel_width(filter);
      const int64_t length = piece_channels_ * width;
      pack_panel({sizeof(float), depth_, std::min(width, filters_ - filter), 1, depth_},
                 from + filter * depth_ * sizeof(float), width, reinterpret_cast<std::byte*>(taps.data()));
      for (int64_t position = 0; position < positions_; ++position) {
        for (const Patches::Piece& piece : pieces_) {
          std::vector<ScaledLine> lines;
          for (const auto& [tap, factor] : weight_terms(position, piece))
            lines.push_back({&taps[tap * length], static_cast<float>(factor)});
          sum_lines(lines, length, to);
          to += length;
        }
      }
    }
  }

  void multiply(const PositionProduct& product) const override {
    constexpr int64_t kFloatBytes = sizeof(float);
    const int64_t line_bytes = panel_width(product.filter) * kFloatBytes;
    const int64_t stretch = even_block(channels_, kLongestStretch, kLongestChain);
    for (int64_t first = 0; first < channels_; first += stretch) {
      const int64_t end = std::min(first + stretch, channels_);
      const Upcoming next = end < channels_ ? Upcoming{product.panel + end * line_bytes, stretch * line_bytes}
                                            : product.upcoming;
      tiles_.multiply({.left = product.patches + first * kFloatBytes,
                       .row_offsets = row_offsets_.data(),
                       .depth = end - first,
                       .panel = product.panel + first * line_bytes,
                       .sums = product.sums,
                       .sums_stride = schedule_.tile.width(),
                       .resumes = first > 0 ? 1 : 0},
                      product.count, product.filter, next);
    }
  }

  /// The transforms spread one infinity or NaN over its whole patch, so that is convolved directly.
  void mend(void* const* buffers, const Pixel& pixel, Range filters, std::byte* results) const override {
    std::call_once(weights_evaluated_, [&] { plain_weights_ = evaluate_weights_(); });
    const int64_t height = patches_.down.window.taps;
    const int64_t width = patches_.across.window.taps;
    for (int64_t filter = filters.begin; filter < filters.end; ++filter) {
      const float* weights = plain_weights_.values<float>().data() + filter * depth_;
      float sum = 0;
      for (int64_t tap = 0; tap < patches_.window_taps() && !std::isnan(sum); ++tap) {
        const auto* values = reinterpret_cast<const float*>(source(
            image_under(buffers, pixel, tap / width / height), pixel, tap / width % height, tap % width));
        sum = std::inner_product(values, values + piece_channels_, weights + tap * piece_channels_, sum);
      }
      reinterpret_cast<float*>(results)[filter - filters.begin] = sum;
    }
  }

  int64_t depth_;  // of the plain weights
  Tiles tiles_;
  std::function<Tensor()> evaluate_weights_;
  mutable std::once_flag weights_evaluated_;
  mutable Tensor plain_weights_;
};

}  // namespace

std::unique_ptr<Routine> make_winograd_routine(const Kernel& kernel, WinogradMethod method,
                                               Preparation& preparation) {
  return std::make_unique<FloatWinogradRoutine>(kernel, method, preparation);
}

}  // namespace graphrun::cpu
