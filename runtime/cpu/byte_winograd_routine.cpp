#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

#include "codegen/run_time_sizes.h"
#include "runtime/cpu/quantized_routines.h"
#include "runtime/cpu/winograd_routine.h"

namespace graphrun::cpu {
namespace {

/// Exact, by vpmaddwd. At each position, a panel is [pair of channels][filter][channel of the pair].
class ByteWinogradRoutine : public WinogradRoutine {
 public:
  ByteWinogradRoutine(const Kernel& kernel, int size, Preparation& preparation)
      : WinogradRoutine(kernel, integer_winograd_transforms(size), /*narrows_last_panel=*/false, preparation),
        tiles_({schedule_.tile.rows, schedule_.tile.vectors, schedule_.tile.lanes, kPair, DType::I16},
               schedule_.patches, preparation) {
    preparation.rearrange(
        weights_, key_of("byte winograd", size, channels_, filters_, schedule_.tile.width()), packed_bytes(),
        [this](const std::byte* from, std::byte* to) {
          transform_weights(reinterpret_cast<const int8_t*>(from), reinterpret_cast<int16_t*>(to));
        });
  }

  /// So that the weights are not looked through again.
  std::unique_ptr<Routine> resized(Preparation& preparation) const override {
    const auto measured = [&](const ir::Dim& dim) { return preparation.measure(dim); };
    return std::make_unique<ByteWinogradRoutine>(codegen::bound(preparation.planned(), measured),
                                                 patches_.down.filter.size, preparation);
  }

 private:
  static constexpr int kPair = 2;
  static constexpr int kTaps = 9;

  void transform_weights(const int8_t* from, int16_t* to) const {
    const int64_t width = schedule_.tile.width();
    const int64_t length = channels_ * width;
    for (int64_t first = 0; first < filters_; first += width) {
      std::vector<int8_t> taps(kTaps * length);
      for (int64_t filter = 0; filter < std::min(width, filters_ - first); ++filter) {
        for (int64_t k = 0; k < kTaps * channels_; k += kPair, from += kPair)
          std::copy_n(from, kPair, &taps[k * width + filter * kPair]);
      }
      for (int64_t position = 0; position < positions_; ++position, to += length) {
        std::fill_n(to, length, 0);
        for (const auto& [tap, real_factor] : weight_terms(position, pieces_[0])) {
          const auto factor = static_cast<int16_t>(real_factor);
          std::transform(to, to + length, &taps[tap * length], to, [factor](int16_t sum, int8_t weight) {
            return static_cast<int16_t>(sum + factor * weight);
          });
        }
      }
    }
  }

  void multiply(const PositionProduct& product) const override {
    tiles_.multiply({.left = product.patches,
                     .row_offsets = row_offsets_.data(),
                     .run_offsets = &TileCall::kSingleRun,
                     .runs = 1,
                     .steps = channels_ / kPair,
                     .panel = product.panel,
                     .sums = reinterpret_cast<int32_t*>(product.sums),
                     .sums_stride = schedule_.tile.width(),
                     .prefetch = product.upcoming.start},
                    product.count);
  }

  ByteTiles tiles_;
};

/// The magnitude that a sum has at most, whatever the pixels.
int64_t largest_sum(const Kernel& kernel, const Preparation& preparation) {
  const Head::Operand& operand = kernel.head->operands[1];
  const Tensor weights = preparation.original(operand.buffer, element_count(operand.shape))();
  const int64_t depth = weights.size() / operand.shape[0];
  int64_t largest = 0;
  for (int64_t first = 0; first < weights.size(); first += depth) {
    int64_t total = 0;
    int64_t positive = 0;
    for (const int8_t weight : weights.values<int8_t>().subspan(first, depth)) {
      total += weight;
      positive += std::max<int8_t>(weight, 0);
    }
    largest = std::max({largest, positive, positive - total});
  }
  return largest * UINT8_MAX;
}

}  // namespace

std::unique_ptr<Routine> make_byte_winograd_routine(const Kernel& kernel, int tile_size,
                                                    Preparation& preparation) {
  const int64_t largest = largest_sum(kernel, preparation);
  for (int size = tile_size; size >= 2; size /= 2) {
    const int lost_bits = std::countr_zero(static_cast<uint64_t>(integer_winograd_transforms(size).excess));
    if (largest <= INT32_MAX >> lost_bits)
      return std::make_unique<ByteWinogradRoutine>(kernel, size, preparation);
  }
  return nullptr;
}

}  // namespace graphrun::cpu
