// Attention with the online softmax of FlashAttention (Dao et al., 2022): the scores never reach global
// memory. A block takes some queries, and brings the keys and values through shared memory in tiles. Lengths
// and strides are arguments, so one compiled kernel serves every batch size and sequence length.
#include <algorithm>

#include "codegen/cuda/families.h"
#include "codegen/cuda/tensor_cores.h"

namespace graphrun::codegen::cuda {
namespace {

constexpr int64_t kLargestHead = 128;

constexpr const char* kAttentionFrame = R"( {
  typedef $DTYPE T;
  const int kDepth = $DEPTH, kKeys = $KEYS, kQueries = $QUERIES, kRun = 16 / sizeof(T);
  const int kPitch = kDepth + kRun;  // rows that are read together fall in different banks
  const f32 kInfinity = __uint_as_float(0x7f800000u);
  T* const q_tile = (T*)dynamic_shared();
  T* const k_tile = q_tile + kQueries * kPitch;
  T* const v_tile = k_tile + kKeys * kPitch;
  f32* const key_offsets = (f32*)(v_tile + kKeys * kPitch);  // the part of the bias that all queries share

  const u32 lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  const u32 query_tiles = ((u32)queries + kQueries - 1) / kQueries;
  const int first_query = blockIdx.x % query_tiles * kQueries;
  u32 batch = blockIdx.x / query_tiles;
  const T *q = b0, *k = b1, *v = b2;
  T* out = $RESULT;
$SELECT_BATCH
  // Rows past the end are zeros.
  const auto fetch = [&](T* tile, int tile_rows, const T* matrix, i64 stride, int first, int rows) {
    UNROLL for (int i = 0; i < tile_rows * kDepth / kRun; i += $THREADS) {
      const int row = (i + threadIdx.x) / (kDepth / kRun), column = (i + threadIdx.x) % (kDepth / kRun) * kRun;
      const bool valid = first + row < rows;
      if (row < tile_rows) copy_async(tile + row * kPitch + column, matrix + (valid ? first + row : 0) * stride + column, valid);
    }
  };
  const auto fetch_keys_and_values = [&](int first_key) {
    if (first_key > 0) __syncthreads();
    fetch(k_tile, kKeys, k, k_row, first_key, keys);
    commit_copies();
    fetch(v_tile, kKeys, v, v_row, first_key, keys);
    commit_copies();
    const int key = first_key + threadIdx.x;
    if (threadIdx.x < kKeys) key_offsets[threadIdx.x] = key < keys ? $KEY_BIAS : -kInfinity;
    wait_for_copies<1>();
    __syncthreads();
  };
  const auto offset = [&](int query, u32 first_key, u32 within) {
    $OFFSET
  };
  const auto sees = [&](int query, int key) { return $SEES; };
  const bool kGuarded = $GUARDED;  // then a NaN reaches the total of its row, but not the sums
  const auto guard = [&](f32 factor) { return kGuarded ? fmaxf(factor, 0) : factor; };
  wait_for_previous_kernel();
  fetch(q_tile, kQueries, q, q_row, first_query, queries);

)";

constexpr const char* kTensorCoreAttention =
    R"(  // A thread holds two neighbouring columns of rows `query` and `query + 8`. Keys go through its registers in steps.
  const int kStep = $STEP, query = first_query + warp * 16 + lane / 4;
  const f32 kLog2e = 1.44269504f;
  T* const own_rows = q_tile + warp * 16 * kPitch;
  f32 sums[kDepth / 8][4] = {}, largest[2] = {-kInfinity, -kInfinity}, total[2] = {};
  _Pragma("unroll 1") for (u32 first_key = 0; first_key < (u32)keys; first_key += kStep) {
    const u32 within = first_key % kKeys;
    if (within == 0) fetch_keys_and_values(first_key);
    f32 scores[kStep / 8][4] = {};
    UNROLL for (int d = 0; d < kDepth; d += 16) {
      u32 a[4], b[4];
      load_matrices(a, own_rows + lane % 16 * kPitch + d + lane / 16 * 8);
      UNROLL for (int n = 0; n < kStep / 8; n += 2) {
        load_matrices(b, k_tile + (within + n * 8 + lane / 16 * 8 + lane % 8) * kPitch + d + lane / 8 % 2 * 8);
        multiply_add(scores[n], a, b[0], b[1]);
        multiply_add(scores[n + 1], a, b[2], b[3]);
      }
    }

    UNROLL for (int h = 0; h < 2; ++h) {
      f32 most = largest[h];
      UNROLL for (int n = 0; n < kStep / 8; ++n) LANES(2) {
        f32& score = scores[n][2 * h + l];
        const u32 key = n * 8 + lane % 4 * 2 + l;
        score = (sees(query + 8 * h, first_key + key) ? score : 0) * $SCALE + offset(query + 8 * h, first_key - within, within + key);
        most = fmaxf(most, score);
      }
      most = fmaxf(most, __shfl_xor_sync(~0u, most, 1));
      most = fmaxf(most, __shfl_xor_sync(~0u, most, 2));
      const f32 shift = most == -kInfinity ? 0 : most;  // every key so far is masked out
      const f32 decay = quick_exp2((largest[h] - shift) * kLog2e);
      largest[h] = most;
      total[h] *= decay;
      UNROLL for (int n = 0; n < kDepth / 8; ++n) LANES(2) sums[n][2 * h + l] *= guard(decay);
      UNROLL for (int n = 0; n < kStep / 8; ++n) LANES(2) {
        const f32 weight = quick_exp2((scores[n][2 * h + l] - shift) * kLog2e);
        total[h] += weight;
        scores[n][2 * h + l] = guard(weight);
      }
    }

    if (within == 0) {
      wait_for_copies<0>();
      __syncthreads();
    }
    UNROLL for (int j = 0; j < kStep / 8; j += 2) {
      const u32 a[4] = {pack(scores[j][0], scores[j][1]), pack(scores[j][2], scores[j][3]),
                        pack(scores[j + 1][0], scores[j + 1][1]), pack(scores[j + 1][2], scores[j + 1][3])};
      UNROLL for (int n = 0; n < kDepth / 8; n += 2) {
        u32 b[4];
        load_matrices_transposed(b, v_tile + (within + j * 8 + lane % 16) * kPitch + n * 8 + lane / 16 * 8);
        multiply_add(sums[n], a, b[0], b[1]);
        multiply_add(sums[n + 1], a, b[2], b[3]);
      }
    }
  }

