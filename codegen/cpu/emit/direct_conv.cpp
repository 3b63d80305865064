#include <algorithm>
#include <bit>
#include <cstddef>
#include <map>
#include <utility>
#include <vector>

#include "codegen/cpu/calls.h"
#include "codegen/cpu/emit/emit.h"
#include "codegen/cpu/emit/point.h"
#include "codegen/cpu/emit/shuffles.h"

namespace graphrun::codegen::cpu {
namespace {

DirectConv one_plain_tile(DirectConv conv) {
  conv.across.before = 0;
  conv.across.extent = conv.tile_pixels;
  conv.across.input_extent = conv.across.source(conv.tile_pixels - 1, conv.across.taps - 1) + 1;
  return conv;
}

class DirectConvEmitter {
 public:
  DirectConvEmitter(Builder& builder, const DirectConv& conv, const std::optional<Epilogue>& epilogue)
      : builder_(builder),
        shape_(conv.has_any_width ? one_plain_tile(conv) : conv),
        epilogue_(epilogue),
        first_tile_(builder.integer_argument(offsetof(DirectConvCall, first_tile))),
        end_tile_(builder.integer_argument(offsetof(DirectConvCall, end_tile))),
        lines_(builder.pointer_argument(offsetof(DirectConvCall, lines), DType::U64)),
        weights_(builder.pointer_argument(offsetof(DirectConvCall, weights), DType::F32)),
        sums_(builder.pointer_argument(offsetof(DirectConvCall, sums), DType::F32)),
        line_start_(builder.integer_argument(offsetof(DirectConvCall, line_start))) {
    if (!epilogue) return;
    outside_.emplace(epilogue->kernel, epilogue->loop,
                     builder.pointer_argument(offsetof(DirectConvCall, buffers), DType::U8));
    outside_->hoist(roots_of(epilogue->kernel.stores));
  }

  /// The plain tiles in the middle of the line share a loop. Each of the others has code of its own.
  void emit() const {
    if (shape_.has_any_width)
      return builder_.loop(first_tile_, end_tile_, 1, [&](Value number) { emit_tile_like(0, number); });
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
    if (shape_.has_channels_along_vectors()) return emit_dot_products(model, number);
    const int64_t filters = shape_.filters();
    const auto rest = static_cast<int>(filters % shape_.lanes);
    builder_.loop(0, filters - rest, shape_.lanes,
                  [&](Value filter) { emit_vector(model, number, filter, shape_.lanes); });
    if (rest > 0) emit_vector(model, number, builder_.integer(filters - rest), rest);
  }

  /// The first that this filter reads.
  Value channel_of(Value filter) const { return filter / shape_.group_filters * shape_.group_channels; }

  /// For each lane, this channel of its group. The first group starts at `address`.
  Value load_channel(Pointer address, Value channel, int lanes) const {
    if (!shape_.has_groups_within_vectors()) return splat(load(address + channel), lanes);
    const auto channels = static_cast<int>(shape_.group_channels);
    const auto filters = static_cast<int>(shape_.group_filters);
    if (channels == filters && channels == 1) return load(address, lanes);
    if (channels == filters && lanes == shape_.lanes && builder_.isa().has(Feature::Avx2)) {
      const Value firsts = builder_.steps(DType::I32, lanes) & -channels;
      return permute_lanes(load(address, lanes), firsts + cast(channel, DType::I32));
    }
    std::vector<int> picks(lanes);
    for (int lane = 0; lane < lanes; ++lane) picks[lane] = lane / filters * channels;
    const auto span = static_cast<int>(std::bit_ceil(static_cast<unsigned>(picks.back()) + 1));
    const Value x = load(address + channel, span, builder_.steps(DType::I32, span) <= picks.back());
    return span == 1 ? splat(x, lanes) : pick_lanes(x, x, picks);
  }

  int64_t pixels_of(int64_t tile) const {
    return std::min(shape_.tile_pixels, shape_.across.extent - tile * shape_.tile_pixels);
  }

  /// For each column of the input, the pixels and taps of the tile that read it.
  std::map<int64_t, std::vector<std::pair<int64_t, int64_t>>> readers_of_columns(int64_t tile,
                                                                                 int64_t taps) const {
    std::map<int64_t, std::vector<std::pair<int64_t, int64_t>>> readers;
    for (int64_t pixel = 0; pixel < pixels_of(tile); ++pixel) {
      for (int64_t tap = 0; tap < taps; ++tap)
        readers[shape_.across.source(tile * shape_.tile_pixels + pixel, tap)].emplace_back(pixel, tap);
    }
    return readers;
  }

  std::vector<Variable> empty_sums(int64_t count, int lanes) const {
    std::vector<Variable> sums;
    while (std::ssize(sums) < count) sums.emplace_back(splat(builder_.constant(DType::F32, 0), lanes));
    return sums;
  }

