#include "runtime/cpu/winograd_routine.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace graphrun::cpu {
namespace {

constexpr int64_t kSumBytes = 4;

}  // namespace

WinogradRoutine::WinogradRoutine(const Kernel& kernel, const WinogradTransforms& transforms,
                                 bool narrows_last_panel, Preparation& preparation)
    : patches_(kernel, {transforms.down.filter(), transforms.across.filter()}),
      pieces_(patches_.pieces()),
      positions_(patches_.positions()),
      weights_(kernel.head->operands[1].buffer),
      piece_channels_(kernel.head->operands[0].shape.back()),
      channels_(std::ssize(pieces_) * piece_channels_),
      filters_(kernel.extents.back()),
      schedule_(schedule_winograd(kernel, patches_, preparation.machine())),
      input_(kernel.head->operands[0].buffer),
      patches_down_(patches_.down.count()),
      patches_across_(patches_.across.count()),
      pixel_bytes_(piece_channels_ * size_of(kernel.buffers[input_].dtype)),
      element_bytes_(size_of(is_float(kernel.buffers[input_].dtype) ? DType::F32 : DType::I16)),
      line_bytes_(channels_ * element_bytes_),
      padded_filters_(round_up(filters_, narrows_last_panel ? schedule_.tile.lanes : schedule_.tile.width())),
      factors_down_(transforms.down.weights),
      factors_across_(transforms.across.weights),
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
  results_ = scratch.add(positions_ * schedule_.tile.width() * kSumBytes);
  corners_ = scratch.add<Pixel>(schedule_.block_patches);
  preparation.reserve_scratch(scratch.bytes());
  for (int64_t patch = 0; patch < schedule_.block_patches; ++patch) row_offsets_.push_back(patch * channels_);
  const auto& [deep, down, across] = patches_;
  for (int64_t y = 0; y < down.filter.positions(); ++y) {
    for (int64_t x = 0; x < across.filter.positions(); ++x)
      inner_offsets_.push_back((y * down.gap() * across.window.input_extent + x * across.gap()) *
                               pixel_bytes_);
  }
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
      const std::span corners(reinterpret_cast<Pixel*>(scratch + corners_), count);
      if (task == begin || first_filter == 0) {
        for (int64_t i = 0; i < count; ++i) corners[i] = corner_of(first + i);
        transform_patches(buffers, corners, scratch);
      }
      for (int64_t filter = first_filter; filter < end_filter; filter += schedule_.tile.width()) {
        std::array<Upcoming, kMostPatchPositions> next_input;
        const size_t shares = filter == 0 ? share_out_input(buffers, first + count, next_input) : 0;
        multiply_positions(buffers, count, filter, std::span(next_input).first(shares), scratch);
        for (int64_t i = 0; i < count; ++i) finish(buffers, corners[i], i, filter, scratch);
      }
    }
  });
}

const std::byte* WinogradRoutine::image_under(void* const* buffers, const Pixel& pixel, int64_t deep) const {
  const int64_t z = patches_.deep.source(pixel.image % patches_.deep.extent, deep);
  if (!patches_.deep.is_inside(z)) return nullptr;
  const int64_t image = pixel.image / patches_.deep.extent * patches_.deep.input_extent + z;
  return static_cast<const std::byte*>(buffers[input_]) +
         image * patches_.down.window.input_extent * patches_.across.window.input_extent * pixel_bytes_;
}

const std::byte* WinogradRoutine::source(const std::byte* image, const Pixel& pixel, int64_t down,
                                         int64_t across) const {
  const int64_t y = patches_.down.window.source(pixel.y, down);
  const int64_t x = patches_.across.window.source(pixel.x, across);
  if (image == nullptr || !patches_.down.window.is_inside(y) || !patches_.across.window.is_inside(x))
    return zeros_.data();
  return image + (y * patches_.across.window.input_extent + x) * pixel_bytes_;
}

std::vector<WinogradRoutine::WeightTerm> WinogradRoutine::weight_terms(int64_t position,
                                                                       const Patches::Piece& piece) const {
  const codegen::WindowAxis& down = patches_.down.window;
  const codegen::WindowAxis& across = patches_.across.window;
  const std::vector<double>& of_lines = factors_down_[position / std::ssize(factors_across_)];
  const std::vector<double>& of_columns = factors_across_[position % std::ssize(factors_across_)];
  std::vector<WeightTerm> terms;
  for (int64_t i = 0, y = piece.down; i < std::ssize(of_lines) && y < down.taps; ++i, y += down.stride) {
    for (int64_t j = 0, x = piece.across; j < std::ssize(of_columns) && x < across.taps;
         ++j, x += across.stride) {
      const double factor = of_lines[i] * of_columns[j];
      if (factor != 0) terms.push_back({(piece.deep * down.taps + y) * across.taps + x, factor});
    }
  }
  return terms;
}

int64_t WinogradRoutine::panel_width(int64_t filter) const {
  return std::min(schedule_.tile.width(), padded_filters_ - filter);
}

WinogradRoutine::Pixel WinogradRoutine::corner_of(int64_t patch) const {
  const int64_t line = patch / patches_across_;
  return {line / patches_down_, patches_.down.start(line % patches_down_),
          patches_.across.start(patch % patches_across_)};
}

