// Attention with wgmma, after FlashAttention-3 (Shah et al., 2024). A block stays on its multiprocessor and
// takes one task after another. Its last warpgroup only copies, into a ring of stages, and each of
// the others takes 64 rows. Those start their products in turn, so that one's softmax runs beside another's
// products, and also beside its own product with the previous tile's values.
#pragma once

#include "attention_softmax.cuh"
#include "attention_tensor_cores.cuh"
#include "warpgroups.cuh"

// Lane i of each four ends with the i-th word of each of them.
INLINE void transpose_among_four_lanes(Vec<u32, 4>& words) {
  UNROLL for (int flip = 1; flip <= 2; flip *= 2) {
    const bool is_upper = lane_id() & flip;
    LANES(4) {
      if (l & flip) continue;
      const u32 got = __shfl_xor_sync(kAllLanes, is_upper ? words[l] : words[l + flip], flip);
      words[l] = is_upper ? got : words[l];
      words[l + flip] = is_upper ? words[l + flip] : got;
    }
  }
}

template <class Tiles>
struct WarpgroupAttention {
  typedef typename Tiles::Format Format;
  typedef TensorCoreAttention<Tiles> Fragments;
  typedef AttentionBlock<Tiles> Task;
  static constexpr int kKeys = Tiles::kKeys, kStages = Tiles::kStages, kGroups = Tiles::kRows / 64;
  static constexpr int kDepthPanels = (Tiles::kPaddedDepth + 63) / 64,
                       kWidthPanels = Tiles::kPaddedWidth / 64;
  static constexpr int kKeyPanelBytes = kKeys * Panel::kRowBytes,
                       kRowPanelBytes = Tiles::kRows * Panel::kRowBytes;
  static constexpr int kStageBytes =
      (kDepthPanels + kWidthPanels) * kKeyPanelBytes + (Tiles::kStagesBias ? kKeys / 64 * kRowPanelBytes : 0);

  // Shared memory holds stages of queries, stages of keys, and these. With the keys of a tile lie their
  // biases, and the values of the tile before, which may be another task's. A task's first keys vouch for its
  // queries.
  struct Barriers {
    u64 filled[kStages], emptied[kStages], queries_emptied[Tiles::kQueryStages], turn[kGroups];
  };
  static INLINE u8* queries(u32 stage) { return Panel::first() + stage * kDepthPanels * kRowPanelBytes; }
  static INLINE u8* keys(u32 stage) { return queries(Tiles::kQueryStages) + stage * kStageBytes; }
  static INLINE u8* values(u32 stage) { return keys(stage) + kDepthPanels * kKeyPanelBytes; }
  static INLINE u8* biases(u32 stage) { return values(stage) + kWidthPanels * kKeyPanelBytes; }
  static INLINE Barriers& barriers() { return *(Barriers*)keys(kStages); }

  // A task that sees no key still takes one tile, which is all hidden.
  template <class RangeOf>
  static INLINE BlockKeys keys_of(const Task& task, RangeOf range_of) {
    BlockKeys seen(task, range_of);
    if (seen.any.begin >= seen.any.end) seen.any = {task.first_key, task.first_key + 1}, seen.all = {};
    return seen;
  }

  struct Copier {
    RingPosition<kStages> ring;
    RingPosition<Tiles::kQueryStages> query_ring;

    // Rows of `width` elements, with zeros up to kPadded and from row `end` on.
    template <int kRows, int kPadded, class RowStart>
    static INLINE void copy_rows(u8* panels, int first, int end, int width, RowStart row_start) {
      constexpr int kRowsAtOnce = kWarpgroupThreads / 8;
      const int row = threadIdx.x % kWarpgroupThreads / 8, run = threadIdx.x % 8;
      u8* const to = panels + Panel::offset(row, run);
      const u16* from = row_start(first + row) + 8 * run;
      const i64 step = row_start(kRowsAtOnce) - row_start(0);
      UNROLL for (int i = 0; i < kRows; i += kRowsAtOnce, from += step) {
        UNROLL for (int left = 0; left < kPadded; left += Panel::kColumns) {
          const bool is_inside = left + (int)Panel::kColumns <= width || left + 8 * run < width;
          copy_async(to + (left / Panel::kColumns * kRows + i) * Panel::kRowBytes, from + left,
                     is_inside && i < end - first - row);
        }
      }
    }