  /// The weights lie as they are given: [filter][tap down][tap across][channel].
  void emit_dot_products(int64_t model, Value number) const {
    const WindowAxis& across = shape_.across;
    const int lanes = shape_.lanes;
    const int64_t filters = shape_.filters();
    const int64_t channels = shape_.channels();
    const Value zero = splat(builder_.constant(DType::F32, 0), lanes);
    const std::vector<Variable> sums = empty_sums(pixels_of(model) * filters, lanes);
    builder_.loop(0, shape_.lines_read(), 1, [&](Value down) {
      const Pointer line = load_pointer(lines_ + down, 0, DType::F32) +
                           (number - model) * shape_.tile_pixels * across.stride * channels;
      const auto add = [&](Value channel, Value mask) {
        const Pointer weights = weights_ + (down * (across.taps * channels) + channel);
        for (const auto& [column, uses] : readers_of_columns(model, across.taps)) {
          const Value x =
              across.is_inside(column) ? load(line + channel + column * channels, lanes, mask) : zero;
          for (const auto& [pixel, tap] : uses) {
            for (int64_t filter = 0; filter < filters; ++filter) {
              const Variable& sum = sums[pixel * filters + filter];
              sum.set(multiply_add(x, load(weights + (filter * shape_.depth() + tap * channels), lanes, mask),
                                   sum.get()));
            }
          }
        }
      };
      const int64_t rest = channels % lanes;
      builder_.loop(0, channels - rest, lanes, [&](Value channel) { add(channel, {}); });
      if (rest > 0) add(builder_.integer(channels - rest), builder_.steps(DType::I32, lanes) < rest);
    });
    std::vector<Value> parts(lanes, zero);
    std::ranges::transform(sums, parts.begin(), &Variable::get);
    store(sums_ + (number - first_tile_) * (shape_.tile_pixels * filters),
          fold_each(ir::Combiner::Sum, parts));
  }

  void emit_vector(int64_t model, Value number, Value filter, int lanes) const {
    const WindowAxis& across = shape_.across;
    const Value zero = splat(builder_.constant(DType::F32, 0), lanes);
    const std::vector<Variable> sums = empty_sums(pixels_of(model), lanes);
    const Value shift =
        (number - model) * shape_.tile_pixels * across.stride * shape_.channels() + channel_of(filter);
    const int64_t tap_weights = shape_.group_channels * shape_.lanes;
    const auto add_taps = [&](Value down, Value first, int64_t count) {
      const Pointer line =
          load_pointer(lines_ + down, 0, DType::F32) + shift + first * (across.dilation * shape_.channels());
      builder_.loop(0, shape_.group_channels, 1, [&](Value channel) {
        const Pointer weights =
            weights_ +
            (filter * shape_.depth() + (down * across.taps + first) * tap_weights + channel * shape_.lanes);
        for (const auto& [column, uses] : readers_of_columns(model, count)) {
          const Value x = across.is_inside(column)
                              ? load_channel(line + column * shape_.channels(), channel, lanes)
                              : zero;
          for (const auto& [pixel, tap] : uses)
            sums[pixel].set(multiply_add(x, load(weights + tap * tap_weights, lanes), sums[pixel].get()));
        }
      });
    };
    // Their weights fit the registers that the sums leave.
    const int64_t run = builder_.isa().vector_registers / 4;
    const int64_t looped = across.taps > kMostTapsAcross ? across.taps - across.taps % run : 0;
    builder_.loop(0, shape_.lines_read(), 1, [&](Value down) {
      if (looped > 0) builder_.loop(0, looped, run, [&](Value first) { add_taps(down, first, run); });
      add_taps(down, builder_.integer(looped), across.taps - looped);
    });
    epilogue_ ? finish(sums, number, filter) : store_sums(sums, number, filter);
  }

  void finish(const std::vector<Variable>& sums, Value number, Value filter) const {
    Point column = outside_->at_vector(filter, shape_.lanes);
    column.hoist(roots_of(epilogue_->kernel.stores));
    const Value first = (line_start_ + number * shape_.tile_pixels) * epilogue_->row_step;
    for (int64_t pixel = 0; pixel < std::ssize(sums); ++pixel)
      column.at(0, first + pixel * epilogue_->row_step).finish([&](DType) { return sums[pixel].get(); });
  }

  void store_sums(const std::vector<Variable>& sums, Value number, Value filter) const {
    const Pointer target =
        sums_ + ((number - first_tile_) * (shape_.tile_pixels * shape_.filters()) + filter);
    for (int64_t pixel = 0; pixel < std::ssize(sums); ++pixel)
      store(target + pixel * shape_.filters(), sums[pixel].get());
  }

  Builder& builder_;
  const DirectConv shape_;
  const std::optional<Epilogue>& epilogue_;
  const Value first_tile_;
  const Value end_tile_;
  const Pointer lines_;
  const Pointer weights_;
  const Pointer sums_;
  const Value line_start_;
  std::optional<Point> outside_;  // of the epilogue
};

}  // namespace

void emit_direct_conv(Builder& builder, const DirectConv& conv, const std::optional<Epilogue>& epilogue) {
  DirectConvEmitter(builder, conv, epilogue).emit();
}

}  // namespace graphrun::codegen::cpu
