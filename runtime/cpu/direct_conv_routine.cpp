#include <algorithm>
#include <cstdlib>
#include <vector>

#include "runtime/cpu/routine.h"
#include "runtime/cpu/tiles.h"

namespace graphrun::cpu {
namespace {

/// A task computes some tiles of one line, and applies the epilogue to them. A slice is a line.
class DirectConvRoutine : public SlicedRoutine {
 public:
  DirectConvRoutine(const Kernel& kernel, const DirectConv& conv, Preparation& preparation)
      : shape_(conv),
        input_(kernel.head->operands[0].buffer),
        weights_(kernel.head->operands[1].buffer),
        lines_(kernel.extents[0] * shape_.deep.extent * shape_.down.extent),
        line_length_(shape_.across.input_extent * shape_.channels()),
        zeros_(shape_.down.reads_padding(0, shape_.down.extent) ||
                       shape_.deep.reads_padding(0, shape_.deep.extent)
                   ? preparation.zeros(line_length_ * kFloatBytes)
                   : preparation.zeros(shape_.channels() * kFloatBytes)),
        block_tiles_(conv.block_tiles()),
        strip_blocks_(blocks_of_strip(preparation.machine())),
        cycles_(lines_ * conv.cycles_per_line()) {
    prepare_code(preparation);
    if (!conv.has_channels_along_vectors())
      preparation.rearrange(weights_, key_of("vectors of filters", conv.filters(), conv.depth(), conv.lanes),
                            weight_bytes(),
                            [this](const std::byte* from, std::byte* to) { pack_weights(from, to); });
    ScratchLayout scratch;
    sources_ = scratch.add<const float*>(shape_.lines_read());
    sums_ = scratch.add<float>(block_tiles_ * shape_.tile_pixels * shape_.filters() +
                               shape_.lanes);  // a last vector may reach beyond
    preparation.reserve_scratch(scratch.bytes());
  }

  void run(void* const* buffers, const Workers& workers) const override {
    workers.for_ranges(lines_ * blocks(), cycles_, [&](int64_t begin, int64_t end, std::byte* scratch) {
      compute_in_strips(buffers, {begin, end}, scratch);
    });
  }

  std::optional<Slicing> slicing() const override {
    if (shape_.deep.input_extent > 1 || shape_.deep.extent > 1) return std::nullopt;
    return Slicing{.count = lines_,
                   .elements = shape_.across.extent * shape_.filters(),
                   .weight_bytes = weight_bytes(),
                   .cycles = cycles_,
                   .reads_in_order = true,
                   .elements_read = [this](Range slices) { return elements_read(slices); }};
  }

  void run_slices(void* const* buffers, Range slices, std::byte* scratch) const override {
    compute_in_strips(buffers, {slices.begin * blocks(), slices.end * blocks()}, scratch);
  }

 private:
  static constexpr int64_t kFloatBytes = sizeof(float);

  int64_t blocks() const { return ceil_div(shape_.tiles(), block_tiles_); }

  /// The lines under a window should still be in the cache for the next line of the result.
  int64_t blocks_of_strip(const Machine& machine) const {
    constexpr int64_t kWindowsInCache = 3;
    const int64_t bytes = shape_.down.span(1) * line_length_ * kFloatBytes;
    return shape_.down.taps > shape_.down.stride && bytes > 0
               ? ceil_div(blocks(), ceil_div(kWindowsInCache * bytes, machine.cache_bytes))
               : blocks();
  }

  void compute_in_strips(void* const* buffers, Range tasks, std::byte* scratch) const {
    const int64_t across = blocks();
    for (int64_t strip = 0; strip < across; strip += strip_blocks_) {
      for (int64_t line = tasks.begin / across; line * across < tasks.end; ++line) {
        const int64_t end = std::min({strip + strip_blocks_, across, tasks.end - line * across});
        for (int64_t block = std::max(strip, tasks.begin - line * across); block < end; ++block)
          compute(buffers, line, block * block_tiles_, scratch);
      }
    }
  }

