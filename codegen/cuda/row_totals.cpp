#include "codegen/cuda/row_totals.h"

#include <algorithm>

namespace graphrun::codegen::cuda {

void RowTotals::start(int id) {
  const Expr& expr = kernel_.exprs[id];
  const std::string identity = literal(expr.dtype, identity_of(expr.combiner, expr.dtype));
  source_.line("{} e{}; {}", writer_.type_of(id), id,
               writer_.per_lane(id, format("{} = {};", total(id), identity)));
}

void RowTotals::finish(int id) {
  if (schedule_.threads_per_row > 1)
    schedule_.shares_among_neighbours ? join_neighbours(id) : join_across_block(id);
  writer_.bind(id, format("e{}", id));
}

std::string RowTotals::total(int id) const { return format("e{}{}", id, writer_.varies(id) ? "[l]" : ""); }

std::string RowTotals::join_into_total(int id, const std::string& value) const {
  const Expr& expr = kernel_.exprs[id];
  return format("{} = {};", total(id), combination(expr.combiner, expr.dtype, total(id), value));
}

void RowTotals::accumulate(int id) {
  const std::string statement = join_into_total(id, writer_.value(kernel_.exprs[id].operands[0]));
  const bool lanes_are_reduced = schedule_.row_is_contiguous && schedule_.lanes.count > 1;
  source_.line("{}", lanes_are_reduced ? format("LANES({}) {}", schedule_.lanes.count, statement)
                                       : writer_.per_lane(id, statement));
}

/// A butterfly leaves the same bits in every lane, since each step is commutative.
void RowTotals::join_lanes(int id) {
  const int lanes = writer_.varies(id) ? schedule_.lanes.count : 1;
  const int first_flip = std::min(schedule_.threads_per_row, 32) / 2;
  source_.block(format("UNROLL for (int flip = {}; flip > 0; flip /= 2) LANES({})", first_flip, lanes), [&] {
    source_.line("const {0} other = ({0})__shfl_xor_sync(~0u, +{1}, flip);", kernel_.exprs[id].dtype,
                 total(id));
    source_.line("{}", join_into_total(id, "other"));
  });
}

/// Each warp gives its total to all the blocks.
void RowTotals::join_across_cluster(int id) {
  const Expr& expr = kernel_.exprs[id];
  const int warps = schedule_.threads_per_row / 32;
  source_.line("__shared__ {} parts{}[{}];", expr.dtype, id, warps);
  source_.line("if (part % 32 < {1}) *in_block(parts{0} + part / 32, part % 32) = e{0};", id,
               schedule_.blocks_per_row);
  source_.line("sync_cluster();");
  source_.line("e{} = {};", id, literal(expr.dtype, identity_of(expr.combiner, expr.dtype)));
  source_.line("UNROLL for (u32 first = 0; first < {0}; first += 32) if (first + part % 32 < {0}) {1}", warps,
               join_into_total(id, format("parts{}[first + part % 32]", id)));
  join_lanes(id);
}

void RowTotals::join_neighbours(int id) {
  const DType dtype = kernel_.exprs[id].dtype;
  const int warps = schedule_.threads_per_row / 32;
  join_lanes(id);
  if (schedule_.blocks_per_row > 1) return join_across_cluster(id);
  if (warps <= 1) return;
  source_.line("__shared__ {} all_parts{}[{}][{}];", dtype, id, schedule_.rows_per_block, warps);
  source_.line("{0}* const parts{1} = all_parts{1}[threadIdx.x / {2}];", dtype, id,
               schedule_.threads_per_row);
  source_.line("if (part % 32 == 0) parts{0}[part / 32] = e{0};", id);
  source_.line("__syncthreads();");
  source_.line("e{0} = parts{0}[0];", id);
  source_.line("UNROLL for (int warp = 1; warp < {}; ++warp) {}", warps,
               join_into_total(id, format("parts{}[warp]", id)));
}

/// A tree, since the threads of a row are a power of two. It ends with a barrier, so that all reductions
/// can share one array.
void RowTotals::join_across_block(int id) {
  const int width = schedule_.rows_per_block;
  if (!has_scratch_)
    source_.line("__shared__ Vec<u64, {}> scratch[{}];", schedule_.lanes.count, schedule_.threads());
  has_scratch_ = true;
  source_.line("{0}* const parts{1} = ({0}*)scratch;", writer_.type_of(id), id);
  source_.line("parts{0}[threadIdx.x] = e{0};", id);
  source_.line("__syncthreads();");
  source_.block(format("UNROLL for (u32 gap = {}; gap > 0; gap /= 2)", schedule_.threads_per_row / 2), [&] {
    source_.block("if (part < gap)", [&] {
      source_.line("const {} next = parts{}[threadIdx.x + gap * {}];", writer_.type_of(id), id, width);
      source_.line("{}", writer_.per_lane(id, join_into_total(id, writer_.varies(id) ? "next[l]" : "next")));
      source_.line("parts{0}[threadIdx.x] = e{0};", id);
    });
    source_.line("__syncthreads();");
  });
  source_.line("e{0} = parts{0}[threadIdx.x % {1}];", id, width);
  source_.line("__syncthreads();");
}

}  // namespace graphrun::codegen::cuda
