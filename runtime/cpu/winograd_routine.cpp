#include <algorithm>
#include <array>
#include <cmath>
#include <mutex>
#include <numeric>

#include "runtime/cpu/packing.h"
#include "runtime/cpu/routine.h"
#include "runtime/cpu/tiles.h"

namespace graphrun::cpu {
namespace {

constexpr int kWindow = 3;
constexpr int kTaps = kWindow * kWindow;
constexpr int kMostPositions = 36;

/// A task transforms a block of patches, and takes them through some panels of filters. A patch is the m by m
/// pixels of the result that are computed together. The weights are packed as
/// [panel][position][channel][filter].
class WinogradRoutine : public Routine {
 public:
  WinogradRoutine(const Kernel& kernel, int size, Preparation& preparation)
      : size_(size),
        positions_(int64_t{size + 2} * (size + 2)),
        input_(kernel.head->operands[0]),
        weights_(kernel.head->operands[1].buffer),
        before_(kernel.head->operation.as<ir::ConvSettings>().before),
        height_(kernel.extents[1]),
        width_(kernel.extents[2]),
        channels_(input_.shape[3]),
        filters_(kernel.extents[3]),
        patches_down_(ceil_div(height_, size)),
        patches_across_(ceil_div(width_, size)),
        schedule_(schedule_winograd(kernel, size, preparation.machine())),
        tiles_(schedule_.tile, schedule_.patches, filters_, preparation),
        epilogue_(std::gcd(filters_, tiles_.shape().width()), preparation),
        zeros_(channels_),
        evaluate_weights_(preparation.original(weights_, filters_ * kTaps * channels_)) {
    const WinogradTransforms transforms = winograd_transforms(size);
    transform_input_ = preparation.code({"Winograd's input transform", emit_winograd_input, transforms});
    transform_output_ = preparation.code({"Winograd's output transform", emit_winograd_output, transforms});
    preparation.rearrange(weights_, key_of("winograd", size, channels_, filters_, tiles_.shape().width()),
                          tiles_.padded_columns() * positions_ * channels_ * size_of(DType::F32),
                          [this, factors = transforms.weights](const std::byte* from, std::byte* to) {
                            transform_weights(factors, from, reinterpret_cast<float*>(to));
                          });

    // One more line keeps the positions of a patch out of each other's cache sets.
    constexpr int64_t kLine = kCacheLine / sizeof(float);
    transformed_stride_ = schedule_.block_patches * channels_ + kLine;
    sums_stride_ = schedule_.block_patches * tiles_.shape().width() + kLine;
    ScratchLayout scratch;
    transformed_ = scratch.add<float>(positions_ * transformed_stride_);
    sums_ = scratch.add<float>(positions_ * sums_stride_);
    results_ = scratch.add<float>(size_ * size_ * tiles_.shape().width());
    preparation.reserve_scratch(scratch.bytes());
    for (int64_t patch = 0; patch < schedule_.block_patches; ++patch)
      row_offsets_.push_back(patch * channels_);
  }

  void run(void* const* buffers, const Workers& workers) const override {
    const int64_t groups = ceil_div(filters_, schedule_.block_filters);
    const int64_t tasks = ceil_div(schedule_.patches, schedule_.block_patches) * groups;
    workers.for_ranges(tasks, schedule_.cycles, [&](int64_t begin, int64_t end, std::byte* scratch) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t first = task / groups * schedule_.block_patches;
        const int64_t count = std::min(schedule_.block_patches, schedule_.patches - first);
        const int64_t first_filter = task % groups * schedule_.block_filters;
        const int64_t end_filter = std::min(first_filter + schedule_.block_filters, filters_);
        if (task == begin || first_filter == 0) transform_patches(buffers, first, count, scratch);
        for (int64_t filter = first_filter; filter < end_filter; filter += tiles_.shape().width()) {
          multiply(buffers, count, filter, scratch);
          for (int64_t i = 0; i < count; ++i) finish(buffers, corner_of(first + i), i, filter, scratch);
        }
      }
    });
  }

 private:
  /// A pixel of the result.
  struct Pixel {
    int64_t image;
    int64_t y;
    int64_t x;
  };

  void transform_weights(const Matrix& factors, const std::byte* from, float* to) const {
    const int64_t depth = kTaps * channels_;
    std::vector<float> taps(depth * tiles_.shape().width());
    for (int64_t filter = 0; filter < filters_; filter += tiles_.shape().width()) {
      const int64_t width = tiles_.panel_width(filter);
      const int64_t length = channels_ * width;
      pack_panel({sizeof(float), depth, std::min(width, filters_ - filter), 1, depth},
                 from + filter * depth * sizeof(float), width, reinterpret_cast<std::byte*>(taps.data()));
      for (int64_t position = 0; position < positions_; ++position, to += length) {
        std::fill_n(to, length, 0.0F);
        for (int tap = 0; tap < kTaps; ++tap) {
          const double factor =
              factors[position / (size_ + 2)][tap / kWindow] * factors[position % (size_ + 2)][tap % kWindow];
          if (factor != 0) add_scaled(&taps[tap * length], static_cast<float>(factor), length, to);
        }
      }
    }
  }

  Pixel corner_of(int64_t patch) const {
    const int64_t line = patch / patches_across_;
    return {line / patches_down_, line % patches_down_ * size_, patch % patches_across_ * size_};
  }

