#include "runtime/cpu/winograd_routine.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace graphrun::cpu {
namespace {

constexpr int kMostPositions = 36;
constexpr int64_t kSumBytes = 4;

}  // namespace

WinogradRoutine::WinogradRoutine(const Kernel& kernel, const WinogradTransforms& transforms,
                                 bool narrows_last_panel, Preparation& preparation)
    : size_(std::ssize(transforms.output)),
      positions_((size_ + 2) * (size_ + 2)),
      weights_(kernel.head->operands[1].buffer),
      deep_(WinogradAxes(kernel).deep),
      slice_channels_(kernel.head->operands[0].shape.back()),
      channels_(deep_.taps * slice_channels_),
      filters_(kernel.extents.back()),
      schedule_(schedule_winograd(kernel, static_cast<int>(size_), preparation.machine())),
      input_(kernel.head->operands[0].buffer),
      down_{size_, WinogradAxes(kernel).down},
      across_{size_, WinogradAxes(kernel).across},
      patches_down_(down_.count()),
      patches_across_(across_.count()),
      pixel_bytes_(slice_channels_ * size_of(kernel.buffers[input_].dtype)),
      element_bytes_(size_of(is_float(kernel.buffers[input_].dtype) ? DType::F32 : DType::I16)),
      line_bytes_(channels_ * element_bytes_),
      padded_filters_(round_up(filters_, narrows_last_panel ? schedule_.tile.lanes : schedule_.tile.width())),
      weight_factors_(transforms.weights),
      epilogue_(std::gcd(filters_, schedule_.tile.width()), preparation),
      zeros_(pixel_bytes_) {
  const DType dtype = kernel.head->operation.type.dtype;
  transform_input_ = preparation.code({"Winograd's input transform", emit_winograd_input, transforms, dtype});
  transform_output_ =
      preparation.code({"Winograd's output transform", emit_winograd_output, transforms, dtype});

  // One more line keeps the positions of a patch out of each other's cache sets.
  transformed_stride_ = schedule_.block_patches * channels_ + kCacheLine / element_bytes_;
  sums_stride_ = schedule_.block_patches * schedule_.tile.width() + kCacheLine / kSumBytes;
  ScratchLayout scratch;
  transformed_ = scratch.add(positions_ * transformed_stride_ * element_bytes_);
  sums_ = scratch.add(positions_ * sums_stride_ * kSumBytes);
  results_ = scratch.add(size_ * size_ * schedule_.tile.width() * kSumBytes);
  preparation.reserve_scratch(scratch.bytes());
  for (int64_t patch = 0; patch < schedule_.block_patches; ++patch) row_offsets_.push_back(patch * channels_);
}

void WinogradRoutine::run(void* const* buffers, const Workers& workers) const {
  const int64_t groups = ceil_div(filters_, schedule_.block_filters);
  const int64_t tasks = ceil_div(schedule_.patches, schedule_.block_patches) * groups;
  workers.for_ranges(tasks, schedule_.cycles, [&](int64_t begin, int64_t end, std::byte* scratch) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t first = task / groups * schedule_.block_patches;
      const int64_t count = std::min(schedule_.block_patches, schedule_.patches - first);
      const int64_t first_filter = task % groups * schedule_.block_filters;
      const int64_t end_filter = std::min(first_filter + schedule_.block_filters, filters_);
      if (task == begin || first_filter == 0) transform_patches(buffers, first, count, scratch);
      for (int64_t filter = first_filter; filter < end_filter; filter += schedule_.tile.width()) {
        multiply_positions(buffers, count, filter, scratch);
        for (int64_t i = 0; i < count; ++i) finish(buffers, corner_of(first + i), i, filter, scratch);
      }
    }
  });
}

const std::byte* WinogradRoutine::image_under(void* const* buffers, const Pixel& pixel, int64_t deep) const {
  const int64_t z = deep_.source(pixel.image % deep_.extent, deep);
  if (!deep_.is_inside(z)) return nullptr;
  const int64_t image = pixel.image / deep_.extent * deep_.input_extent + z;
  return static_cast<const std::byte*>(buffers[input_]) +
         image * down_.window.input_extent * across_.window.input_extent * pixel_bytes_;
}

