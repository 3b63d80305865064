// Attention on tensor cores, with the online softmax of FlashAttention (Dao et al., 2022): the scores never
// leave registers. A warp takes 16 queries, and its block brings the keys and values through shared memory in
// tiles. Lengths and strides are arguments, so one compiled kernel serves every batch size and sequence
// length.
#include <algorithm>

#include "codegen/cuda/families.h"
#include "codegen/cuda/tensor_cores.h"

namespace graphrun::codegen::cuda {
namespace {

constexpr int64_t kLargestHead = 128;
constexpr int kAttentionWarps = 4;

constexpr const char* kAttentionBody = R"( {
  const int kDepth = $DEPTH, kKeys = $KEYS, kQueries = 16 * $WARPS;
  const int kPitch = kDepth + 8;  // rows that ldmatrix reads together fall in different banks
  const f32 kInfinity = __uint_as_float(0x7f800000u);
  Half* const q_tile = (Half*)dynamic_shared();
  Half* const k_tile = q_tile + kQueries * kPitch;
  Half* const v_tile = k_tile + kKeys * kPitch;

  const u32 lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  const u32 query_tiles = ((u32)queries + kQueries - 1) / kQueries;
  const int first_query = blockIdx.x % query_tiles * kQueries;
  u32 batch = blockIdx.x / query_tiles;
  const Half *q = b0, *k = b1, *v = b2;
  Half* out = $OUT;
#if $HAS_BIAS
  const auto* bias = b3;
#endif
$SELECT_BATCH
  // Rows past the end are zeros.
  const auto fetch = [&](Half* tile, int tile_rows, const Half* matrix, i64 stride, int first, int rows) {
    UNROLL for (int i = 0; i < tile_rows * kDepth / 8; i += 32 * $WARPS) {
      const int row = (i + threadIdx.x) / (kDepth / 8), column = (i + threadIdx.x) % (kDepth / 8) * 8;
      const bool valid = first + row < rows;
      copy_async(tile + row * kPitch + column, matrix + (valid ? first + row : 0) * stride + column, valid);
    }
  };
  wait_for_previous_kernel();
  fetch(q_tile, kQueries, q, q_row, first_query, queries);

  // A thread holds two neighbouring columns of rows `query` and `query + 8`.
  const int query = first_query + warp * 16 + lane / 4;
  f32 sums[kDepth / 8][4] = {}, largest[2] = {-kInfinity, -kInfinity}, total[2] = {};
  for (int first_key = 0; first_key < keys; first_key += kKeys) {
    if (first_key > 0) __syncthreads();
    fetch(k_tile, kKeys, k, k_row, first_key, keys);
    commit_copies();
    fetch(v_tile, kKeys, v, v_row, first_key, keys);
    commit_copies();

    f32 offsets[kKeys / 8][4];
    UNROLL for (int n = 0; n < kKeys / 8; ++n) LANES(4) {
      const int key = first_key + n * 8 + lane % 4 * 2 + l % 2;
      offsets[n][l] = key < keys ? 0 : -kInfinity;
#if $HAS_BIAS
      if ($SHARED_BIAS && l >= 2) offsets[n][l] = offsets[n][l - 2];
      else if (key < keys) offsets[n][l] = $READ_BIAS;
#endif
    }

    wait_for_copies<1>();
    __syncthreads();
    f32 scores[kKeys / 8][4] = {};
    UNROLL for (int d = 0; d < kDepth; d += 16) {
      u32 a[4], b[4];
      load_matrices(a, q_tile + (warp * 16 + lane % 16) * kPitch + d + lane / 16 * 8);
      UNROLL for (int n = 0; n < kKeys / 8; n += 2) {
        load_matrices(b, k_tile + (n * 8 + lane / 16 * 8 + lane % 8) * kPitch + d + lane / 8 % 2 * 8);
        multiply_add(scores[n], a, b[0], b[1]);
        multiply_add(scores[n + 1], a, b[2], b[3]);
      }
    }

    UNROLL for (int h = 0; h < 2; ++h) {
      f32 most = largest[h];
      UNROLL for (int n = 0; n < kKeys / 8; ++n) LANES(2) {
        f32& score = scores[n][2 * h + l];
        score = score * $SCALE + offsets[n][2 * h + l];
        most = fmaxf(most, score);
      }
      most = fmaxf(most, __shfl_xor_sync(~0u, most, 1));
      most = fmaxf(most, __shfl_xor_sync(~0u, most, 2));
      const f32 shift = most == -kInfinity ? 0 : most;  // every key so far is masked out
      const f32 decay = __expf(largest[h] - shift);
      largest[h] = most;
      total[h] *= decay;
      UNROLL for (int n = 0; n < kDepth / 8; ++n) LANES(2) sums[n][2 * h + l] *= decay;
      UNROLL for (int n = 0; n < kKeys / 8; ++n) LANES(2) {
        total[h] += scores[n][2 * h + l] = __expf(scores[n][2 * h + l] - shift);
      }
    }

    wait_for_copies<0>();
    __syncthreads();
    UNROLL for (int j = 0; j < kKeys / 8; j += 2) {
      const u32 a[4] = {pack(scores[j][0], scores[j][1]), pack(scores[j][2], scores[j][3]),
                        pack(scores[j + 1][0], scores[j + 1][1]), pack(scores[j + 1][2], scores[j + 1][3])};
      UNROLL for (int n = 0; n < kDepth / 8; n += 2) {
        u32 b[4];
        load_matrices_transposed(b, v_tile + (j * 8 + lane % 16) * kPitch + n * 8 + lane / 16 * 8);
        multiply_add(sums[n], a, b[0], b[1]);
        multiply_add(sums[n + 1], a, b[2], b[3]);
      }
    }
  }

