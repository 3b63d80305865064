// What the readers of FlatBuffers formats share.
#pragma once

#include <flatbuffers/flatbuffers.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string>
#include <type_traits>
#include <vector>

#include "graph/error.h"
#include "serialization/bytes.h"

namespace graphrun {

/// A table takes at least four bytes, so only a file that reuses its tables can reach the bound on them.
inline flatbuffers::Verifier make_verifier(const SharedBytes& bytes, uint32_t most_depth) {
  const auto size = static_cast<uint32_t>(std::min<uint64_t>(bytes.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1));
  return {bytes.data(), size, most_depth, size / 4};
}

/// Copies fields out of a verified buffer, where an absent one is empty. Many fields can point at the same
/// bytes, so the total is limited to a multiple of the buffer's size.
class FieldCopier {
 public:
  explicit FieldCopier(uint64_t buffer_size) : allowance_(4 * buffer_size) {}

  std::string text(const flatbuffers::String* field) {
    if (field == nullptr) return {};
    charge(field->size());
    return field->str();
  }

  std::vector<std::string> texts(const flatbuffers::Vector<flatbuffers::Offset<flatbuffers::String>>* field) {
    return each(field, [&](const flatbuffers::String* element) { return text(element); });
  }

  /// The verifier does not check the alignment of a vector's elements, hence the memcpy.
  template <class T>
  std::vector<T> numbers(const flatbuffers::Vector<T>* field) {
    if (field == nullptr || field->size() == 0) return {};
    charge(field->size() * sizeof(T));
    std::vector<T> result(field->size());
    std::memcpy(result.data(), field->Data(), result.size() * sizeof(T));
    return result;
  }

  template <class T, class Convert>
  std::vector<std::invoke_result_t<Convert, const T*>> each(
      const flatbuffers::Vector<flatbuffers::Offset<T>>* field, Convert convert) {
    std::vector<std::invoke_result_t<Convert, const T*>> result;
    if (field == nullptr) return result;
    charge(field->size() * sizeof(flatbuffers::uoffset_t));
    result.reserve(field->size());
    for (const T* element : *field) result.push_back(convert(element));
    return result;
  }

  void charge(uint64_t bytes) {
    if (bytes > allowance_) fail_file("its fields overlap, and hold far more than the file does");
    allowance_ -= bytes;
  }

 private:
  uint64_t allowance_;
};

}  // namespace graphrun
