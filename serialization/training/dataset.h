// Training data in files. They are mapped, and read a batch of rows at a time, so they may be larger than
// memory.
#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <vector>

#include "serialization/bytes.h"
#include "serialization/training/trainable.h"

namespace graphrun::training {

/// An array as a file stores it, with any strides and byte order.
class StoredArray {
 public:
  explicit StoredArray(const Tensor& tensor);

  /// Fails unless the strides, in elements, stay within `bytes`.
  StoredArray(SharedBytes bytes, TensorType type, Integers strides, std::endian order);

  const TensorType& type() const { return type_; }

  /// These positions of axis 0, which must exist. A scalar is given as it is.
  Tensor rows(std::span<const int64_t> positions) const;

 private:
  SharedBytes bytes_;
  TensorType type_;
  Integers strides_;
  std::endian order_ = std::endian::little;
};

struct DatasetArray {
  Role role;
  size_t position;  // among those of its role
  StoredArray array;
};

/// What DataSet.save or MultiDataSet.save wrote. Masks that are absent are left out.
std::vector<DatasetArray> parse_dataset(const SharedBytes& bytes);

}  // namespace graphrun::training
