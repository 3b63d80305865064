#include "codegen/cuda/jammed_rows.h"

#include <algorithm>

namespace graphrun::codegen::cuda {
namespace {

constexpr int64_t kUsualMostRows = 8;

/// Up to this many are taken together if they have no divisor.
constexpr int64_t kMostRowsTakenWhole = 13;

/// Fewer would leave a warp's stores scattered.
constexpr int64_t kFewestJammedColumns = 16;

constexpr int64_t kJammedThreadsPerMultiprocessor = 512;

/// Threads share a long depth, at about so many terms for each.
constexpr int64_t kTermsOfSharer = 16;

}  // namespace

int rows_of_thread(const JammedProduct& product, const Hardware& hardware) {
  if (product.columns < kFewestJammedColumns || product.lanes > (product.depth > 1 ? 2 : 1)) return 1;
  const int64_t threads = product.results * std::max<int64_t>(product.depth / kTermsOfSharer, 1);
  const int64_t most = threads / (hardware.multiprocessors * kJammedThreadsPerMultiprocessor);
  int64_t count = std::clamp<int64_t>(most, 1, kUsualMostRows);
  while (product.rows % count != 0) --count;
  if (count == 1 && product.rows <= std::min(most, kMostRowsTakenWhole)) count = product.rows;
  return count >= 2 * product.lanes ? static_cast<int>(count) : 1;
}

}  // namespace graphrun::codegen::cuda
