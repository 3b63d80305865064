#include "serialization/dl4j/input_shape.h"

#include <algorithm>
#include <cmath>

namespace graphrun::dl4j {

std::optional<Shape> InputShape::shape() const {
  if (!layout) return std::nullopt;
  Shape shape{kUnknownDim};
  for (int64_t axis = 0; axis < layout->space; ++axis)
    shape.push_back(wanted[axis] > 0 ? wanted[axis] : least[axis] > 1 ? least[axis] : kUnknownDim);
  if (!holds_tokens) shape.insert(shape.begin() + layout->channel_axis(), channels);
  return shape;
}

bool InputShape::is_hint() const {
  return is_flexible || std::ranges::max(wanted) > 0 || std::ranges::max(least) > 1;
}

int64_t ShapeTrace::Extent::input_size(int64_t size) const {
  constexpr double kLargestExample = 1 << 20;
  const double result = std::ceil(scale * static_cast<double>(size) + offset - 1e-6);
  return result >= 1 && result <= kLargestExample ? static_cast<int64_t>(result) : 0;
}

void ShapeTrace::join(const ShapeTrace& other) {
  if (inputs_.empty()) {
    *this = other;
  } else if (extents_ == other.extents_ && keeps_channels_ == other.keeps_channels_ &&
             added_channels_ == other.added_channels_) {
    inputs_.insert(other.inputs_.begin(), other.inputs_.end());
  }
}

void ShapeTrace::expect(Layout layout, int64_t channels) const {
  for (InputShape* input : inputs_) {
    if (!input->layout) input->layout = layout;
    if (!keeps_channels_ || channels <= added_channels_ || input->channels != kUnknownDim) continue;
    input->channels = channels - added_channels_;
    input->is_flexible |= added_channels_ > 0;  // a merge may have been along another axis
  }
}

void ShapeTrace::expect_tokens() const {
  for (InputShape* input : inputs_) input->holds_tokens |= !input->layout;
  expect({.space = 1});
  allow_other_ranks();
}

void ShapeTrace::expect_extent(int64_t spatial_axis, int64_t size) const {
  for (InputShape* input : inputs_)
    input->wanted[spatial_axis] =
        std::max(input->wanted[spatial_axis], extents_[spatial_axis].input_size(size));
}

void ShapeTrace::allow_other_ranks() const {
  for (InputShape* input : inputs_) input->is_flexible |= keeps_channels_;
}

void ShapeTrace::change_extent(int64_t spatial_axis, double scale, double offset) {
  Extent& extent = extents_[spatial_axis];
  extent = {extent.scale * scale, extent.scale * offset + extent.offset};
  for (InputShape* input : inputs_)
    input->least[spatial_axis] = std::max(input->least[spatial_axis], extent.input_size(1));
}

}  // namespace graphrun::dl4j
