#include "codegen/cuda/shared_rows.h"

#include <algorithm>

namespace graphrun::codegen::cuda {
namespace {

/// One block reads its row while the other works on its own.
constexpr int kFewestBlocksWithSharedRows = 2;

/// For joining the totals of its warps.
constexpr int64_t kBytesOfReduction = 128;

}  // namespace

int64_t SharedRows::most_row_bytes(const Hardware& hardware) {
  return hardware.shared_for_each_of(kFewestBlocksWithSharedRows) -
         2 * kBytesOfReduction * hardware.most_cluster_blocks();
}

void SharedRows::declare(const std::vector<std::vector<int>>& loads_of_passes, const Hardware& hardware) {
  if (schedule_.keeps_row_in_registers || schedule_.row_varies || !schedule_.row_is_contiguous ||
      schedule_.rows_per_block > 1)
    return;
  std::map<int, int> seen;
  for (int pass = 0; pass < std::ssize(loads_of_passes); ++pass) {
    for (const int load : loads_of_passes[pass]) {
      const auto [earliest, is_new] = seen.emplace(load, pass);
      if (!is_new && writer_.varies(load) == (schedule_.lanes.count > 1)) first_passes_.insert(*earliest);
    }
  }
  const int64_t own_columns = std::min(schedule_.row_length, schedule_.iterations() * schedule_.threads());
  const auto bytes_of = [&](int load) {
    return round_up(own_columns * schedule_.lanes.count * size_of(kernel_.exprs[load].dtype), kVectorBytes);
  };
  int64_t wanted = kBytesOfReduction * schedule_.blocks_per_row *
                   std::ranges::count(kernel_.exprs, Expr::Kind::Reduce, &Expr::kind);
  for (const auto& [load, pass] : first_passes_) wanted += bytes_of(load);
  // Rows that stay in the second-level cache are better read from there, which leaves room for more blocks.
  const int64_t under_way = std::min<int64_t>(
      schedule_.rows, hardware.multiprocessors * (hardware.threads_per_multiprocessor / schedule_.threads()));
  if (wanted > hardware.shared_for_each_of(kFewestBlocksWithSharedRows) ||
      (schedule_.blocks_per_row == 1 && 3 * under_way * wanted < 2 * hardware.cache_bytes))
    first_passes_.clear();
  for (const auto& [load, pass] : first_passes_) {
    source_.line("{0}* const row{1} = ({0}*)(dynamic_shared() + {2});", writer_.type_of(load), load, bytes_);
    bytes_ += static_cast<int>(bytes_of(load));
  }
}

std::string SharedRows::place() const {
  if (schedule_.blocks_per_row == 1) return "column";
  return format("(first + i) * {} + threadIdx.x", schedule_.threads());
}

void SharedRows::fetch(int load, int pass) {
  const auto kept = first_passes_.find(load);
  if (kept == first_passes_.end() || kept->second == pass) {
    writer_.value(load);
    return;
  }
  source_.line("e{0}[i] = row{0}[{1}];", load, place());
  writer_.bind(load, format("e{}[i]", load));
}

void SharedRows::keep(int load, int pass) {
  const auto kept = first_passes_.find(load);
  if (kept != first_passes_.end() && kept->second == pass)
    source_.line("row{0}[{1}] = e{0}[i];", load, place());
}

}  // namespace graphrun::codegen::cuda
