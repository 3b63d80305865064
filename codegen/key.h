// Cache keys, made of values field by field.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "codegen/kernel.h"
#include "graph/hash.h"

namespace graphrun::codegen {

/// A struct takes part through an overload add_fields(Key&, const T&) in its own namespace. That names all
/// its fields in a structured binding, so that a new field does not compile until it is added or left out.
class Key {
 public:
  template <class... Values>
  Key& add(const Values&... values) {
    (append(values), ...);
    return *this;
  }

  Hash hash() const { return hash_text(bytes_); }

 private:
  template <class T>
  void append(const T& value) {
    if constexpr (std::is_convertible_v<T, std::string_view>) {
      const std::string_view text = value;
      append(text.size());
      bytes_.append(text);
    } else if constexpr (std::is_scalar_v<T>) {
      bytes_.append(reinterpret_cast<const char*>(&value), sizeof(T));
    } else {
      add_fields(*this, value);
    }
  }

  template <class T>
  void append(const std::vector<T>& values) {
    append(values.size());
    for (const T& value : values) append(value);
  }

  template <class T>
  void append(const std::optional<T>& value) {
    append(value.has_value());
    if (value) append(*value);
  }

  std::string bytes_;
};

template <class... Values>
Hash key_of(const Values&... values) {
  return Key().add(values...).hash();
}

/// All that generated code may depend on, and so not the outermost extent. The kernel has no head.
void add_fields(Key& key, const Kernel& kernel);

}  // namespace graphrun::codegen
