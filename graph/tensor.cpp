#include "graph/tensor.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "graph/error.h"
#include "graph/file_mapping.h"
#include "graph/run_control.h"
#include "graph/strided_copy.h"

namespace graphrun {
namespace {

constexpr int64_t kHostAlignment = 64;

bool holds_only_bools(const void* data, int64_t count) {
  const auto* bytes = static_cast<const uint8_t*>(data);
  return std::all_of(bytes, bytes + count, [](uint8_t byte) { return byte <= 1; });
}

}  // namespace

std::shared_ptr<std::byte> allocate_host(int64_t bytes) {
  // glibc's aligned_alloc cannot reuse a freed block of the same size, so results would pile up.
  void* memory = std::malloc(static_cast<size_t>(bytes) + kHostAlignment);
  if (memory == nullptr) fail(ErrorKind::OutOfMemory, "out of host memory: {} bytes were asked for", bytes);
  std::byte* start = static_cast<std::byte*>(memory) + -reinterpret_cast<uintptr_t>(memory) % kHostAlignment;
  return {start, [memory](std::byte* /*start*/) { std::free(memory); }};
}

Tensor::Tensor(TensorType type, std::shared_ptr<std::byte> data)
    : type_(std::move(type)), size_(type_.size()), data_(std::move(data)) {}

Tensor Tensor::uninitialized(TensorType type) {
  auto data = allocate_for_run(type.byte_size());
  return {std::move(type), std::move(data)};
}

Tensor Tensor::full(TensorType type, Scalar value) {
  Tensor tensor = uninitialized(std::move(type));
  visit_dtype(tensor.dtype(),
              [&]<class T>() { std::ranges::fill(tensor.mutable_values<T>(), value.as<T>()); });
  return tensor;
}

Tensor Tensor::copy_of(TensorType type, const void* data) {
  Tensor tensor = uninitialized(std::move(type));
  const auto* bytes = static_cast<const uint8_t*>(data);
  if (tensor.dtype() == DType::Bool) {
    std::copy_n(bytes, tensor.size(), tensor.mutable_values<bool>().data());
  } else if (tensor.size() > 0) {
    std::memcpy(tensor.mutable_data(), bytes, tensor.byte_size());
  }
  return tensor;
}

Tensor Tensor::unaligned_view_of(TensorType type, const void* data,
                                 const std::shared_ptr<const void>& owner) {
  if (type.dtype == DType::Bool && !holds_only_bools(data, type.size()))
    return copy_of(std::move(type), data);
  return {std::move(type), {owner, static_cast<std::byte*>(const_cast<void*>(data))}};
}

Tensor Tensor::view_of(TensorType type, const void* data, const std::shared_ptr<const void>& owner) {
  Tensor view = unaligned_view_of(std::move(type), data, owner);
  return view.is_aligned() ? view : view.copy();
}

bool Tensor::is_aligned() const { return reinterpret_cast<uintptr_t>(data()) % size_of(dtype()) == 0; }

Tensor Tensor::copy() const {
  constexpr int64_t kPiece = 4 << 20;
  constexpr int64_t kLeastReleased = 16 << 10;  // for less, the system call and the next fault cost too much
  const FileMapping* mapping = std::get_deleter<FileMapping>(data_);
  if (mapping == nullptr || byte_size() < kLeastReleased) return copy_of(type_, data());
  Tensor result = uninitialized(type_);
  for (int64_t offset = 0; offset < byte_size(); offset += kPiece) {
    const int64_t count = std::min(kPiece, byte_size() - offset);
    std::memcpy(result.mutable_data() + offset, data() + offset, count);
    mapping->release_pages(data() + offset, count);
  }
  return result;
}

Tensor Tensor::borrowed() const {
  if (!is_aligned()) return copy();
  const FileMapping* mapping = std::get_deleter<FileMapping>(data_);
  if (mapping == nullptr) return *this;
  const auto release = [mapping, owner = data_, count = byte_size()](std::byte* first) {
    mapping->release_pages(first, count);
  };
  return {type_, {data_.get(), release}};
}

Scalar Tensor::at(int64_t index) const {
  if (index < 0 || index >= size_) fail_argument("{} has no element {}", type_, index);
  return visit_dtype(dtype(), [&]<class T>() {
    T element;
    std::memcpy(&element, data() + index * sizeof(T), sizeof(T));
    return Scalar(element);
  });
}

void Tensor::set(int64_t index, Scalar value) {
  if (index < 0 || index >= size_) fail_argument("{} has no element {}", type_, index);
  visit_dtype(dtype(), [&]<class T>() { mutable_values<T>()[index] = value.as<T>(); });
}

Integers Tensor::to_integers() const {
  const Tensor converted = cast(DType::I64);
  const auto span = converted.values<int64_t>();
  return {span.begin(), span.end()};
}

std::vector<double> Tensor::to_reals() const {
  const Tensor converted = cast(DType::F64);
  const auto span = converted.values<double>();
  return {span.begin(), span.end()};
}

Tensor Tensor::cast(DType target) const {
  if (target == dtype()) return *this;
  Tensor result = uninitialized({target, shape()});
  visit_dtype(dtype(), [&]<class From>() {
    visit_dtype(target, [&]<class To>() {
      const auto* in = reinterpret_cast<const From*>(data());
      auto* out = reinterpret_cast<To*>(result.mutable_data());
      for (int64_t i = 0; i < size_; ++i) out[i] = convert_element<To>(in[i]);
    });
  });
  return result;
}

Tensor Tensor::reinterpreted(TensorType type) const {
  if (type.byte_size() != byte_size()) fail_argument("cannot view {} as {}", type_, type);
  if (type.dtype == dtype()) return {std::move(type), data_};
  return view_of(std::move(type), data(), data_);
}

Tensor Tensor::strided(Shape shape, const Integers& strides, int64_t offset) const {
  if (strides.size() != shape.size()) fail_argument("shape {} does not go with strides {}", shape, strides);
  if (element_count(shape) == 0) return uninitialized({dtype(), std::move(shape)});
  int64_t first = offset;
  int64_t last = offset;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    int64_t& end = strides[axis] < 0 ? first : last;
    int64_t reach = 0;
    if (__builtin_mul_overflow(strides[axis], shape[axis] - 1, &reach) ||
        __builtin_add_overflow(end, reach, &end)) {
      fail_argument("strides {} overflow", strides);
    }
  }
  if (first < 0 || last >= size_)
    fail_argument("shape {} with strides {} reaches outside {}", shape, strides, type_);

