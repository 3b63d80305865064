#include "runtime/cpu/padding.h"

#include <algorithm>
#include <cstring>

namespace graphrun::cpu {
namespace {

/// Fills `to` with zeros and what of `from` falls in it when it starts at `shift`, which may be negative.
void copy_padded_line(const std::byte* from, int64_t from_bytes, int64_t shift, std::byte* to,
                      int64_t to_bytes) {
  const int64_t begin = std::clamp<int64_t>(shift, 0, to_bytes);
  const int64_t end = std::clamp<int64_t>(shift + from_bytes, begin, to_bytes);
  std::memset(to, 0, begin);
  if (end > begin) std::memcpy(to + begin, from + (begin - shift), end - begin);
  std::memset(to + end, 0, to_bytes - end);
}

/// A line is the last spatial axis with its channels. A task takes a piece of one, so that a long signal is
/// shared.
class PaddingRoutine : public Routine {
 public:
  PaddingRoutine(const Padding& padding, int64_t element_bytes)
      : padding_(padding),
        across_(padding.input.size() - 2),
        pixel_bytes_(padding.input.back() * element_bytes),
        line_bytes_(padding.padded[across_] * pixel_bytes_),
        pieces_(ceil_div(line_bytes_, kPieceBytes)),
        lines_(element_count(padding.padded) * element_bytes / line_bytes_) {}

  void run(void* const* buffers, const Workers& workers) const override {
    const int64_t input_bytes = padding_.input[across_] * pixel_bytes_;
    workers.for_ranges(
        lines_ * pieces_, lines_ * line_bytes_ / kBytesPerCycle, [&](int64_t begin, int64_t end, std::byte*) {
          for (int64_t task = begin; task < end; ++task) {
            const std::optional<int64_t> source = source_line(task / pieces_);
            const int64_t start = task % pieces_ * kPieceBytes;
            copy_padded_line(static_cast<const std::byte*>(buffers[0]) + source.value_or(0) * input_bytes,
                             source ? input_bytes : 0, padding_.before.back() * pixel_bytes_ - start,
                             static_cast<std::byte*>(buffers[1]) + task / pieces_ * line_bytes_ + start,
                             std::min(kPieceBytes, line_bytes_ - start));
          }
        });
  }

 private:
  static constexpr int64_t kPieceBytes = 1 << 16;
  static constexpr int64_t kBytesPerCycle = 8;

  /// Nothing for a line of padding alone.
  std::optional<int64_t> source_line(int64_t line) const {
    int64_t source = 0;
    int64_t stride = 1;
    for (size_t axis = across_; axis-- > 0; line /= padding_.padded[axis], stride *= padding_.input[axis]) {
      const int64_t position = line % padding_.padded[axis] - (axis == 0 ? 0 : padding_.before[axis - 1]);
      if (position < 0 || position >= padding_.input[axis]) return std::nullopt;
      source += position * stride;
    }
    return source;
  }

  Padding padding_;
  size_t across_;
  int64_t pixel_bytes_;
  int64_t line_bytes_;
  int64_t pieces_;
  int64_t lines_;
};

}  // namespace

std::unique_ptr<Routine> make_padding_routine(const Padding& padding, int64_t element_bytes) {
  return std::make_unique<PaddingRoutine>(padding, element_bytes);
}

}  // namespace graphrun::cpu
