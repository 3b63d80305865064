#include "serialization/training/dataset.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "graph/limits.h"
#include "serialization/dl4j/arrays.h"

namespace graphrun::training {
namespace {

constexpr int32_t kMostArraysOfARole = 1024;

/// From the first element to the last, both counted.
int64_t elements_spanned(const Shape& shape, const Integers& strides) {
  if (element_count(shape) == 0) return 0;
  double span = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (strides[axis] < 0) fail_file("an array has the negative strides {}", strides);
    span += static_cast<double>(shape[axis] - 1) * static_cast<double>(strides[axis]);
  }
  return static_cast<int64_t>(std::min(span, static_cast<double>(limits::kElements)));
}

StoredArray read_stored_array(ByteReader& reader) {
  dl4j::ArrayBytes array = dl4j::read_array_bytes(reader);
  if (array.type.rank() == 0) fail_file("an array of a data set is a scalar");
  return {std::move(array.elements), std::move(array.type), std::move(array.strides), std::endian::big};
}

std::vector<DatasetArray> read_single_dataset(ByteReader& reader) {
  enum : uint8_t { kFeatures = 1, kLabels = 2, kLabelsAreFeatures = 4, kFeaturesMask = 8, kLabelsMask = 16 };
  const auto flags = reader.read<uint8_t>();
  if ((flags & kFeatures) == 0) fail_file("it has no features");
  std::vector<DatasetArray> arrays{{Role::Features, 0, read_stored_array(reader)}};
  if ((flags & kLabelsAreFeatures) != 0) {
    arrays.push_back({Role::Labels, 0, arrays[0].array});
  } else if ((flags & kLabels) != 0) {
    arrays.push_back({Role::Labels, 0, read_stored_array(reader)});
  }
  if ((flags & kFeaturesMask) != 0) arrays.push_back({Role::FeaturesMask, 0, read_stored_array(reader)});
  if ((flags & kLabelsMask) != 0) arrays.push_back({Role::LabelsMask, 0, read_stored_array(reader)});
  return arrays;
}

/// A mask that is missing among others is stored as [-1].
bool stands_for_no_mask(const StoredArray& array) {
  return array.type().size() == 1 && array.rows(Integers{0}).at(0).as<double>() == -1;
}

std::vector<DatasetArray> read_multi_dataset(ByteReader& reader) {
  std::vector<std::pair<Role, int32_t>> counts;
  for (const Role role : {Role::Features, Role::Labels, Role::FeaturesMask, Role::LabelsMask})
    counts.emplace_back(role, reader.read<int32_t>());
  std::vector<DatasetArray> arrays;
  for (const auto& [role, count] : counts) {
    if (count < 0 || count > kMostArraysOfARole) fail_file("it claims {} arrays of one kind", count);
    const bool is_mask = role == Role::FeaturesMask || role == Role::LabelsMask;
    for (int32_t position = 0; position < count; ++position) {
      StoredArray array = read_stored_array(reader);
      if (!is_mask || !stands_for_no_mask(array))
        arrays.push_back({role, static_cast<size_t>(position), std::move(array)});
    }
  }
  if (arrays.empty()) fail_file("it has no features");
  return arrays;
}

}  // namespace

StoredArray::StoredArray(const Tensor& tensor)
    : bytes_(bytes_of(tensor), std::make_shared<Tensor>(tensor)),
      type_(tensor.type()),
      strides_(row_major_strides(tensor.shape())) {}

StoredArray::StoredArray(SharedBytes bytes, TensorType type, Integers strides, std::endian order)
    : bytes_(std::move(bytes)), type_(std::move(type)), strides_(std::move(strides)), order_(order) {
  const int64_t stored = static_cast<int64_t>(bytes_.size()) / size_of(type_.dtype);
  if (type_.size() > stored || elements_spanned(type_.shape, strides_) > stored)
    fail_file("{} with the strides {} does not fit its {} elements", type_, strides_, stored);
}

Tensor StoredArray::rows(std::span<const int64_t> positions) const {
  if (type_.rank() == 0) return bytes_.tensor(type_, order_);
  const Shape row_shape(type_.shape.begin() + 1, type_.shape.end());
  TensorType type = type_;
  type.shape[0] = std::ssize(positions);
  Tensor result = Tensor::uninitialized(type);
  if (result.size() == 0) return result;

  // A row is runs of neighbouring elements: one run if the array is row-major.
  int64_t run = 1;
  int64_t outer_axes = std::ssize(row_shape);
  for (; outer_axes > 0 && (strides_[outer_axes] == run || row_shape[outer_axes - 1] == 1); --outer_axes)
    run *= row_shape[outer_axes - 1];
  Integers run_offsets{0};
  for (int64_t axis = 0; axis < outer_axes; ++axis) {
    for (const int64_t offset : std::exchange(run_offsets, {})) {
      for (int64_t i = 0; i < row_shape[axis]; ++i) run_offsets.push_back(offset + i * strides_[axis + 1]);
    }
  }
  const int64_t width = size_of(type_.dtype);
  const auto* elements = reinterpret_cast<const std::byte*>(bytes_.data());
  std::byte* out = result.mutable_data();
  for (const int64_t position : positions) {
    for (const int64_t offset : run_offsets)
      out = std::copy_n(elements + (position * strides_[0] + offset) * width, run * width, out);
  }
  return order_ == std::endian::little
             ? result
             : SharedBytes(bytes_of(result), std::make_shared<Tensor>(result)).tensor(type, order_);
}

// Neither format has a signature. One starts with flags that are never 0, and the other with a small i32.
std::vector<DatasetArray> parse_dataset(const SharedBytes& bytes) {
  return with_context("as a saved DataSet or MultiDataSet", [&] {
    ByteReader reader(bytes, std::endian::big);
    return bytes.view().starts_with('\0') ? read_multi_dataset(reader) : read_single_dataset(reader);
  });
}

}  // namespace graphrun::training
