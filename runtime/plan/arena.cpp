#include "runtime/plan/arena.h"

#include "graph/shape.h"

namespace graphrun {

int64_t ArenaLayout::place(int64_t bytes) {
  bytes = round_up(bytes, kAlignment);
  auto best = gaps_.end();
  for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap) {
    if (gap->second >= bytes && (best == gaps_.end() || gap->second < best->second)) best = gap;
  }
  if (best == gaps_.end()) {
    release(size_, bytes);  // joins a gap at the very end, if there is one
    best = std::prev(gaps_.end());
    best->second = bytes;
    size_ = best->first + bytes;
  }
  const auto [offset, length] = *best;
  gaps_.erase(best);
  if (length > bytes) gaps_[offset + bytes] = length - bytes;
  return offset;
}

void ArenaLayout::release(int64_t offset, int64_t bytes) {
  auto gap = gaps_.emplace(offset, round_up(bytes, kAlignment)).first;
  if (gap != gaps_.begin() && std::prev(gap)->first + std::prev(gap)->second == offset) {
    std::prev(gap)->second += gap->second;
    gap = std::prev(gaps_.erase(gap));
  }
  if (const auto next = std::next(gap); next != gaps_.end() && gap->first + gap->second == next->first) {
    gap->second += next->second;
    gaps_.erase(next);
  }
}

}  // namespace graphrun