const std::byte* WinogradRoutine::source(const std::byte* image, const Pixel& pixel, int64_t down,
                                         int64_t across) const {
  const int64_t y = down_.window.source(pixel.y, down);
  const int64_t x = across_.window.source(pixel.x, across);
  if (image == nullptr || !down_.window.is_inside(y) || !across_.window.is_inside(x)) return zeros_.data();
  return image + (y * across_.window.input_extent + x) * pixel_bytes_;
}

double WinogradRoutine::weight_factor(int64_t position, int tap) const {
  return weight_factors_[position / (size_ + 2)][tap / kWindow] *
         weight_factors_[position % (size_ + 2)][tap % kWindow];
}

int64_t WinogradRoutine::panel_width(int64_t filter) const {
  return std::min(schedule_.tile.width(), padded_filters_ - filter);
}

WinogradRoutine::Pixel WinogradRoutine::corner_of(int64_t patch) const {
  const int64_t line = patch / patches_across_;
  return {line / patches_down_, down_.start(line % patches_down_), across_.start(patch % patches_across_)};
}

void WinogradRoutine::transform_patches(void* const* buffers, int64_t first, int64_t count,
                                        std::byte* scratch) const {
  std::array<const std::byte*, kMostPositions> pixels{};
  for (int64_t i = 0; i < count; ++i) {
    const Pixel corner = corner_of(first + i);
    for (int64_t deep = 0; deep < deep_.taps; ++deep) {
      const std::byte* const image = image_under(buffers, corner, deep);
      for (int64_t down = 0; down < size_ + 2; ++down) {
        for (int64_t across = 0; across < size_ + 2; ++across)
          pixels[down * (size_ + 2) + across] = source(image, corner, down, across);
      }
      std::byte* const line =
          scratch + transformed_ + i * line_bytes_ + deep * slice_channels_ * element_bytes_;
      transform_input_(WinogradInputCall{pixels.data(), line, transformed_stride_, slice_channels_});
    }
  }
}

void WinogradRoutine::multiply_positions(void* const* buffers, int64_t count, int64_t filter,
                                         std::byte* scratch) const {
  const int64_t panel_bytes = panel_width(filter) * line_bytes_;
  const auto* const packed = static_cast<const std::byte*>(buffers[weights_]);
  const std::byte* const packed_end = packed + packed_bytes();
  const std::byte* panel = packed + filter * positions_ * line_bytes_;
  for (int64_t position = 0; position < positions_; ++position, panel += panel_bytes) {
    const std::byte* next = panel + panel_bytes == packed_end ? packed : panel + panel_bytes;
    multiply({.patches = scratch + transformed_ + position * transformed_stride_ * element_bytes_,
              .count = count,
              .filter = filter,
              .panel = panel,
              .upcoming = {next, std::min<int64_t>(panel_bytes, packed_end - next)},
              .sums = scratch + sums_ + position * sums_stride_ * kSumBytes});
  }
}

void WinogradRoutine::finish(void* const* buffers, const Pixel& corner, int64_t row_in_block, int64_t filter,
                             std::byte* scratch) const {
  const int64_t width = panel_width(filter);
  const int64_t end_filter = std::min(filter + width, filters_);
  float probe = 0;
  transform_output_(WinogradOutputCall{scratch + sums_ + row_in_block * schedule_.tile.width() * kSumBytes,
                                       sums_stride_, scratch + results_, width, &probe});
  const int64_t lines = down_.pixels(corner.y);
  const int64_t pixels = across_.pixels(corner.x);
  const int64_t step = across_.window.dilation;
  const int64_t adjacent = step == 1 ? pixels : 1;
  for (int64_t down = 0; down < lines; ++down) {
    std::byte* const line = scratch + results_ + down * size_ * width * kSumBytes;
    const int64_t y = corner.y + down * down_.window.dilation;
    for (int64_t i = 0; std::isnan(probe) && i < pixels; ++i)
      mend(buffers, {corner.image, y, corner.x + i * step}, {filter, end_filter},
           line + i * width * kSumBytes);
    for (int64_t i = 0; i < pixels; i += adjacent) {
      const int64_t row =
          (corner.image * down_.window.extent + y) * across_.window.extent + corner.x + i * step;
      epilogue_(EpilogueCall{buffers, line + i * width * kSumBytes, width, row, row + adjacent, filter,
                             end_filter});
    }
  }
}

}  // namespace graphrun::cpu
