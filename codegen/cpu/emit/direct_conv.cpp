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

/// A tile of the line, which meets padding just where tile `model` does.
struct PixelTile {
  int64_t model;
  Value number;
  bool tests_ends = false;  // or wherever a line of any width has it
};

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
        line_start_(builder.integer_argument(offsetof(DirectConvCall, line_start))),
        input_width_(across_argument(offsetof(WindowAxis, input_extent))),
        width_(across_argument(offsetof(WindowAxis, extent))),
        before_(across_argument(offsetof(WindowAxis, before))),
        zeros_(builder.pointer_argument(offsetof(DirectConvCall, zeros), DType::F32)) {
    if (!epilogue) return;
    outside_.emplace(epilogue->kernel, epilogue->loop,
                     builder.pointer_argument(offsetof(DirectConvCall, buffers), DType::U8));
    outside_->hoist(roots_of(epilogue->kernel.stores));
  }

  /// The plain tiles in the middle of the line share a loop. Each of the others has code of its own.
  void emit() const {
    if (shape_.has_any_width) return emit_for_any_width();
    for (int64_t tile = 0; tile < shape_.tiles();) {
      int64_t end = tile + 1;
      while (is_plain(tile) && is_plain(end)) ++end;
      builder_.loop(at_least(first_tile_, tile), at_most(end_tile_, end), 1,
                    [&](Value number) { emit_tile({tile, number}); });
      tile = end;
    }
  }

 private:
  bool is_plain(int64_t tile) const {
    const int64_t end = (tile + 1) * shape_.tile_pixels;
    return end <= shape_.across.extent && !shape_.across.reads_padding(end - shape_.tile_pixels, end);
  }

  Value across_argument(size_t field) const {
    return builder_.integer_argument(offsetof(DirectConvCall, across) + field);
  }

  void emit_for_any_width() const {
    builder_.loop(first_tile_, end_tile_, 1, [&](Value number) {
      const Value first = first_column({0, number});
      const Value is_inside = (first >= 0) & (first + shape_.across.input_extent <= input_width_) &
                              ((number + 1) * shape_.tile_pixels <= width_);
      builder_.when(is_inside, [&] { emit_tile({0, number}); });
      builder_.when(~is_inside, [&] { emit_tile({0, number, true}); });
    });
  }

  void emit_tile(const PixelTile& tile) const {
    if (shape_.has_channels_along_vectors()) return emit_dot_products(tile);
    if (shape_.filters_per_sweep > 0) return emit_sweeps(tile);
    const int64_t filters = shape_.filters();
    const auto rest = static_cast<int>(filters % shape_.lanes);
    builder_.loop(0, filters - rest, shape_.lanes,
                  [&](Value filter) { emit_vector(tile, filter, shape_.lanes); });
    if (rest > 0) emit_vector(tile, builder_.integer(filters - rest), rest);
  }

  /// Where the input has what is column 0 for its model.
  Value first_column(const PixelTile& tile) const {
    const Value moved = (tile.number - tile.model) * shape_.tile_pixels * shape_.across.stride;
    return shape_.has_any_width ? moved - before_ : moved;
  }

  /// The pixel `column` after `first` in an input line. Nothing for padding that is known as such.
  std::optional<Pointer> pixel_at(const PixelTile& tile, Pointer line, Value first, int64_t column) const {
    if (!shape_.across.is_inside(column)) return std::nullopt;
    const Pointer pixel = line + first * shape_.channels() + column * shape_.channels();
    if (!tile.tests_ends) return pixel;
    return select(cast(first + column, DType::U64) < cast(input_width_, DType::U64), pixel, zeros_);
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
  void emit_dot_products(const PixelTile& tile) const {
    const WindowAxis& across = shape_.across;
    const int lanes = shape_.lanes;
    const int64_t filters = shape_.filters();
    const int64_t channels = shape_.channels();
    const Value zero = splat(builder_.constant(DType::F32, 0), lanes);
    const std::vector<Variable> sums = empty_sums(pixels_of(tile.model) * filters, lanes);
    builder_.loop(0, shape_.lines_read(), 1, [&](Value down) {
      const Pointer line = load_pointer(lines_ + down, 0, DType::F32);
      const auto add = [&](Value channel, Value mask) {
        const Pointer weights = weights_ + (down * (across.taps * channels) + channel);
        for (const auto& [column, uses] : readers_of_columns(tile.model, across.taps)) {
          const std::optional<Pointer> source = pixel_at(tile, line, first_column(tile), column);
          const Value x = source ? load(*source + channel, lanes, mask) : zero;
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
    store(sums_ + (tile.number - first_tile_) * (shape_.tile_pixels * filters),
          fold_each(ir::Combiner::Sum, parts));
  }

  void emit_vector(const PixelTile& tile, Value filter, int lanes) const {
    const std::vector<Variable> sums = empty_sums(pixels_of(tile.model), lanes);
    builder_.loop(0, shape_.lines_read(), 1, [&](Value down) { add_line(sums, tile, down, filter); });
    epilogue_ ? finish(sums, tile, filter) : store_sums(sums, tile.number, filter);
  }

  void emit_sweeps(const PixelTile& tile) const {
    const int lanes = shape_.lanes;
    const int64_t filters = shape_.filters_per_sweep;
    const int64_t pixels = pixels_of(tile.model);
    const Pointer waiting = builder_.stack_array(DType::F32, pixels * filters);
    const auto resume = [&](Value filter) {
      std::vector<Variable> sums;
      for (int64_t pixel = 0; pixel < pixels; ++pixel)
        sums.emplace_back(load(waiting + (filter + pixel * filters), lanes));
      return sums;
    };
    const auto suspend = [&](const std::vector<Variable>& sums, Value filter) {
      for (int64_t pixel = 0; pixel < pixels; ++pixel)
        store(waiting + (filter + pixel * filters), sums[pixel].get());
    };
    builder_.loop(0, shape_.filters(), filters, [&](Value first) {
      builder_.loop(0, filters, lanes, [&](Value filter) { suspend(empty_sums(pixels, lanes), filter); });
      builder_.loop(0, shape_.lines_read(), 1, [&](Value down) {
        builder_.loop(0, filters, lanes, [&](Value filter) {
          const std::vector<Variable> sums = resume(filter);
          add_line(sums, tile, down, first + filter);
          suspend(sums, filter);
        });
      });
      builder_.loop(0, filters, lanes, [&](Value filter) {
        epilogue_ ? finish(resume(filter), tile, first + filter)
                  : store_sums(resume(filter), tile.number, first + filter);
      });
    });
  }

  /// Line `down` of the window, for one vector of filters.
  void add_line(const std::vector<Variable>& sums, const PixelTile& tile, Value down, Value filter) const {
    const WindowAxis& across = shape_.across;
    const int lanes = sums[0].get().lanes;
    const Value zero = splat(builder_.constant(DType::F32, 0), lanes);
    const int64_t tap_weights = shape_.group_channels * shape_.lanes;
    const auto add_taps = [&](Value first, int64_t count) {
      const Pointer line = load_pointer(lines_ + down, 0, DType::F32);
      const Value start = first_column(tile) + first * across.dilation;
      builder_.loop(0, shape_.group_channels, 1, [&](Value channel) {
        const Pointer weights =
            weights_ +
            (filter * shape_.depth() + (down * across.taps + first) * tap_weights + channel * shape_.lanes);
        for (const auto& [column, uses] : readers_of_columns(tile.model, count)) {
          const std::optional<Pointer> source = pixel_at(tile, line, start, column);
          const Value x = source ? load_channel(*source + channel_of(filter), channel, lanes) : zero;
          for (const auto& [pixel, tap] : uses)
            sums[pixel].set(multiply_add(x, load(weights + tap * tap_weights, lanes), sums[pixel].get()));
        }
      });
    };
    // Their weights fit the registers that the sums leave.
    const int64_t run = builder_.isa().vector_registers / 4;
    const int64_t looped = across.taps > kMostTapsAcross ? across.taps - across.taps % run : 0;
    if (looped > 0) builder_.loop(0, looped, run, [&](Value first) { add_taps(first, run); });
    add_taps(builder_.integer(looped), across.taps - looped);
  }

  void finish(const std::vector<Variable>& sums, const PixelTile& tile, Value filter) const {
    Point column = outside_->at_vector(filter, shape_.lanes);
    column.hoist(roots_of(epilogue_->kernel.stores));
    const Value first = tile.number * shape_.tile_pixels;
    const Value row = (line_start_ + first) * epilogue_->row_step;
    for (int64_t pixel = 0; pixel < std::ssize(sums); ++pixel) {
      const auto finish_pixel = [&] {
        column.at(0, row + pixel * epilogue_->row_step).finish([&](DType) { return sums[pixel].get(); });
      };
      const bool may_be_beyond = tile.tests_ends && pixel > 0;
      may_be_beyond ? builder_.when(first + pixel < width_, finish_pixel) : finish_pixel();
    }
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
  const Value input_width_;
  const Value width_;
  const Value before_;
  const Pointer zeros_;
  std::optional<Point> outside_;  // of the epilogue
};

}  // namespace

void emit_direct_conv(Builder& builder, const DirectConv& conv, const std::optional<Epilogue>& epilogue) {
  DirectConvEmitter(builder, conv, epilogue).emit();
}

}  // namespace graphrun::codegen::cpu
