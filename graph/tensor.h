#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "graph/element.h"
#include "graph/shape.h"

namespace graphrun {

/// Host memory aligned for any vector access. Fails with OutOfMemory.
std::shared_ptr<std::byte> allocate_host(int64_t bytes);

/// A dense row-major array in host memory. Copies share their elements, so only the code that created a
/// tensor may write to it.
class Tensor {
 public:
  /// An empty f32 vector.
  Tensor() = default;

  static Tensor uninitialized(TensorType type);
  static Tensor full(TensorType type, Scalar value);
  static Tensor scalar(DType dtype, Scalar value) { return full({dtype, {}}, value); }

  /// Copies type.byte_size() bytes, which need no alignment.
  static Tensor copy_of(TensorType type, const void* data);

  /// Shares memory that `owner` keeps alive, such as a mapped file. Copies only if `data` is not aligned
  /// for its dtype, or if bools hold something other than 0 and 1.
  static Tensor view_of(TensorType type, const void* data, const std::shared_ptr<const void>& owner);

  /// Like view_of, but shares unaligned memory too. That suits weights, which most devices only copy. Until
  /// borrowed() or copy() has aligned it, such a tensor serves only for data(), at() and ==.
  static Tensor unaligned_view_of(TensorType type, const void* data,
                                  const std::shared_ptr<const void>& owner);

  template <class T>
  static Tensor of(Shape shape, const std::vector<T>& values) {
    Tensor tensor = uninitialized({dtype_of<T>(), std::move(shape)});
    tensor.expect_size(values.size());
    T* out = tensor.mutable_values<T>().data();
    for (const T value : values) *out++ = value;
    return tensor;
  }

  /// An i64 vector.
  static Tensor integers(const Integers& values) { return of({std::ssize(values)}, values); }

  const TensorType& type() const { return type_; }
  DType dtype() const { return type_.dtype; }
  const Shape& shape() const { return type_.shape; }
  int64_t rank() const { return type_.rank(); }
  int64_t size() const { return size_; }
  int64_t byte_size() const { return size_ * size_of(dtype()); }

  const std::byte* data() const { return data_.get(); }
  std::byte* mutable_data() { return data_.get(); }

  /// T must be the element type.
  template <class T>
  std::span<const T> values() const {
    expect_dtype(dtype_of<T>());
    return {reinterpret_cast<const T*>(data()), static_cast<size_t>(size_)};
  }
  template <class T>
  std::span<T> mutable_values() {
    expect_dtype(dtype_of<T>());
    return {reinterpret_cast<T*>(mutable_data()), static_cast<size_t>(size_)};
  }

  /// By row-major position.
  Scalar at(int64_t index) const;
  void set(int64_t index, Scalar value);

  Integers to_integers() const;
  std::vector<double> to_reals() const;

  bool is_aligned() const;

  /// If the elements lie in a FileMapping, these two keep them from being in memory twice. A copy releases
  /// their pages as it goes. A borrowed tensor releases them when it is gone, and is a copy only if this one
  /// is unaligned.
  Tensor copy() const;
  Tensor borrowed() const;

  /// Converts as convert_element does.
  Tensor cast(DType dtype) const;

  /// The same bytes as another type of the same byte size.
  Tensor reinterpreted(TensorType type) const;
  Tensor reshaped(Shape shape) const { return reinterpreted({dtype(), std::move(shape)}); }

  /// A copy whose element (i, j, ...) is this tensor's at offset + i * strides[0] + j * strides[1] + ...
  /// Fails if any of those is out of bounds.
  Tensor strided(Shape shape, const Integers& strides, int64_t offset = 0) const;

  /// Axis k of the copy is axis order[k] of this tensor.
  Tensor transposed(const Integers& order) const;

  /// The same type and the same bytes.
  bool operator==(const Tensor& other) const;

 private:
  Tensor(TensorType type, std::shared_ptr<std::byte> data);
  void expect_dtype(DType dtype) const;
  void expect_size(size_t count) const;

  TensorType type_{DType::F32, {0}};
  int64_t size_ = 0;
  std::shared_ptr<std::byte> data_;
};

/// The first elements in row-major order: "[1, 2.5, 3, ...]".
std::string preview(const Tensor& tensor, int64_t most = 8);

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

}  // namespace graphrun
