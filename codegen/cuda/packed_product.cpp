// See device/packed_product.cuh.
#include <algorithm>
#include <numeric>

#include "codegen/cuda/device_code.h"
#include "codegen/cuda/families.h"
#include "codegen/cuda/vector_product.h"

namespace graphrun::codegen::cuda {
namespace {

/// The sides of mma's result.
constexpr int64_t kPackedTileColumns = 16;
constexpr int64_t kPackedTileRows = 8;

/// A thread has 128 bytes in flight: four runs of each of its two columns.
constexpr int64_t kMostPackedLoads = 4;
constexpr int64_t kMostPackedWarps = 16;

/// With fewer on each multiprocessor, one warp's decoding does not overlap another's.
constexpr int64_t kFewestResidentWarps = 8;

/// The first with tensor cores for bf16.
constexpr int kFirstPackedMmaCapability = 80;

struct PackedSchedule {
  bool uses_tensor_cores = false;
  int64_t rows = 0;       // of a block
  int64_t run_codes = 0;  // that a lane loads at once
  int64_t warps = 0;
  int64_t loads = 0;
};

PackedSchedule schedule_packed(const Kernel& product, const Hardware& hardware) {
  const auto& settings = product.head->operation.as<ir::PackedSettings>();
  PackedSchedule schedule{.uses_tensor_cores = is_half(product.head->operation.type.dtype) &&
                                               hardware.capability >= kFirstPackedMmaCapability,
                          .run_codes = std::gcd(settings.block, int64_t{kVectorBytes} * 8 / settings.bits)};
  schedule.rows = schedule.uses_tensor_cores || product.extents[0] > 1 ? kPackedTileRows : 1;

  const int64_t steps = ceil_div(product.head->operands[0].shape[1], 4 * schedule.run_codes);
  const int64_t for_the_card = ceil_div(kFewestResidentWarps * hardware.multiprocessors,
                                        ceil_div(product.extents[1], kPackedTileColumns));
  const int64_t steps_of_warp = std::clamp<int64_t>(ceil_div(steps, for_the_card), 1, kMostPackedLoads);
  const int64_t for_the_epilogue = ceil_div(schedule.rows * kPackedTileColumns, kWarpThreads);
  schedule.warps = std::clamp(ceil_div(steps, steps_of_warp), for_the_epilogue, kMostPackedWarps);
  const int64_t loads = ceil_div(steps, schedule.warps);
  schedule.loads = ceil_div(loads, ceil_div(loads, kMostPackedLoads));
  return schedule;
}

class PackedProductEmitter {
 public:
  PackedProductEmitter(const Kernel& product, const Hardware& hardware)
      : kernel_(product),
        operands_(product.head->operands),
        settings_(product.head->operation.as<ir::PackedSettings>()),
        schedule_(schedule_packed(product, hardware)),
        has_zeros_(operands_.size() > 3 && settings_.has_table == 0),
        writer_(product, hardware, static_cast<int>(schedule_.warps * kWarpThreads)) {}

  CudaKernel emit() {
    source_.structure("Tile", [&] { declare_tile(); });
    const auto fetch = [&] {
      source_.line("PackedProduct<Tile> product{{b{}, b{}, {}}};", operands_[1].buffer, operands_[2].buffer,
                   has_zeros_ ? format("b{}", operands_[3].buffer) : "nullptr");
      source_.line("product.fetch(0);");
      declare_table();
    };
    writer_.write(fetch, "product.finishes() && product.row() < n", [&](const std::string& x) {
      return format("product.multiply<{}<Tile>>({}, n, table)", sums_type(), x);
    });
    return writer_.finish("packed_product_kernel", "packed_product.cuh",
                          {{kernel_.extent(0), schedule_.rows}, {kernel_.extents[1], kPackedTileColumns}});
  }

 private:
  const Buffer& buffer_of(size_t operand) const { return kernel_.buffers[operands_[operand].buffer]; }

  DType zeros_dtype() const { return has_zeros_ ? buffer_of(3).dtype : DType::U8; }

  /// Whether a code less its zero point is exact in the dtype of x.
  bool has_f16_levels() const {
    return buffer_of(0).dtype == DType::F16 && zeros_dtype() == DType::U8 && settings_.has_table == 0;
  }

  const char* sums_type() const {
    if (!schedule_.uses_tensor_cores) return "PackedFloatSums";
    const bool has_word_pairs = schedule_.run_codes * settings_.bits % 64 == 0;
    return kernel_.extent(0) == 1 && has_f16_levels() && has_word_pairs ? "PackedRowSums"
                                                                        : "PackedTensorCoreSums";
  }

  void declare_tile() {
    const DType zeros = zeros_dtype();
    const bool decodes_in_f16 = has_f16_levels() && buffer_of(2).dtype == DType::F16;
    source_.line("typedef {} Format;", format_of(buffer_of(0).dtype));
    source_.line("typedef {} ScaleFormat;", format_of(buffer_of(2).dtype));
    source_.line("typedef {} ZeroFormat;", format_of(zeros));
    source_.line("static constexpr int kColumns = {}, kDepth = {}, kBits = {}, kBlock = {};",
                 kernel_.extents[1], operands_[0].shape[1], settings_.bits, settings_.block);
    source_.line("static constexpr int kRows = {}, kRunCodes = {}, kWarps = {}, kLoads = {};", schedule_.rows,
                 schedule_.run_codes, schedule_.warps, schedule_.loads);
    source_.line("static constexpr bool kHasOneRow = {};", kernel_.extent(0) == 1);
    source_.line("static constexpr int kPartnerDistance = {};",
                 partner_distance(kernel_).value_or(kPackedTileColumns / 2));
    source_.line("static constexpr bool kHasZeros = {}, kHasByteZeros = {}, kHasTable = {};", has_zeros_,
                 zeros == DType::U8, settings_.has_table != 0);
    source_.line("static constexpr bool kDecodesInF16 = {}, kIsConstant = {}, kIsAligned = {};",
                 decodes_in_f16, writer_.has_constant_weights(),
                 std::min(buffer_of(0).alignment, buffer_of(1).alignment) == kVectorBytes);
  }

  void declare_table() {
    if (settings_.has_table == 0) return source_.line("const f32* const table = nullptr;");
    source_.line("__shared__ f32 table[16];");
    source_.line("if (threadIdx.x < 16) table[threadIdx.x] = ((const f32*)b{})[threadIdx.x];",
                 operands_[3].buffer);
    source_.line("__syncthreads();");
  }

  const Kernel& kernel_;
  const std::vector<Head::Operand>& operands_;
  const ir::PackedSettings& settings_;
  const PackedSchedule schedule_;
  const bool has_zeros_;
  VectorProductWriter writer_;
  Source& source_ = writer_.source;
};

}  // namespace

CudaKernel emit_packed_product(const Kernel& product, const Hardware& hardware) {
  return PackedProductEmitter(product, hardware).emit();
}

}  // namespace graphrun::codegen::cuda