  /// The channels that a tap reads for this pixel.
  const float* source(void* const* buffers, const Pixel& pixel, int64_t down, int64_t across) const {
    const int64_t y = pixel.y + down - before_[0];
    const int64_t x = pixel.x + across - before_[1];
    if (y < 0 || y >= input_.shape[1] || x < 0 || x >= input_.shape[2]) return zeros_.data();
    return static_cast<const float*>(buffers[input_.buffer]) +
           ((pixel.image * input_.shape[1] + y) * input_.shape[2] + x) * channels_;
  }

  void transform_patches(void* const* buffers, int64_t first, int64_t count, std::byte* scratch) const {
    std::array<const float*, kMostPositions> pixels{};
    for (int64_t i = 0; i < count; ++i) {
      const Pixel corner = corner_of(first + i);
      for (int64_t down = 0; down < size_ + 2; ++down) {
        for (int64_t across = 0; across < size_ + 2; ++across)
          pixels[down * (size_ + 2) + across] = source(buffers, corner, down, across);
      }
      transform_input_(WinogradInputCall{pixels.data(),
                                         reinterpret_cast<float*>(scratch + transformed_) + i * channels_,
                                         transformed_stride_, channels_});
    }
  }

  void multiply(void* const* buffers, int64_t count, int64_t filter, std::byte* scratch) const {
    const size_t panel_bytes = channels_ * tiles_.panel_width(filter) * sizeof(float);
    const auto* const packed = static_cast<const std::byte*>(buffers[weights_]);
    const std::byte* const packed_end =
        packed + tiles_.padded_columns() * positions_ * channels_ * sizeof(float);
    const std::byte* panel = packed + filter * positions_ * channels_ * sizeof(float);
    for (int64_t position = 0; position < positions_; ++position, panel += panel_bytes) {
      const std::byte* next = panel + panel_bytes == packed_end ? packed : panel + panel_bytes;
      tiles_.multiply({.left = scratch + transformed_ + position * transformed_stride_ * sizeof(float),
                       .row_offsets = row_offsets_.data(),
                       .depth = channels_,
                       .panel = panel,
                       .sums = scratch + sums_ + position * sums_stride_ * sizeof(float),
                       .sums_stride = tiles_.shape().width()},
                      count, filter, {next, std::min<int64_t>(panel_bytes, packed_end - next)});
    }
  }

  void finish(void* const* buffers, const Pixel& corner, int64_t row_in_block, int64_t filter,
              std::byte* scratch) const {
    const int64_t width = tiles_.panel_width(filter);
    const int64_t end_filter = std::min(filter + width, filters_);
    auto* const results = reinterpret_cast<float*>(scratch + results_);
    float probe = 0;
    transform_output_(
        WinogradOutputCall{reinterpret_cast<float*>(scratch + sums_) + row_in_block * tiles_.shape().width(),
                           sums_stride_, results, width, &probe});
    const int64_t across = std::min(size_, width_ - corner.x);
    for (int64_t down = 0; down < std::min(size_, height_ - corner.y); ++down) {
      float* const line = results + down * size_ * width;
      for (int64_t i = 0; std::isnan(probe) && i < across; ++i) {
        convolve_directly(buffers, {corner.image, corner.y + down, corner.x + i}, filter, end_filter,
                          line + i * width);
      }
      const int64_t row = (corner.image * height_ + corner.y + down) * width_ + corner.x;
      epilogue_(EpilogueCall{buffers, reinterpret_cast<std::byte*>(line), width, row, row + across, filter,
                             end_filter});
    }
  }

  /// The transforms would spread one infinity or NaN over its whole patch, so such patches are done again.
  void convolve_directly(void* const* buffers, const Pixel& pixel, int64_t first_filter, int64_t end_filter,
                         float* results) const {
    std::call_once(weights_evaluated_, [&] { plain_weights_ = evaluate_weights_(); });
    const float* weights = plain_weights_.values<float>().data() + first_filter * kTaps * channels_;
    for (int64_t filter = first_filter; filter < end_filter; ++filter) {
      float sum = 0;
      for (int tap = 0; tap < kTaps && !std::isnan(sum); ++tap) {
        const float* values = source(buffers, pixel, tap / kWindow, tap % kWindow);
        sum = std::inner_product(values, values + channels_, weights + tap * channels_, sum);
      }
      *results++ = sum;
      weights += kTaps * channels_;
    }
  }

  int64_t size_;
  int64_t positions_;
  Head::Operand input_;
  int weights_;
  Integers before_;
  int64_t height_;
  int64_t width_;
  int64_t channels_;
  int64_t filters_;
  int64_t patches_down_;
  int64_t patches_across_;
  WinogradSchedule schedule_;
  Tiles tiles_;
  EpiloguePass epilogue_;
  Code transform_input_;
  Code transform_output_;
  std::vector<float> zeros_;
  Integers row_offsets_;

  std::function<Tensor()> evaluate_weights_;
  mutable std::once_flag weights_evaluated_;
  mutable Tensor plain_weights_;

  // In a worker's scratch memory: offsets in bytes, and the strides between positions in elements.
  int64_t transformed_;
  int64_t sums_;
  int64_t results_;
  int64_t transformed_stride_;
  int64_t sums_stride_;
};

}  // namespace

std::unique_ptr<Routine> make_winograd_routine(const Kernel& kernel, int tile_size,
                                               Preparation& preparation) {
  return std::make_unique<WinogradRoutine>(kernel, tile_size, preparation);
}

}  // namespace graphrun::cpu
