#include "codegen/cpu/schedule/depthwise.h"

#include "codegen/cpu/schedule/product.h"
#include "graph/format.h"

namespace graphrun::codegen::cpu {
namespace {

/// The taps across, and the tiles that meet padding, are all written out.
constexpr int64_t kMostTapsAcross = 32;
constexpr int64_t kWidestPadding = 32;

/// Half the registers hold sums, which leaves the rest to a line of weights.
int64_t most_tile_pixels(Isa isa) { return vector_registers(isa) / 2; }

WindowAxis window_axis(const Kernel& kernel, size_t axis) {
  const ir::Settings& settings = kernel.head->operation.settings;
  return {.input_extent = kernel.head->operands[0].shape[axis],
          .extent = kernel.extents[axis],
          .taps = kernel.head->operands[1].shape[axis],
          .stride = settings.strides[axis - 1],
          .dilation = settings.dilations[axis - 1],
          .before = settings.before[axis - 1]};
}

}  // namespace

std::optional<Depthwise> depthwise_of(const Kernel& kernel, Isa isa) {
  const ir::Operation& operation = kernel.head->operation;
  const int64_t channels = kernel.extents.back();
  const int spatial_rank = kernel.rank() - 2;
  if (operation.primitive != ir::Primitive::Conv || operation.type.dtype != DType::F32 ||
      (spatial_rank != 1 && spatial_rank != 2) || channels == 1 || operation.settings.groups != channels ||
      kernel.head->operands[0].shape.back() != channels ||
      !kernel.buffers[kernel.head->operands[1].buffer].is_constant) {
    return std::nullopt;
  }
  const WindowAxis across = window_axis(kernel, spatial_rank);
  const int64_t after = across.source(across.extent - 1, across.taps - 1) + 1 - across.input_extent;
  if (across.taps > kMostTapsAcross || across.before > kWidestPadding || after > kWidestPadding)
    return std::nullopt;
  return Depthwise{.down = spatial_rank == 2 ? window_axis(kernel, 1) : WindowAxis(),
                   .across = across,
                   .channels = channels,
                   .tile_pixels = even_block(across.extent, most_tile_pixels(isa), 1)};
}

std::string to_string(const Depthwise& depthwise) {
  const WindowAxis& across = depthwise.across;
  return format("depthwise line of {} from {} by {} channels: {}x{} taps, stride {}, dilation {}, {} before",
                across.extent, across.input_extent, depthwise.channels, depthwise.down.taps, across.taps,
                across.stride, across.dilation, across.before);
}

}  // namespace graphrun::codegen::cpu
