// See device/scan.cuh.
#include "codegen/cuda/scan.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "codegen/cuda/device_code.h"
#include "codegen/cuda/families.h"

namespace graphrun::codegen::cuda {
namespace {

constexpr int kScanThreads = 128;

/// From this many neighbouring lines on, threads that take a line each read whole sectors together.
constexpr int64_t kFewestNeighbouringLines = 8;

/// Otherwise, a line of this length or more is shared by threads that have up to this many elements each.
constexpr int64_t kShortestSharedLine = 8;
constexpr int64_t kMostElementsOfScanner = 8;
constexpr int64_t kFewestSharingScanners = 4;

/// Lines are cut until each multiprocessor has this many threads. Each part joins the totals of all those
/// before it, which bounds their number.
constexpr int64_t kScanThreadsPerMultiprocessor = 1024;
constexpr int64_t kMostPartsPerLane = 96;
constexpr int64_t kShortestPartPerLane = 32;

/// Fewer do not repay reading the values twice.
constexpr int64_t kFewestScanParts = 4;

/// Shorter lines gain too little for a second kernel to be compiled when their length changes.
constexpr int64_t kShortestLineOfRuns = 1024;
constexpr int64_t kLongestScanRun = 8;

/// With fewer, a kernel for each length would not repay its compilation.
constexpr int64_t kFewestShortLines = 16384;
constexpr int64_t kMostShortLinesOfThread = 4;
constexpr int kShortScanThreads = 256;

int threads_for_line(const ScanProblem& scan) {
  if (scan.inner >= kFewestNeighbouringLines || scan.length < kShortestSharedLine) return 1;
  const int64_t wanted = std::clamp<int64_t>(ceil_div(scan.length, kMostElementsOfScanner),
                                             kFewestSharingScanners, kWarpThreads);
  return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(wanted)));
}

/// A thread that takes neighbouring elements shuffles once for them all.
int64_t run_length(const ScanProblem& scan) {
  const int64_t run = std::min(kVectorBytes / size_of(scan.dtype), kLongestScanRun);
  const bool is_aligned = scan.inner == 1 && scan.alignment == kVectorBytes && scan.length % run == 0;
  return is_aligned && scan.length >= kShortestLineOfRuns ? run : 1;
}

KernelWriter begin_scan(const char* name, const ScanProblem& scan, int threads, int lanes, int64_t run) {
  const DType wide = compute_dtype(scan.dtype);
  // Adding 0 would turn a leading -0 into 0.
  const bool adds_floats = is_float(wide) && scan.combiner == ir::Combiner::Sum;
  const Scalar identity = adds_floats ? Scalar(-0.0) : identity_of(scan.combiner, wide);
  // A thread with a long line of its own needs registers for many loads more than it needs neighbours.
  const bool has_own_long_line = lanes == 1 && scan.length >= kShortestPartPerLane;
  KernelWriter writer(name, {"scan.cuh"}, {threads, has_own_long_line ? 1 : 0});
  writer.declarations.structure("Scan", [&] {
    writer.declarations.line("typedef {} Format;", format_of(scan.dtype));
    writer.declarations.line("static constexpr int kLanes = {}, kRun = {};", lanes, run);
    writer.declarations.line("static INLINE {} identity() {{ return {}; }}", wide, literal(wide, identity));
    writer.declarations.line("static INLINE {0} join({0} a, {0} b) {{ return {1}; }}", wide,
                             combination(scan.combiner, wide, "a", "b"));
  });
  writer.reads("values", to_string(scan.dtype), scan.values);
  writer.scalar("lines", scan.outer * scan.inner);
  writer.scalar("inner", scan.inner);
  return writer;
}

bool has_many_short_lines(const ScanProblem& scan) {
  const int64_t lines = scan.outer * scan.inner;
  return scan.length < kShortestSharedLine && lines >= kFewestShortLines && lines * scan.length <= INT32_MAX;
}

CudaKernel emit_short_scan(const ScanProblem& scan) {
  const int64_t run =
      std::gcd(scan.inner, std::min(scan.alignment / size_of(scan.dtype), kMostShortLinesOfThread));
  KernelWriter writer = begin_scan("short_scan_kernel", scan, kShortScanThreads, 1, run);
  writer.writes("results", to_string(scan.dtype), scan.results);
  writer.body.line("wait_for_previous_kernel();");
  writer.body.line("scan_short_lines<Scan, {}>(values, lines, inner, results);", scan.length);
  return writer.finish_for_threads(scan.outer * scan.inner / run);
}

}  // namespace

void add_scan(CudaProgram& program, const ScanProblem& scan, const Hardware& hardware) {
  if (has_many_short_lines(scan)) return program.kernels.push_back(emit_short_scan(scan));
  const DType wide = compute_dtype(scan.dtype);
  const int64_t lines = scan.outer * scan.inner;
  const int lanes = threads_for_line(scan);
  const int64_t wanted = std::min({hardware.multiprocessors * kScanThreadsPerMultiprocessor / lanes / lines,
                                   scan.length / (kShortestPartPerLane * lanes), kMostPartsPerLane * lanes});
  const int64_t run = run_length(scan);
  const int64_t part_length =
      round_up(ceil_div(scan.length, wanted >= kFewestScanParts ? wanted : 1), lanes * run);
  const int64_t parts = ceil_div(scan.length, part_length);
  const int totals = program.add_temporary(lines * parts * size_of(wide));

  const auto begin = [&](const char* name) {
    KernelWriter writer = begin_scan(name, scan, kScanThreads, lanes, run);
    writer.scalar("length", scan.length);
    writer.scalar("part_length", part_length);
    writer.body.line("const ScanPart<Scan> part(lines, length, inner, part_length);");
    writer.body.line("wait_for_previous_kernel();");
    return writer;
  };

  if (parts > 1) {
    KernelWriter writer = begin("scan_totals_kernel");
    writer.writes("totals", to_string(wide), totals);
    writer.body.line("part.save_total(values, totals);");
    program.kernels.push_back(writer.finish_for_threads(lines * parts * lanes));
  }
  KernelWriter writer = begin("scan_kernel");
  writer.reads("totals", to_string(wide), totals);
  writer.writes("results", to_string(scan.dtype), scan.results);
  writer.body.line("part.scan(values, totals, results);");
  program.kernels.push_back(writer.finish_for_threads(lines * parts * lanes));
}

CudaProgram emit_scan(const Kernel& kernel, const Hardware& hardware) {
  const auto& settings = kernel.head->operation.as<ir::ScanSettings>();
  const auto axis = kernel.extents.begin() + settings.axis;
  const int values = kernel.head->operands[0].buffer;
  const int results = kernel.stores[0].buffer;
  CudaProgram program(kernel);
  add_scan(program,
           {.dtype = kernel.head->operation.type.dtype,
            .combiner = settings.combiner,
            .outer = element_count({kernel.extents.begin(), axis}),
            .length = *axis,
            .inner = element_count({axis + 1, kernel.extents.end()}),
            .values = values,
            .results = results,
            .alignment = std::min(kernel.buffers[values].alignment, kernel.buffers[results].alignment)},
           hardware);
  return program;
}

}  // namespace graphrun::codegen::cuda
