// What Winograd's method shares between floats and bytes: all but the weights and their products.
#pragma once

#include <span>
#include <vector>

#include "codegen/cpu/schedule/winograd.h"
#include "runtime/cpu/tiles.h"

namespace graphrun::cpu {

/// A task transforms a block of patches, and takes them through some panels of filters. A patch is the
/// pixels of the result that are computed together. The weights are packed as [panel][position].
class WinogradRoutine : public Routine {
 public:
  void run(void* const* buffers, const Workers& workers) const override;

 protected:
  /// A pixel of the result.
  struct Pixel {
    int64_t image;  // or slice, among those of all volumes
    int64_t y;
    int64_t x;
  };

  /// The product at one position, of some patches by a panel. The sums of a patch are a tile's width apart.
  struct PositionProduct {
    const std::byte* patches;
    int64_t count;
    int64_t filter;
    const std::byte* panel;
    Upcoming upcoming;
    std::byte* sums;
  };

  /// If it `narrows_last_panel`, that has only the vectors that it needs.
  WinogradRoutine(const Kernel& kernel, const WinogradTransforms& transforms, bool narrows_last_panel,
                  Preparation& preparation);

  virtual void multiply(const PositionProduct& product) const = 0;

  /// For each pixel of a patch with a result that is not finite.
  virtual void mend(void* const* /*buffers*/, const Pixel& /*pixel*/, Range /*filters*/,
                    std::byte* /*results*/) const {}

  /// The slice of the input that the taps at this depth read. Null in the padding.
  const std::byte* image_under(void* const* buffers, const Pixel& pixel, int64_t deep) const;

  /// The channels that a tap reads there for this pixel.
  const std::byte* source(const std::byte* image, const Pixel& pixel, int64_t down, int64_t across) const;

  /// A tap of the window, numbered in row-major order, and what it adds to a position of the transformed
  /// weights for each unit.
  struct WeightTerm {
    int64_t tap;
    double factor;
  };
  std::vector<WeightTerm> weight_terms(int64_t position, const Patches::Piece& piece) const;

  int64_t panel_width(int64_t filter) const;
  int64_t packed_bytes() const { return padded_filters_ * positions_ * line_bytes_; }

  Patches patches_;
  std::vector<Patches::Piece> pieces_;
  int64_t positions_;
  int weights_;
  int64_t piece_channels_;
  int64_t channels_;  // of all pieces
  int64_t filters_;
  WinogradSchedule schedule_;
  Integers row_offsets_;

 private:
  Pixel corner_of(int64_t patch) const;
  void find_padded_offsets(const std::byte* image, const Pixel& corner, const Patches::Piece& piece,
                           int64_t* offsets) const;
  void transform_patches(void* const* buffers, std::span<const Pixel> corners, std::byte* scratch) const;

  /// The pixels that the block from this patch on is the first to read, in shares for the positions. Returns
  /// their number.
  size_t share_out_input(void* const* buffers, int64_t first, std::span<Upcoming> shares) const;

  /// The products fetch `next_input` ahead, and where there is none, the next weights.
  void multiply_positions(void* const* buffers, int64_t count, int64_t filter,
                          std::span<const Upcoming> next_input, std::byte* scratch) const;
  void finish(void* const* buffers, const Pixel& corner, int64_t row_in_block, int64_t filter,
              std::byte* scratch) const;

  int input_;
  int64_t patches_down_;
  int64_t patches_across_;
  int64_t pixel_bytes_;    // of the input
  int64_t element_bytes_;  // of transformed pixels and weights
  int64_t line_bytes_;     // of their channels
  int64_t padded_filters_;
  Matrix factors_down_;
  Matrix factors_across_;
  EpiloguePass epilogue_;
  Code transform_input_;
  Code transform_output_;
  std::vector<std::byte> zeros_;
  Integers inner_offsets_;  // of the pixels of a patch that meets no padding

  // In a worker's scratch memory: offsets in bytes, and the strides between positions in elements.
  int64_t transformed_;
  int64_t sums_;
  int64_t results_;
  int64_t corners_;
  int64_t transformed_stride_;
  int64_t sums_stride_;
};

}  // namespace graphrun::cpu
