#include <algorithm>
#include <cstring>
#include <numeric>
#include <vector>

#include "codegen/cpu/schedule/clipped_conv.h"
#include "runtime/cpu/tiles.h"

namespace graphrun::cpu {
namespace {

/// A task takes a block of one region's pixels through a block of one group's filters. The weights are packed
/// as [group][panel][tap][channel][filter].
class ClippedConvRoutine : public Routine {
 public:
  ClippedConvRoutine(const Kernel& kernel, Preparation& preparation)
      : regions_(conv_regions(kernel)),
        input_(kernel.head->operands[0].buffer),
        weights_(kernel.head->operands[1].buffer),
        groups_(kernel.head->operation.as<ir::ConvSettings>().groups),
        channels_(kernel.head->operands[1].shape.back()),
        filters_(kernel.extents.back() / groups_),
        depth_(element_count(kernel.head->operands[1].shape) / kernel.extents.back()),
        tile_(choose_tile(DType::F32, filters_, preparation.machine().isa)),
        block_filters_(even_block(filters_, kMostBlockFilters, tile_.width())),
        tiles_(tile_, kMostBlockTiles * tile_.rows, filters_, preparation),
        epilogue_(std::gcd(filters_, tile_.width()), preparation) {
    for (const ConvRegion& region : regions_) {
      const int64_t pixels = region.rows.size();
      const int64_t block = even_block(pixels, kMostBlockTiles * tile_.rows, tile_.rows);
      for (int64_t first = 0; first < pixels; first += block)
        blocks_.push_back({&region, first, std::min(block, pixels - first)});
      cycles_ += pixels * std::ssize(region.taps) * channels_ * filters_ * groups_ /
                 (kMultiplyAddsPerCycle * tile_.lanes);
    }
    ScratchLayout scratch;
    scratch.add<float>(kMostBlockTiles * tile_.rows * block_filters_);
    offsets_start_ = scratch.add<int64_t>(kMostBlockTiles * tile_.rows);
    preparation.reserve_scratch(scratch.bytes());
    preparation.rearrange(weights_, key_of("clipped", tile_.width(), depth_, filters_, groups_),
                          groups_ * group_bytes(), [this](const std::byte* from, std::byte* to) {
                            for (int64_t group = 0; group < groups_; ++group)
                              tiles_.pack({kBytes, depth_, filters_, 1, depth_},
                                          from + group * filters_ * depth_ * kBytes,
                                          to + group * group_bytes());
                          });
  }

  void run(void* const* buffers, const Workers& workers) const override {
    const int64_t across = ceil_div(filters_, block_filters_);
    workers.for_ranges(
        std::ssize(blocks_) * groups_ * across, cycles_, [&](int64_t begin, int64_t end, std::byte* scratch) {
          for (int64_t task = begin; task < end; ++task) {
            const Block& block = blocks_[task / across / groups_];
            const int64_t group = task / across % groups_;
            const int64_t first = task % across * block_filters_;
            const int64_t last = std::min(first + block_filters_, filters_);
            multiply(buffers, block, group, {first, last}, scratch);
            finish(buffers, block, {group * filters_ + first, group * filters_ + last}, scratch);
          }
        });
  }

 private:
  static constexpr int64_t kBytes = sizeof(float);

  /// The sums of a block, and a chain's worth of its inputs, each take about 100 kB of the cache.
  static constexpr int64_t kMostBlockTiles = 16;
  static constexpr int64_t kMostBlockFilters = 256;

  struct Block {
    const ConvRegion* region;
    int64_t first;
    int64_t pixels;
  };

  int64_t group_bytes() const { return tiles_.padded_columns() * depth_ * kBytes; }

  void multiply(void* const* buffers, const Block& block, int64_t group, Range filters,
                std::byte* scratch) const {
    const std::byte* const input =
        static_cast<const std::byte*>(buffers[input_]) + group * channels_ * kBytes;
    const std::byte* const weights = static_cast<const std::byte*>(buffers[weights_]) + group * group_bytes();
    // The last pixel fills the last tile, so that regions of all sizes share the code.
    const int64_t rows = round_up(block.pixels, tile_.rows);
    auto* const offsets = reinterpret_cast<int64_t*>(scratch + offsets_start_);
    block.region->sources.offsets(block.first, block.pixels, offsets);
    std::fill(offsets + block.pixels, offsets + rows, offsets[block.pixels - 1]);
    std::memset(scratch, 0, rows * block_filters_ * kBytes);
    for (const ConvRegion::Tap& tap : block.region->taps) {
      for (int64_t channel = 0; channel < channels_; channel += kLongestChain) {
        const int64_t depth = std::min(kLongestChain, channels_ - channel);
        const auto panel = [&](int64_t filter, int64_t k) {
          const int64_t width = tiles_.panel_width(filter);
          return Upcoming{weights + (filter * depth_ + k * width) * kBytes,
                          std::min(depth, depth_ - k) * width * kBytes};
        };
        const int64_t k = tap.number * channels_ + channel;
        for (int64_t filter = filters.begin; filter < filters.end; filter += tile_.width()) {
          const int64_t next = filter + tile_.width();
          tiles_.multiply({.left = input + (tap.offset + channel) * kBytes,
                           .row_offsets = offsets,
                           .depth = depth,
                           .panel = panel(filter, k).start,
                           .sums = scratch + (filter - filters.begin) * kBytes,
                           .sums_stride = block_filters_,
                           .resumes = 1},
                          rows, filter,
                          next < filters.end ? panel(next, k) : panel(filters.begin, k + depth));
        }
      }
    }
  }

  /// A line of the region at a time.
  void finish(void* const* buffers, const Block& block, Range filters, const std::byte* sums) const {
    const Strided& rows = block.region->rows;
    for (int64_t done = 0, count = 0; done < block.pixels; done += count) {
      const int64_t pixel = block.first + done;
      const int64_t row = block.region->first_row + rows.offset(pixel);
      count = std::min(block.pixels - done, rows.shape.back() - pixel % rows.shape.back());
      epilogue_(EpilogueCall{buffers, sums + done * block_filters_ * kBytes, block_filters_, row, row + count,
                             filters.begin, filters.end});
    }
  }

  std::vector<ConvRegion> regions_;
  int input_;
  int weights_;
  int64_t groups_;
  int64_t channels_;  // of a group
  int64_t filters_;   // likewise
  int64_t depth_;
  TileShape tile_;
  int64_t block_filters_;
  Tiles tiles_;
  EpiloguePass epilogue_;
  std::vector<Block> blocks_;
  int64_t cycles_ = 0;
  int64_t offsets_start_ = 0;  // in a worker's scratch memory, after the sums
};

}  // namespace

std::unique_ptr<Routine> make_clipped_conv_routine(const Kernel& kernel, Preparation& preparation) {
  return std::make_unique<ClippedConvRoutine>(kernel, preparation);
}

}  // namespace graphrun::cpu