    template <class QueryAt, class KeyAt, class ValueAt, class BiasAt>
    INLINE void copy(const Task& task, KeyRange seen, QueryAt query_at, KeyAt key_at, ValueAt value_at,
                     BiasAt bias_at) {
      wait_for_phase(&barriers().queries_emptied[query_ring.stage], query_ring.lap ^ 1);
      copy_rows<Tiles::kRows, Tiles::kPaddedDepth>(queries(query_ring.stage), task.first_row, task.rows,
                                                   Tiles::kDepth, query_at);
      query_ring.advance();
#pragma unroll 1
      for (int first = seen.begin; first < seen.end; first += kKeys) {
        copy_rows<kKeys, Tiles::kPaddedDepth>(keys(ring.stage), first, task.keys, Tiles::kDepth, key_at);
        if constexpr (Tiles::kStagesBias) {
          if (seen.is_biased || !Tiles::kScaleIsPositive) {
            copy_rows<Tiles::kRows, kKeys>(biases(ring.stage), task.first_row, task.rows, task.keys - first,
                                           [&](int row) { return bias_at(row) + first; });
          }
        }
        arrive_after_copies(&barriers().filled[ring.stage]);
        ring.advance();
        wait_for_phase(&barriers().emptied[ring.stage], ring.lap ^ 1);
        copy_rows<kKeys, Tiles::kPaddedWidth>(values(ring.stage), first, task.keys, Tiles::kWidth, value_at);
      }
    }

    INLINE void finish() {
      arrive_after_copies(&barriers().filled[ring.stage]);
      commit_copies();
      wait_for_copies<0>();
    }
  };

  struct Worker {
    const u32 group;
    RingPosition<kStages> ring;
    RingPosition<Tiles::kQueryStages> query_ring;
    u32 turn_lap = group == 0;

    OnlineSoftmax<Tiles, Fragments> softmax;
    u32 held_queries[Tiles::kHoldsQueries ? Tiles::kPaddedDepth / 16 : 1][4];
    u32 weights[kKeys / 16][4] = {};       // of the tile before
    void* results[Fragments::kRows] = {};  // where the rows of the sums go; null for spare ones

    INLINE explicit Worker(u32 group) : group(group) {}

    INLINE void take_stage() {
      wait_for_phase(&barriers().filled[ring.stage], ring.lap);
      publish_copies();
    }

    INLINE void release_queries() {
      arrive_as_warp(&barriers().queries_emptied[query_ring.stage]);
      query_ring.advance();
    }

    // The warp's rows of 16 columns.
    static INLINE void load_fragment(u32 (&fragment)[4], const u8* panels, u32 number) {
      const u32 offset = Panel::offset(16 * warp_id() + lane_id() % 16, number % 4 * 2 + lane_id() / 16);
      load_matrices(fragment, (const u16*)(panels + number / 4 * kRowPanelBytes + offset));
    }

    INLINE void start_scoring() {
      auto& scores = softmax.products.scores[0];
      const u64 own_queries = Panel::descriptor(queries(query_ring.stage) + 64 * group * Panel::kRowBytes);
      const u64 tile = Panel::descriptor(keys(ring.stage));
      UNROLL for (int d = 0; d < Tiles::kPaddedDepth / 16; ++d) {
        const u64 b = tile + (d / 4 * kKeyPanelBytes + d % 4 * 32) / 16;
        if constexpr (Tiles::kHoldsQueries) {
          LANES(kKeys / 64) {
            start_product<Format::kIsF16, false>(*(PanelSums*)&scores[8 * l], d > 0, held_queries[d],
                                                 b + 64 * l * Panel::kRowBytes / 16);
          }
        } else {
          start_product_of_panels<Format::kIsF16>(
              scores, d > 0, own_queries + (d / 4 * kRowPanelBytes + d % 4 * 32) / 16, b);
        }
      }
      commit_products();
    }

