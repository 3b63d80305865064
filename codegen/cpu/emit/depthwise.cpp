#include <algorithm>
#include <cstddef>
#include <map>
#include <utility>
#include <vector>

#include "codegen/cpu/calls.h"
#include "codegen/cpu/emit/emit.h"

namespace graphrun::codegen::cpu {
namespace {

class DepthwiseEmitter {
 public:
  DepthwiseEmitter(Builder& builder, const Depthwise& depthwise)
      : builder_(builder),
        shape_(depthwise),
        first_tile_(builder.integer_argument(offsetof(DepthwiseCall, first_tile))),
        end_tile_(builder.integer_argument(offsetof(DepthwiseCall, end_tile))),
        lines_(builder.pointer_argument(offsetof(DepthwiseCall, lines), DType::U64)),
        weights_(builder.pointer_argument(offsetof(DepthwiseCall, weights), DType::F32)),
        sums_(builder.pointer_argument(offsetof(DepthwiseCall, sums), DType::F32)) {}

  /// The plain tiles in the middle of the line share a loop. Each of the others has code of its own.
  void emit() const {
    for (int64_t tile = 0; tile < shape_.tiles();) {
      int64_t end = tile + 1;
      while (is_plain(tile) && is_plain(end)) ++end;
      builder_.loop(at_least(first_tile_, tile), at_most(end_tile_, end), 1,
                    [&](Value number) { emit_tile_like(tile, number); });
      tile = end;
    }
  }

 private:
  bool is_plain(int64_t tile) const {
    const int64_t end = (tile + 1) * shape_.tile_pixels;
    return end <= shape_.across.extent && !shape_.across.reads_padding(end - shape_.tile_pixels, end);
  }

  /// Tile `number`, which meets padding just where tile `model` does.
  void emit_tile_like(int64_t model, Value number) const {
    const int lanes = float_lanes(builder_.isa());
    const auto rest = static_cast<int>(shape_.channels % lanes);
    builder_.loop(0, shape_.channels - rest, lanes,
                  [&](Value channel) { emit_vector(model, number, channel, lanes); });
    if (rest > 0) emit_vector(model, number, builder_.integer(shape_.channels - rest), rest);
  }

  void emit_vector(int64_t model, Value number, Value channel, int lanes) const {
    const WindowAxis& across = shape_.across;
    const int64_t channels = shape_.channels;
    const int64_t first = model * shape_.tile_pixels;
    const Value zero = splat(builder_.constant(DType::F32, 0), lanes);
    std::vector<Variable> sums;
    std::map<int64_t, std::vector<std::pair<int64_t, int64_t>>> readers;  // pixel and tap, by input column
    for (int64_t pixel = 0; pixel < std::min(shape_.tile_pixels, across.extent - first); ++pixel) {
      sums.emplace_back(zero);
      for (int64_t tap = 0; tap < across.taps; ++tap)
        readers[across.source(first + pixel, tap)].emplace_back(pixel, tap);
    }

    const Value shift = (number - model) * (shape_.tile_pixels * across.stride * channels) + channel;
    builder_.loop(0, shape_.down.taps, 1, [&](Value down) {
      const Pointer line = load_pointer(lines_ + down, 0, DType::F32) + shift;
      const Pointer weights = weights_ + (down * (across.taps * channels) + channel);
      for (const auto& [column, uses] : readers) {
        const Value x = across.is_inside(column) ? load(line + column * channels, lanes) : zero;
        for (const auto& [pixel, tap] : uses)
          sums[pixel].set(multiply_add(x, load(weights + tap * channels, lanes), sums[pixel].get()));
      }
    });
    const Pointer target = sums_ + ((number - first_tile_) * (shape_.tile_pixels * channels) + channel);
    for (int64_t pixel = 0; pixel < std::ssize(sums); ++pixel)
      store(target + pixel * channels, sums[pixel].get());
  }

  Builder& builder_;
  const Depthwise& shape_;
  const Value first_tile_;
  const Value end_tile_;
  const Pointer lines_;
  const Pointer weights_;
  const Pointer sums_;
};

}  // namespace

void emit_depthwise(Builder& builder, const Depthwise& depthwise) {
  DepthwiseEmitter(builder, depthwise).emit();
}

}  // namespace graphrun::codegen::cpu