  // The results take the place of the warp's queries, from where they leave in 16-byte runs.
  __syncwarp();
  UNROLL for (int h = 0; h < 2; ++h) {
    total[h] += __shfl_xor_sync(~0u, total[h], 1);
    total[h] += __shfl_xor_sync(~0u, total[h], 2);
    const f32 scale = kGuarded && !(total[h] > 0) ? 0 : 1 / total[h];
    UNROLL for (int n = 0; n < kDepth / 8; ++n) {
      const u32 pair = pack(sums[n][2 * h] * scale, sums[n][2 * h + 1] * scale);
      store(own_rows + (lane / 4 + 8 * h) * kPitch + n * 8 + lane % 4 * 2, bit_cast<Vec<T, 2>>(pair));
    }
  }
  __syncwarp();
  UNROLL for (u32 i = lane; i < lane + 16 * kDepth / kRun; i += 32) {
    const u32 row = i / (kDepth / kRun), column = i % (kDepth / kRun) * kRun, own_query = first_query + warp * 16 + row;
    if (own_query < (u32)queries) store(out + own_query * out_row + column, load<kRun>(own_rows + row * kPitch + column));
  }
}
)";

constexpr const char* kFloatAttention =
    R"(  // A warp has four queries. Its lanes take every 32nd key for the scores, then every 32nd column of the result.
  const int query = first_query + 4 * warp;
  Vec<f32, 4>* const weights = (Vec<f32, 4>*)(key_offsets + kKeys) + warp * kKeys;
  Vec<f32, 4> sums[(kDepth + 31) / 32] = {}, total = {}, largest = {{-kInfinity, -kInfinity, -kInfinity, -kInfinity}};
  for (int first_key = 0; first_key < keys; first_key += kKeys) {
    fetch_keys_and_values(first_key);
    Vec<f32, 4> scores[kKeys / 32] = {};
    _Pragma("unroll 4") for (int d = 0; d < kDepth; d += 4) {
      Vec<f32, 4> a[4];
      LANES(4) a[l] = load<4>(q_tile + (4 * warp + l) * kPitch + d);
      UNROLL for (int n = 0; n < kKeys / 32; ++n) {
        const Vec<f32, 4> b = load<4>(k_tile + (32 * n + lane) * kPitch + d);
        UNROLL for (int i = 0; i < 4; ++i) LANES(4) scores[n][l] += a[l][i] * b[i];
      }
    }

    LANES(4) {
      f32 most = largest[l];
      UNROLL for (int n = 0; n < kKeys / 32; ++n) {
        scores[n][l] = (sees(query + l, first_key + 32 * n + lane) ? scores[n][l] : 0) * $SCALE + offset(query + l, first_key, 32 * n + lane);
        most = fmaxf(most, scores[n][l]);
      }
      UNROLL for (int flip = 16; flip > 0; flip /= 2) most = fmaxf(most, __shfl_xor_sync(~0u, most, flip));
      const f32 shift = most == -kInfinity ? 0 : most;  // every key so far is masked out
      const f32 decay = expf(largest[l] - shift);
      largest[l] = most;
      total[l] *= decay;
      UNROLL for (int c = 0; 32 * c < kDepth; ++c) sums[c][l] *= guard(decay);
      UNROLL for (int n = 0; n < kKeys / 32; ++n) {
        const f32 weight = expf(scores[n][l] - shift);
        total[l] += weight;
        scores[n][l] = guard(weight);
      }
    }
    UNROLL for (int n = 0; n < kKeys / 32; ++n) weights[32 * n + lane] = scores[n];

    wait_for_copies<0>();
    __syncthreads();
    _Pragma("unroll 16") for (int key = 0; key < kKeys; ++key) {
      const Vec<f32, 4> weight = weights[key];
      UNROLL for (int c = 0; 32 * c < kDepth; ++c) {
        const f32 value = 32 * c + lane < kDepth ? v_tile[key * kPitch + 32 * c + lane] : 0;
        LANES(4) sums[c][l] += weight[l] * value;
      }
    }
  }

  LANES(4) {
    UNROLL for (int flip = 16; flip > 0; flip /= 2) total[l] += __shfl_xor_sync(~0u, total[l], flip);
    if (kGuarded && !(total[l] > 0)) total[l] = kInfinity;
    UNROLL for (int c = 0; 32 * c < kDepth; ++c) {
      if (query + l < queries && 32 * c + lane < kDepth) out[(query + l) * out_row + 32 * c + lane] = sums[c][l] / total[l];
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

/// How the bias is read. One that is the same for all queries, such as a padding mask, goes through shared
/// memory.
struct BiasSource {
  std::string of_key = "0";
  std::string offset = "return key_offsets[within];";

  explicit BiasSource(const Kernel& kernel) {
    if (kernel.head->operands.size() < 4) return;
    const Head::Operand& bias = kernel.head->operands[3];
    const auto element = [&](const char* row) {
      return conversion(kernel.buffers[bias.buffer].dtype, DType::F32,
                        format("bias[{}key * {}]", row, bias.strides.back()));
    };
    if (bias.strides.end()[-2] == 0) {
      of_key = element("");
    } else {
      offset = format("const int key = first_key + within;\n    return key < keys ? {} : -kInfinity;",
                      element("minimum<int>(query, queries - 1) * bias_row + "));
    }
  }
};

}  // namespace

bool supports_attention(std::span<const TensorType> operands, const Hardware& hardware) {
  const int64_t depth = operands[0].shape.back();
  const bool dtypes_fit =
      std::ranges::none_of(operands, [](const TensorType& type) { return type.dtype == DType::F64; });
  return hardware.capability >= kFirstTensorCoreCapability && dtypes_fit &&
         depth % (is_half(operands[0].dtype) ? 16 : 8) == 0 && depth <= kLargestHead &&
         operands[2].shape.back() == depth;
}

bool attention_can_address(DType dtype, const Integers& strides, int64_t offset) {
  const auto is_aligned = [&](int64_t elements) { return elements * size_of(dtype) % 16 == 0; };
  return strides.back() == 1 && is_aligned(offset) &&
         std::all_of(strides.begin(), strides.end() - 1, is_aligned);
}

CudaKernel emit_attention(const Kernel& kernel, const Hardware& hardware) {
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
  const bool has_mask = head.operands.size() > 4;
  if (has_mask) matrices.emplace_back("seen", head.operands[4].strides);

  Arguments arguments;
  arguments.add("queries", queries);
  arguments.add("keys", head.operands[1].shape[row_axis]);
  for (const auto& [name, strides] : matrices) arguments.add(name + "_row", strides[row_axis]);
  Source select_batch;
  if (has_bias) select_batch.line("  const {}* bias = b3;", kernel.buffers[3].dtype);
  if (has_mask) select_batch.line("  const bool* seen = b4;");
  for (int axis = row_axis - 1; axis >= 0; --axis) {
    const std::string extent = arguments.add(format("extent{}", axis), kernel.extents[axis]);
    for (const auto& [name, strides] : matrices) {
      select_batch.line("  {} += batch % (u32){} * {};", name, extent,
                        arguments.add(format("{}_stride{}", name, axis), strides[axis]));
    }
    select_batch.line("  batch /= (u32){};", extent);
  }

  const DType dtype = head.operation.type.dtype;
  const bool half = is_half(dtype);
  // Twice the warps read each key half as often, which pays once the blocks still fill the GPU. Short steps
  // then leave registers for three blocks on a multiprocessor.
  const int64_t matrices_in_batch = kernel.rows() / (queries * depth);
  const bool is_wide =
      half && queries > 64 && matrices_in_batch * ceil_div(queries, 128) >= hardware.multiprocessors;
  const int warps = is_wide ? 8 : 4;
  const int tile_queries = warps * (half ? 16 : 4);
  const BiasSource bias(kernel);
  const int tile_keys = depth <= 64 ? 128 : 64;
  const int64_t tile_bytes =
      (tile_queries + 2 * tile_keys) * (depth * size_of(dtype) + 16) + tile_keys * size_of(DType::F32);
  const int64_t weight_bytes = half ? 0 : tile_queries * tile_keys * size_of(DType::F32);
  const std::string body = fill_in(
      std::string(kAttentionFrame) + (half ? kTensorCoreAttention : kFloatAttention),
      {{"$DTYPE", to_string(dtype)},
       {"$DEPTH", std::to_string(depth)},
       {"$KEYS", std::to_string(tile_keys)},
       {"$QUERIES", std::to_string(tile_queries)},
       {"$THREADS", std::to_string(32 * warps)},
       {"$RESULT", output_of(kernel)},
       {"$KEY_BIAS", bias.of_key},
       {"$SEES", has_mask
                     ? format("key < keys && seen[minimum<int>(query, queries - 1) * seen_row + key * {}]",
                              head.operands[4].strides.back())
                     : "true"},
       {"$GUARDED", head.operation.as<ir::AttentionSettings>().guarded ? "true" : "false"},
       {"$OFFSET", bias.offset},
       {"$STEP", std::to_string(is_wide ? 32 : tile_keys)},
       {"$SELECT_BATCH", select_batch.text()},
       {"$SCALE", literal(DType::F32, head.operation.as<ir::AttentionSettings>().scale)}});
  return {"attention_kernel",
          async_copy_helpers() + (half ? tensor_core_helpers(dtype) : "") +
              signature("attention_kernel", kernel, 32 * warps, arguments.names) + body,
          matrices_in_batch * ceil_div(queries, tile_queries),
          32 * warps,
          static_cast<int>(tile_bytes + weight_bytes),
          arguments.values};
}

}  // namespace graphrun::codegen::cuda
