#pragma once

#include <cstdint>
#include <map>

namespace graphrun {

/// Hands out offsets in one block of memory as values are born and die, by best fit.
class ArenaLayout {
 public:
  static constexpr int64_t kAlignment = 256;

  int64_t place(int64_t bytes);
  void release(int64_t offset, int64_t bytes);
  int64_t size() const { return size_; }

 private:
  std::map<int64_t, int64_t> gaps_;  // offset to length; no two touch
  int64_t size_ = 0;
};

}  // namespace graphrun