void WinogradRoutine::find_padded_offsets(const std::byte* image, const Pixel& corner,
                                          const Patches::Piece& piece, int64_t* offsets) const {
  const auto& [deep, down, across] = patches_;
  const auto first = reinterpret_cast<intptr_t>(source(image, corner, piece.down, piece.across));
  std::fill_n(offsets, positions_, reinterpret_cast<intptr_t>(zeros_.data()) - first);
  if (image == nullptr) return;
  const int64_t top = down.window.source(corner.y, piece.down);
  const int64_t left = across.window.source(corner.x, piece.across);
  const int64_t shift =
      reinterpret_cast<intptr_t>(image) - first + (top * across.window.input_extent + left) * pixel_bytes_;
  const int64_t width = across.filter.positions();
  for (int64_t y = 0; y < down.filter.positions(); ++y) {
    if (!down.window.is_inside(top + y * down.gap())) continue;
    for (int64_t x = 0; x < width; ++x) {
      if (across.window.is_inside(left + x * across.gap()))
        offsets[y * width + x] = shift + inner_offsets_[y * width + x];
    }
  }
}

void WinogradRoutine::transform_patches(void* const* buffers, std::span<const Pixel> corners,
                                        std::byte* scratch) const {
  const auto& [deep, down, across] = patches_;
  std::array<int64_t, kMostPatchPositions> offsets{};
  std::byte* line = scratch + transformed_;
  for (const Pixel& corner : corners) {
    const std::byte* image = nullptr;
    for (const Patches::Piece& piece : pieces_) {
      if (piece.down == 0 && piece.across == 0) image = image_under(buffers, corner, piece.deep);
      WinogradInputCall call{source(image, corner, piece.down, piece.across), inner_offsets_.data(), line,
                             transformed_stride_, piece_channels_};
      if (image == nullptr || down.reads_padding(corner.y, piece.down) ||
          across.reads_padding(corner.x, piece.across)) {
        find_padded_offsets(image, corner, piece, offsets.data());
        call.offsets = offsets.data();
      }
      transform_input_(call);
      line += piece_channels_ * element_bytes_;
    }
  }
}

size_t WinogradRoutine::share_out_input(void* const* buffers, int64_t first,
                                        std::span<Upcoming> shares) const {
  const auto& [deep, down, across] = patches_;
  const int64_t end = std::min(first + schedule_.block_patches, schedule_.patches);
  const int64_t lines = down.filter.size * down.window.stride;
  const int64_t patch_bytes = across.filter.size * across.window.stride * pixel_bytes_;
  const int64_t share_patches = ceil_div((end - first) * lines, std::max<int64_t>(positions_ - lines, 1));
  int64_t position = 0;
  for (int64_t patch = first; patch < end && position < positions_;) {
    const int64_t count = std::min({share_patches, end - patch, patches_across_ - patch % patches_across_});
    const Pixel corner = corner_of(patch);
    const std::byte* const image = image_under(buffers, corner, deep.taps - 1);
    const int64_t x = std::max<int64_t>(
        across.window.source(patch % patches_across_ * across.filter.size, across.window.taps - 1), 0);
    for (int64_t line = 0; line < lines && position < positions_ && image != nullptr; ++line) {
      const int64_t y = down.window.source(corner.y, down.window.taps - down.window.stride + line);
      if (down.window.is_inside(y))
        shares[position++] = {image + (y * across.window.input_extent + x) * pixel_bytes_,
                              count * patch_bytes};
    }
    patch += count;
  }
  return position;
}

void WinogradRoutine::multiply_positions(void* const* buffers, int64_t count, int64_t filter,
                                         std::span<const Upcoming> next_input, std::byte* scratch) const {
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
              .upcoming = position < std::ssize(next_input)
                              ? next_input[position]
                              : Upcoming{next, std::min<int64_t>(panel_bytes, packed_end - next)},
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
  const codegen::WindowAxis& down = patches_.down.window;
  const codegen::WindowAxis& across = patches_.across.window;
  const int64_t lines = patches_.down.pixels(corner.y);
  const int64_t pixels = patches_.across.pixels(corner.x);
  const auto results_at = [&](int64_t y, int64_t x) {
    return scratch + results_ + (y * patches_.across.filter.size + x) * width * kSumBytes;
  };
  for (int64_t y = 0; y < lines && std::isnan(probe); ++y) {
    for (int64_t x = 0; x < pixels; ++x) {
      mend(buffers, {corner.image, corner.y + y * down.dilation, corner.x + x * across.dilation},
           {filter, end_filter}, results_at(y, x));
    }
  }
  const int64_t first_row = (corner.image * down.extent + corner.y) * across.extent + corner.x;
  const int64_t line_gap = down.dilation * across.extent;
  const auto apply_epilogue = [&](int64_t y, int64_t count, int64_t gap) {
    const int64_t row = first_row + y * line_gap;
    epilogue_(
        EpilogueCall{buffers, results_at(y, 0), width, row, row + count * gap, filter, end_filter, gap});
  };
  if (patches_.across.filter.size == 1) return apply_epilogue(0, lines, line_gap);
  for (int64_t y = 0; y < lines; ++y) apply_epilogue(y, pixels, across.dilation);
}

}  // namespace graphrun::cpu
