// Scan, sort and scatter, whose results depend on order. None uses atomics, so each gives the same bits every
// time.
#include <algorithm>
#include <bit>

#include "codegen/cuda/families.h"

namespace graphrun::codegen::cuda {
namespace {

constexpr int kOrderedThreads = 256;

/// Below this length, one thread scans a whole line.
constexpr int64_t kShortestSharedScan = 1024;

/// Every scattering thread reads all the indices, so more of them than this only add work.
constexpr int64_t kMostScatterThreads = 16384;

constexpr const char* kScanBody = R"( {
  const i64 thread = (i64)blockIdx.x * $THREADS + threadIdx.x;
  const i64 line = thread / $PARTS, part = thread % $PARTS, share = (length + $PARTS - 1) / $PARTS;
  if (line >= lines) return;
  const i64 start = line / inner * length * inner + line % inner;
  const i64 begin = part * share, end = minimum<i64>(begin + share, length);
  wait_for_previous_kernel();
  $WIDE total = $IDENTITY;
#if $PARTS > 1
  __shared__ $WIDE totals[$PARTS];
  for (i64 i = begin; i < end; ++i) { const $WIDE next = $READ; total = $JOIN; }
  totals[part] = total;
  __syncthreads();
  total = $IDENTITY;
  for (i64 i = 0; i < part; ++i) { const $WIDE next = totals[i]; total = $JOIN; }
#endif
  for (i64 i = begin; i < end; ++i) {
    const $WIDE next = $READ;
    total = i == 0 ? next : $JOIN;
    $RESULT[start + i * inner] = $WRITE;
  }
}
)";

// A bitonic network in which every comparator points the same way, so a length that is no power of two needs
// no padding.
constexpr const char* kSortBody = R"( {
  const auto* keys = b0 + blockIdx.x * length;
  i64* order = $RESULT + blockIdx.x * length;
  wait_for_previous_kernel();
  for (i64 i = threadIdx.x; i < length; i += blockDim.x) order[i] = i;
  for (i64 run = 2; run < 2 * length; run *= 2) {
    for (i64 gap = run / 2; gap > 0; gap /= 2) {
      __syncthreads();
      for (i64 i = threadIdx.x; i < length; i += blockDim.x) {
        const i64 j = i ^ (gap == run / 2 ? run - 1 : gap);
        if (j < i || j >= length) continue;
        const i64 first = order[i], second = order[j];
        const $WIDE a = $FIRST, b = $SECOND;
        const bool tie = a == b || (a != a && b != b);
        if (tie ? second < first : b < a || a != a) { order[i] = second; order[j] = first; }
      }
    }
  }
}
)";

// A thread owns one column of every `parts`-th row, and applies the updates that land there in their order.
constexpr const char* kScatterBody = R"( {
  const i64 thread = (i64)blockIdx.x * $THREADS + threadIdx.x;
  const i64 part = thread / columns, column = thread % columns;
  if (part >= parts) return;
  wait_for_previous_kernel();
  for (i64 row = part; row < rows; row += parts) $RESULT[row * columns + column] = b0[row * columns + column];
  for (i64 update = 0; update < updates; ++update) {
    const i64 row = b1[update];
    if (row < 0 || row >= rows || (row & (parts - 1)) != part) continue;
    const $WIDE total = $OLD, next = $NEW;
    $RESULT[row * columns + column] = $WRITE;
  }
}
)";

}  // namespace

CudaKernel emit_scan(const Kernel& kernel) {
  const ir::Operation& scan = kernel.head->operation;
  const DType dtype = scan.type.dtype;
  const DType wide = compute_dtype(dtype);
  const auto& settings = scan.as<ir::ScanSettings>();
  const int64_t length = kernel.extents[settings.axis];
  const int64_t lines = scan.type.size() / length;
  const int parts = length >= kShortestSharedScan ? kOrderedThreads : 1;
  const std::string body =
      fill_in(kScanBody, {{"$THREADS", std::to_string(kOrderedThreads)},
                          {"$PARTS", std::to_string(parts)},
                          {"$WIDE", to_string(wide)},
                          {"$IDENTITY", literal(wide, identity_of(settings.combiner, wide))},
                          {"$READ", conversion(dtype, wide, "b0[start + i * inner]")},
                          {"$JOIN", combination(settings.combiner, wide, "total", "next")},
                          {"$WRITE", conversion(wide, dtype, "total")},
                          {"$RESULT", output_of(kernel)}});
  return {"scan_kernel",
          signature("scan_kernel", kernel, kOrderedThreads, {"lines", "length", "inner"}) + body,
          ceil_div(lines * parts, kOrderedThreads),
          kOrderedThreads,
          0,
          {lines, length, row_major_strides(kernel.extents)[settings.axis]}};
}

CudaKernel emit_arg_sort(const Kernel& kernel) {
  constexpr int kMostSortThreads = 1024;
  const DType dtype = kernel.buffers[0].dtype;
  const DType wide = compute_dtype(dtype);
  const int64_t length = kernel.extents.back();
  const std::string body = fill_in(kSortBody, {{"$WIDE", to_string(wide)},
                                               {"$FIRST", conversion(dtype, wide, "keys[first]")},
                                               {"$SECOND", conversion(dtype, wide, "keys[second]")},
                                               {"$RESULT", output_of(kernel)}});
  return {"sort_kernel",
          signature("sort_kernel", kernel, kMostSortThreads, {"length"}) + body,
          kernel.rows() / length,
          static_cast<int>(std::min<int64_t>(round_up(length, 32), kMostSortThreads)),
          0,
          {length}};
}

CudaKernel emit_scatter(const Kernel& kernel) {
  const ir::Operation& scatter = kernel.head->operation;
  const DType dtype = scatter.type.dtype;
  const DType wide = compute_dtype(dtype);
  const int64_t rows = kernel.extents[0];
  const int64_t columns = kernel.rows() / rows;
  const auto parts = static_cast<int64_t>(
      std::bit_floor(static_cast<uint64_t>(std::clamp<int64_t>(kMostScatterThreads / columns, 1, rows))));
  const ir::Combiner combiner = scatter.as<ir::ScatterSettings>().combiner;
  const std::string joined =
      combiner == ir::Combiner::Replace ? "next" : combination(combiner, wide, "total", "next");
  const std::string body =
      fill_in(kScatterBody, {{"$THREADS", std::to_string(kOrderedThreads)},
                             {"$WIDE", to_string(wide)},
                             {"$OLD", conversion(dtype, wide, "$RESULT[row * columns + column]")},
                             {"$NEW", conversion(dtype, wide, "b2[update * columns + column]")},
                             {"$WRITE", conversion(wide, dtype, joined)},
                             {"$RESULT", output_of(kernel)}});
  return {
      "scatter_kernel",
      signature("scatter_kernel", kernel, kOrderedThreads, {"rows", "columns", "updates", "parts"}) + body,
      ceil_div(parts * columns, kOrderedThreads),
      kOrderedThreads,
      0,
      {rows, columns, kernel.head->operands[1].shape[0], parts}};
}

}  // namespace graphrun::codegen::cuda
