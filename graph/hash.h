// 128-bit content hashes, wide enough to stand in for the content as a cache key.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace graphrun {

struct Hash {
  uint64_t high = 0;
  uint64_t low = 0;

  auto operator<=>(const Hash&) const = default;
};

Hash hash_bytes(const void* data, size_t size);
inline Hash hash_text(std::string_view text) { return hash_bytes(text.data(), text.size()); }
inline Hash hash_of(const std::vector<int64_t>& numbers) {
  return hash_bytes(numbers.data(), numbers.size() * sizeof(int64_t));
}

/// Depends on the order of its arguments.
Hash combine(Hash first, Hash second);

/// 32 hexadecimal digits.
std::string to_string(Hash hash);

}  // namespace graphrun

template <>
struct std::hash<graphrun::Hash> {
  size_t operator()(const graphrun::Hash& hash) const noexcept { return hash.low; }
};