  UNROLL for (int h = 0; h < 2; ++h) {
    total[h] += __shfl_xor_sync(~0u, total[h], 1);
    total[h] += __shfl_xor_sync(~0u, total[h], 2);
    const f32 scale = 1 / total[h];
    if (query + 8 * h < queries) UNROLL for (int n = 0; n < kDepth / 8; ++n) {
      *(u32*)(out + (query + 8 * h) * out_row + n * 8 + lane % 4 * 2) = pack(sums[n][2 * h] * scale, sums[n][2 * h + 1] * scale);
    }
  }
}
)";

/// The scalar arguments of the kernel, by name.
class Arguments {
 public:
  std::string add(const std::string& name, int64_t value) {
    values.push_back(value);
    return names.emplace_back(name);
  }

  std::vector<std::string> names;
  Integers values;
};

}  // namespace

bool supports_attention(std::span<const TensorType> operands, const Hardware& hardware) {
  const int64_t depth = operands[0].shape.back();
  const bool bias_fits = operands.size() < 4 || operands[3].dtype != DType::F64;
  return hardware.capability >= kFirstTensorCoreCapability && is_half(operands[0].dtype) && bias_fits &&
         depth % 16 == 0 && depth <= kLargestHead && operands[2].shape.back() == depth;
}

bool attention_can_address(const Integers& strides, int64_t offset) {
  return strides.back() == 1 && offset % 8 == 0 &&
         std::all_of(strides.begin(), strides.end() - 1, [](int64_t stride) { return stride % 8 == 0; });
}

CudaKernel emit_attention(const Kernel& kernel, const Hardware& /*hardware*/) {
  const Head& head = *kernel.head;
  const bool has_bias = head.operands.size() > 3;
  const int row_axis = kernel.rank() - 2;
  const int64_t depth = kernel.extents.back();
  const int64_t queries = kernel.extents[row_axis];

  std::vector<std::pair<std::string, Integers>> matrices = {{"q", head.operands[0].strides},
                                                            {"k", head.operands[1].strides},
                                                            {"v", head.operands[2].strides},
                                                            {"out", {}}};
  for (int axis = 0; axis < kernel.rank(); ++axis)
    matrices.back().second.push_back(kernel.stores[0].index.stride(axis));
  if (has_bias) matrices.emplace_back("bias", head.operands[3].strides);

  Arguments arguments;
  arguments.add("queries", queries);
  arguments.add("keys", head.operands[1].shape[row_axis]);
  for (const auto& [name, strides] : matrices) arguments.add(name + "_row", strides[row_axis]);
  Source select_batch;
  for (int axis = row_axis - 1; axis >= 0; --axis) {
    const std::string extent = arguments.add(format("extent{}", axis), kernel.extents[axis]);
    for (const auto& [name, strides] : matrices) {
      select_batch.line("  {} += batch % (u32){} * {};", name, extent,
                        arguments.add(format("{}_stride{}", name, axis), strides[axis]));
    }
    select_batch.line("  batch /= (u32){};", extent);
  }

  const bool shared_bias = has_bias && head.operands[3].strides[row_axis] == 0;
  const std::string bias_row =
      shared_bias ? "" : "minimum<int>(query + l / 2 * 8, queries - 1) * bias_row + ";
  const std::string read_bias =
      has_bias ? conversion(kernel.buffers[3].dtype, DType::F32,
                            format("bias[{}key * {}]", bias_row, head.operands[3].strides.back()))
               : "";
  const int tile_keys = 64;
  const std::string body =
      fill_in(kAttentionBody, {{"$DEPTH", std::to_string(depth)},
                               {"$KEYS", std::to_string(tile_keys)},
                               {"$WARPS", std::to_string(kAttentionWarps)},
                               {"$OUT", format("b{}", kernel.stores[0].buffer)},
                               {"$HAS_BIAS", has_bias ? "1" : "0"},
                               {"$SHARED_BIAS", shared_bias ? "true" : "false"},
                               {"$READ_BIAS", read_bias},
                               {"$SELECT_BATCH", select_batch.text()},
                               {"$SCALE", literal(DType::F32, head.operation.settings.scale)}});
  const int threads = 32 * kAttentionWarps;
  return {"attention_kernel",
          tensor_core_helpers(head.operation.type.dtype) +
              signature("attention_kernel", kernel, threads, arguments.names) + body,
          kernel.rows() / (queries * depth) * ceil_div(queries, 16 * kAttentionWarps),
          threads,
          static_cast<int>((16 * kAttentionWarps + 2 * tile_keys) * (depth + 8) * size_of(DType::F16)),
          arguments.values};
}

}  // namespace graphrun::codegen::cuda