  Range elements_read(Range slices) const {
    const codegen::WindowAxis& down = shape_.down;
    const auto nearest_input_line = [&](int64_t line, int64_t tap) {
      return line / down.extent * down.input_extent +
             std::clamp<int64_t>(down.source(line % down.extent, tap), 0, down.input_extent - 1);
    };
    return {nearest_input_line(slices.begin, 0) * line_length_,
            (nearest_input_line(slices.end - 1, down.taps - 1) + 1) * line_length_};
  }

  void prepare_code(Preparation& preparation) {
    std::optional<Epilogue> in_registers = preparation.epilogue();
    if (!in_registers->is_light() || shape_.filters() % shape_.lanes != 0) {
      in_registers.reset();
      epilogue_.emplace(shape_.filters(), preparation);
    }
    convolve_ = preparation.code({"direct convolution", emit_direct_conv, shape_, in_registers});
  }

  int64_t weight_bytes() const {
    return round_up(shape_.filters(), shape_.lanes) * shape_.depth() * size_of(DType::F32);
  }

  void pack_weights(const std::byte* from, std::byte* to) const {
    const int64_t depth = shape_.depth();
    for (int64_t filter = 0; filter < shape_.filters(); filter += shape_.lanes) {
      const int64_t offset = filter * depth * size_of(DType::F32);
      pack_panel({sizeof(float), depth, std::min<int64_t>(shape_.lanes, shape_.filters() - filter), 1, depth},
                 from + offset, shape_.lanes, to + offset);
    }
  }

  void compute(void* const* buffers, int64_t line, int64_t first_tile, std::byte* scratch) const {
    const codegen::WindowAxis& down = shape_.down;
    const codegen::WindowAxis& deep = shape_.deep;
    const auto [slices, y] = std::div(line, down.extent);
    const auto [example, z] = std::div(slices, deep.extent);
    auto* const sources = reinterpret_cast<const float**>(scratch + sources_);
    const auto* const zeros = reinterpret_cast<const float*>(zeros_.get());
    std::fill_n(sources, shape_.lines_read(), zeros);
    for (int64_t slice = 0; slice < deep.taps; ++slice) {
      if (!deep.is_inside(deep.source(z, slice))) continue;
      const float* image =
          static_cast<const float*>(buffers[input_]) +
          (example * deep.input_extent + deep.source(z, slice)) * down.input_extent * line_length_;
      for (int64_t tap = 0; tap < down.taps; ++tap) {
        if (down.is_inside(down.source(y, tap)))
          sources[slice * down.taps + tap] = image + down.source(y, tap) * line_length_;
      }
    }
    const int64_t end_tile = std::min(first_tile + block_tiles_, shape_.tiles());
    convolve_(DirectConvCall{sources, static_cast<const float*>(buffers[weights_]),
                             reinterpret_cast<float*>(scratch + sums_), first_tile, end_tile, buffers,
                             line * shape_.across.extent, shape_.across, zeros});
    if (!epilogue_) return;
    const auto row_of = [&](int64_t tile) {
      return line * shape_.across.extent + std::min(tile * shape_.tile_pixels, shape_.across.extent);
    };
    (*epilogue_)(EpilogueCall{buffers, scratch + sums_, shape_.filters(), row_of(first_tile),
                              row_of(end_tile), 0, shape_.filters()});
  }

  DirectConv shape_;
  int input_;
  int weights_;
  int64_t lines_;
  int64_t line_length_;  // of the input, in elements
  Code convolve_;
  std::optional<EpiloguePass> epilogue_;    // unless `convolve_` applies it
  std::shared_ptr<const std::byte> zeros_;  // a line of padding, or a pixel
  int64_t block_tiles_;
  int64_t strip_blocks_;
  int64_t cycles_;

  // Offsets in a worker's scratch memory.
  int64_t sources_;
  int64_t sums_;
};

}  // namespace

std::unique_ptr<Routine> make_direct_conv_routine(const Kernel& kernel, const DirectConv& conv,
                                                  Preparation& preparation) {
  return std::make_unique<DirectConvRoutine>(kernel, conv, preparation);
}

}  // namespace graphrun::cpu