    INLINE void start_mixing() {
      const u64 tile = Panel::descriptor(values(ring.stage));
      UNROLL for (int j = 0; j < kKeys / 16; ++j) {
        LANES(kWidthPanels) {
          start_product<Format::kIsF16, true>(*(PanelSums*)&softmax.products.sums[0][8 * l], true, weights[j],
                                              tile + (l * kKeyPanelBytes + 16 * j * Panel::kRowBytes) / 16);
        }
      }
      commit_products();
    }

    template <class BiasOf>
    INLINE void add_biases(const Task& task, int first, BiasOf bias_of) {
      if constexpr (Tiles::kStagesBias) {
        UNROLL for (int j = 0; j < kKeys / 16; ++j) {
          u32 pairs[4];
          load_fragment(pairs, biases(ring.stage), j);
          LANES(8)
          softmax.add_bias(l / 2 % 2, 4 * j + l / 4 * 2 + l % 2,
                           {Format::widen(pairs[l / 2] >> l % 2 * 16), true});
        }
      } else {
        softmax.add_each_bias(
            task, [&](int row, int key) { return bias_of(row, min(first + key, task.keys - 1)); });
      }
    }

    INLINE void store_parts() {
      UNROLL for (int r = 0; r < Fragments::kRows; ++r) {
        UNROLL for (int c = 0; c < Tiles::kWidth / 4; c += 2) {
          const Vec<f32, 2> pair{{softmax.products.sum(r, c), softmax.products.sum(r, c + 1)}};
          if (results[r] != nullptr) store((f32*)results[r] + Fragments::column(c), pair);
        }
      }
    }

    // Each four lanes swap their pairs of 32 columns, so that each has a run of 16 bytes.
    INLINE void store_results(const f32 (&normalizers)[Fragments::kRows]) {
      if constexpr (Tiles::kSplitsKeys) return store_parts();
      UNROLL for (int r = 0; r < Fragments::kRows; ++r) {
        UNROLL for (int left = 0; left < Tiles::kWidth; left += 32) {
          Vec<u32, 4> pairs;
          LANES(4) {
            pairs[l] = pack(Format(), softmax.products.sum(r, left / 4 + 2 * l) * normalizers[r],
                            softmax.products.sum(r, left / 4 + 2 * l + 1) * normalizers[r]);
          }
          transpose_among_four_lanes(pairs);
          const int column = left + lane_id() % 4 * 8;
          if (results[r] != nullptr && column < Tiles::kWidth) store((u32*)results[r] + column / 2, pairs);
        }
      }
    }

    // The task's results are stored after the first tile of the next, or by finish(). A split leaves its
    // sums as they are, and their states, for a joining kernel.
    template <class RangeOf, class BiasOf, class ResultAt, class StateAt>
    INLINE void attend(const Task& task, RangeOf range_of, BiasOf bias_of, ResultAt result_at,
                       StateAt state_at) {
      const BlockKeys seen = keys_of(task, range_of);
      f32 normalizers[Fragments::kRows];
      LANES(Fragments::kRows) normalizers[l] = softmax.normalizer(l);
      softmax.restart();
#pragma unroll 1
      for (int first = seen.any.begin; first < seen.any.end; first += kKeys) {
        pin(weights);
        pin(softmax.products.sums);
        take_stage();
        if (Tiles::kHoldsQueries && first == seen.any.begin) {
          LANES(sizeof held_queries / 16) load_fragment(held_queries[l], queries(query_ring.stage), l);
          release_queries();
        }
        wait_for_phase(&barriers().turn[group], turn_lap);
        turn_lap ^= 1;
        begin_products();
        start_scoring();
        start_mixing();
        arrive_as_warp(&barriers().turn[group + 1 == kGroups ? 0 : group + 1]);

        wait_for_products<1>();
        pin(softmax.products.scores);
        if (!Tiles::kHoldsQueries && first + kKeys >= seen.any.end) release_queries();
        softmax.weigh(task, seen, first, range_of, [&] { add_biases(task, first, bias_of); });

        wait_for_products<0>();
        pin(softmax.products.sums);
        arrive_as_warp(&barriers().emptied[ring.stage]);
        ring.advance();
        LANES(kKeys / 16) softmax.products.pack_weights(weights[l], 0, l);
        if (first == seen.any.begin) {
          store_results(normalizers);
          UNROLL for (int r = 0; r < Fragments::kRows; ++r) LANES(Fragments::kSums)
              softmax.products.sum(r, l) = 0;
        } else {
          softmax.rescale_sums();
        }
      }
      LANES(Fragments::kRows) {
        const int row = task.first_row + softmax.within_block(l);
        results[l] = row < task.rows ? result_at(row) : nullptr;
        if constexpr (Tiles::kSplitsKeys) {
          const SoftmaxState state{softmax.shift[l], softmax.whole_total(l)};
          if (row < task.rows && lane_id() % Fragments::kLanesPerRow == 0) *state_at(row) = state;
        }
      }
    }