  Tensor result = uninitialized({dtype(), std::move(shape)});
  copy_strided(result, data() + offset * size_of(dtype()), strides);
  return result;
}

Tensor Tensor::transposed(const Integers& order) const {
  return strided(permuted(shape(), order), permuted(row_major_strides(shape()), order));
}

bool Tensor::operator==(const Tensor& other) const {
  return type_ == other.type_ && (size_ == 0 || std::memcmp(data(), other.data(), byte_size()) == 0);
}

void Tensor::expect_dtype(DType expected) const {
  if (expected != dtype()) fail_internal("{} was read as {}", type_, expected);
}

void Tensor::expect_size(size_t count) const {
  if (static_cast<int64_t>(count) != size_) fail_argument("{} needs {} values, not {}", type_, size_, count);
}

std::string preview(const Tensor& tensor, int64_t most) {
  std::vector<std::string> parts;
  for (int64_t i = 0; i < std::min(tensor.size(), most); ++i) {
    const Scalar value = tensor.at(i);
    if (tensor.dtype() == DType::Bool) {
      parts.emplace_back(value.as<bool>() ? "true" : "false");
    } else {
      parts.push_back(is_float(tensor.dtype()) ? format("{:.6g}", value.as<double>()) : to_string(value));
    }
  }
  if (tensor.size() > most) parts.emplace_back("...");
  return "[" + join(parts, ", ") + "]";
}

}  // namespace graphrun
