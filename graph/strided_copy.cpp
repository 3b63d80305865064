// Whole weights are transposed, broadcast and sliced here while a model is planned.
#include "graph/strided_copy.h"

#include <algorithm>
#include <vector>

namespace graphrun {
namespace {

/// A transposed source is read from the first-level cache.
constexpr int64_t kCopiedTileSide = 32;

/// Narrower tiles are copied column by column, and are as much taller.
constexpr int64_t kFewestCopiedColumns = 8;

struct StridedAxis {
  int64_t extent = 1;
  int64_t stride = 0;
};

/// At least two, with those joined that continue one another.
std::vector<StridedAxis> joined_axes(const Shape& shape, const Integers& strides) {
  std::vector<StridedAxis> axes;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1) continue;
    if (!axes.empty() && axes.back().stride == strides[i] * shape[i]) {
      axes.back() = {axes.back().extent * shape[i], strides[i]};
    } else {
      axes.push_back({shape[i], strides[i]});
    }
  }
  while (axes.size() < 2) axes.emplace(axes.begin());
  return axes;
}

template <class Word>
void copy_line(Word* out, int64_t out_stride, const Word* in, int64_t in_stride, int64_t count) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) out[i * out_stride] = in[i * in_stride];
}

template <class Word>
void copy_plane(Word* out, const Word* in, StridedAxis rows, StridedAxis columns) {
  const int64_t width = columns.extent;
  if (width < kFewestCopiedColumns) {
    constexpr int64_t kHeight = kCopiedTileSide * kCopiedTileSide / kFewestCopiedColumns;
    for (int64_t top = 0; top < rows.extent; top += kHeight) {
      for (int64_t column = 0; column < width; ++column) {
        copy_line(out + top * width + column, width, in + top * rows.stride + column * columns.stride,
                  rows.stride, std::min(kHeight, rows.extent - top));
      }
    }
  } else if (columns.stride == 0) {
    for (int64_t row = 0; row < rows.extent; ++row)
      std::fill_n(out + row * width, width, in[row * rows.stride]);
  } else if (columns.stride == 1) {
    for (int64_t row = 0; row < rows.extent; ++row)
      std::copy_n(in + row * rows.stride, width, out + row * width);
  } else {
    for (int64_t top = 0; top < rows.extent; top += kCopiedTileSide) {
      for (int64_t left = 0; left < width; left += kCopiedTileSide) {
        for (int64_t row = top; row < std::min(rows.extent, top + kCopiedTileSide); ++row) {
          copy_line(out + row * width + left, 1, in + row * rows.stride + left * columns.stride,
                    columns.stride, std::min(kCopiedTileSide, width - left));
        }
      }
    }
  }
}

template <class Word>
void copy_planes(Tensor& to, const std::byte* from, const std::vector<StridedAxis>& axes) {
  const int64_t plane_size = axes.end()[-2].extent * axes.back().extent;
  for (int64_t plane = 0; plane * plane_size < to.size(); ++plane) {
    int64_t offset = 0;
    for (int64_t axis = std::ssize(axes) - 3, rest = plane; axis >= 0; rest /= axes[axis--].extent)
      offset += rest % axes[axis].extent * axes[axis].stride;
    copy_plane(reinterpret_cast<Word*>(to.mutable_data()) + plane * plane_size,
               reinterpret_cast<const Word*>(from) + offset, axes.end()[-2], axes.back());
  }
}

}  // namespace

void copy_strided(Tensor& to, const std::byte* from, const Integers& strides) {
  const std::vector<StridedAxis> axes = joined_axes(to.shape(), strides);
  switch (size_of(to.dtype())) {
    case 1: return copy_planes<uint8_t>(to, from, axes);
    case 2: return copy_planes<uint16_t>(to, from, axes);
    case 4: return copy_planes<uint32_t>(to, from, axes);
    default: return copy_planes<uint64_t>(to, from, axes);
  }
}

}  // namespace graphrun