    INLINE void finish() {
      pin(weights);
      pin(softmax.products.sums);
      take_stage();
      begin_products();
      start_mixing();
      f32 normalizers[Fragments::kRows];
      LANES(Fragments::kRows) normalizers[l] = softmax.normalizer(l);
      wait_for_products<0>();
      pin(softmax.products.sums);
      store_results(normalizers);
    }
  };

  // visit(number, work) calls `work` with that task and its operands. A block takes one task at a time, or a
  // pair.
  template <class Visit>
  static INLINE void run(u32 tasks, bool takes_pairs, Visit visit) {
    if (threadIdx.x == 0) {
      LANES(kStages) set_up_barrier(&barriers().filled[l], kWarpgroupThreads);
      LANES(kStages) set_up_barrier(&barriers().emptied[l], 4 * kGroups);
      LANES(Tiles::kQueryStages) set_up_barrier(&barriers().queries_emptied[l], 4 * kGroups);
      LANES(kGroups) set_up_barrier(&barriers().turn[l], 4);
    }
    // The first stage has no tile before it.
    for (u32 i = threadIdx.x; i < kWidthPanels * kKeyPanelBytes / 16; i += Tiles::kThreads)
      store((u32*)values(0) + 4 * i, Vec<u32, 4>{});
    __syncthreads();
    wait_for_previous_kernel();
    // The blocks are dealt to back and forth, which evens out tasks that shrink from one to the next.
    const auto visit_own = [&](auto work) {
#pragma unroll 1
      for (u32 i = 0;; ++i) {
        const u32 round = i >> takes_pairs, own = round % 2 == 0 ? blockIdx.x : gridDim.x - 1 - blockIdx.x;
        const u32 number = ((round * gridDim.x + own) << takes_pairs) + (i & takes_pairs);
        if (number >= tasks) return;
        visit(number, work);
      }
    };
    const u32 group = __shfl_sync(kAllLanes, threadIdx.x / kWarpgroupThreads, 0);  // known to be uniform
    if (group == kGroups) {
      if constexpr (kGroups > 1) set_warpgroup_registers<kGroups == 2 ? 40 : 32, false>();
      Copier copier;
      visit_own([&](const Task& task, auto query_at, auto key_at, auto value_at, auto bias_at, auto range_of,
                    auto...) {
        copier.copy(task, keys_of(task, range_of).any, query_at, key_at, value_at, bias_at);
      });
      copier.finish();
    } else {
      if constexpr (kGroups > 1) set_warpgroup_registers<kGroups == 2 ? 232 : 160, true>();
      Worker worker(group);
      visit_own([&](const Task& task, auto, auto, auto, auto, auto range_of, auto bias_of, auto result_at,
                    auto state_at) { worker.attend(task, range_of, bias_of, result_at, state_at); });
      worker.finish();
    }
  }
};
