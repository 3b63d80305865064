// A tile of a loop that stays on the chip for all turns: kRows of the batch by kUnits of the layer's width.
// Each thread owns some cells of it. The kSlices blocks that have the same rows run at the same time, and
// exchange the left operands of their products through global memory.
//
// `Tile` has kThreads, kRows, kUnits, kWidth, kSlices and kPolledAtOnce.
#pragma once

#include "split_floats.cuh"
#include "tensor_cores.cuh"

#ifdef __CUDACC_RTC__
INLINE void post(u32* to, u32 word) {
  asm volatile("st.relaxed.gpu.global.u32 [%0], %1;" : : "l"(to), "r"(word));
}

INLINE void poll(u32 (&run)[4], const u32* from) {
  asm volatile("ld.relaxed.gpu.global.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(run[0]), "=r"(run[1]), "=r"(run[2]), "=r"(run[3])
               : "l"(from));
}

INLINE void let_other_blocks_run() {}
#endif

template <class Tile>
struct TileCells {
  static constexpr u32 kCount = Tile::kRows * Tile::kUnits;
  static constexpr u32 kEach = (kCount + Tile::kThreads - 1) / Tile::kThreads;

  u32 live_rows;

  static INLINE u32 number(u32 cell) { return cell * Tile::kThreads + threadIdx.x; }
  static INLINE u32 row(u32 cell) { return number(cell) / Tile::kUnits; }
  static INLINE u32 own_unit(u32 cell) { return number(cell) % Tile::kUnits; }
  static INLINE u32 first_unit() { return blockIdx.x % Tile::kSlices * Tile::kUnits; }
  static INLINE u32 unit(u32 cell) { return first_unit() + own_unit(cell); }

  // The same for all lanes of a warp.
  static INLINE bool exists(u32 cell) {
    return (cell + 1) * Tile::kThreads <= kCount || number(cell) < kCount;
  }

  static INLINE bool has_unit(u32 unit) { return Tile::kWidth % Tile::kUnits == 0 || unit < Tile::kWidth; }
  INLINE bool is_live(u32 cell) const { return row(cell) < live_rows && has_unit(unit(cell)); }

  // Cells past the end read what the last ones do, so that no branch keeps a thread's cells from overlapping.
  INLINE u32 nearest_row(u32 cell) const { return min(row(cell), live_rows - 1); }
  static INLINE u32 nearest_unit(u32 cell) { return has_unit(unit(cell)) ? unit(cell) : Tile::kWidth - 1; }
};

// The tile's whole rows of a left operand, in shared memory. Each part is padded to whole slices, with zeros.
//
// A word in the exchange is its own signal, which takes one trip to the cache where a barrier takes three.
// Each turn has a place of its own there, which starts out as kMissing, a NaN.
//
// `Sizes` has a Format, kParts, kPitch and kSharedOffset.
template <class Tile, class Sizes>
struct TileRows {
  typedef TileCells<Tile> Cells;
  typedef typename Sizes::Format Format;
  typedef typename Format::Stored T;
  static constexpr u32 kPart = Tile::kSlices * Tile::kUnits, kLength = Sizes::kParts * kPart;
  static constexpr u32 kPitch = Sizes::kPitch, kRun = 16 / sizeof(T), kRuns = kLength / kRun;
  static constexpr u32 kMissing = ~0u, kOtherNan = ~0u >> 1;

  static INLINE T* rows() { return (T*)(dynamic_shared() + Sizes::kSharedOffset); }

  static INLINE void clear() {
    for (u32 i = threadIdx.x * kRun; i < Tile::kRows * kPitch; i += Tile::kThreads * kRun)
      store(rows() + i, Vec<T, kRun>{});
  }

  // `exchange` is this turn's place for the tile's first row.
  static INLINE void share(Cells cells, const T (&owned)[Cells::kEach][Sizes::kParts], u8* exchange) {
    UNROLL for (u32 cell = 0; cell < Cells::kEach; ++cell)
        UNROLL for (u32 part = 0; part < Sizes::kParts; ++part) {
      if (!Cells::exists(cell)) continue;
      const T value = Cells::has_unit(Cells::unit(cell)) ? owned[cell][part] : 0;
      const u32 row = Cells::row(cell), place = part * kPart + Cells::unit(cell);
      if constexpr (Tile::kSlices == 1) {
        rows()[row * kPitch + place] = value;
      } else {
        const u32 word = word_from(value);
        if (row < cells.live_rows && threadIdx.x % (4 / sizeof(T)) == 0)
          post((u32*)((T*)exchange + (row * kLength + place)), word == kMissing ? kOtherNan : word);
      }
    }
    if constexpr (Tile::kSlices > 1) collect((const u32*)exchange, cells.live_rows * kRuns);
  }

  static INLINE u32 word_from(f32 value) { return __float_as_uint(value); }
  static INLINE u32 word_from(u16 value) { return value | __shfl_down_sync(kAllLanes, (u32)value, 1) << 16; }

  static INLINE bool is_missing(Vec<u32, 4> run) {
    return max(max(run[0], run[1]), max(run[2], run[3])) == kMissing;
  }

  static INLINE void collect(const u32* exchange, u32 count) {
    constexpr u32 kEach = (Tile::kRows * kRuns + Tile::kThreads - 1) / Tile::kThreads;
    constexpr u32 kAtOnce = kEach < Tile::kPolledAtOnce ? kEach : Tile::kPolledAtOnce;
    for (u32 first = threadIdx.x; first < count; first += kAtOnce * Tile::kThreads) {
      const auto number = [&](u32 l) { return first + l * Tile::kThreads; };
      Vec<u32, 4> runs[kAtOnce];
      bool lacks[kAtOnce], lacks_any;
      LANES(kAtOnce) lacks[l] = number(l) < count;
      LANES(kAtOnce) runs[l] = {};
      do {
        let_other_blocks_run();
        LANES(kAtOnce) if (lacks[l]) poll(runs[l].lane, exchange + 4 * number(l));
        lacks_any = false;
        LANES(kAtOnce) lacks_any |= lacks[l] = is_missing(runs[l]);
      } while (lacks_any);
      LANES(kAtOnce)
      if (number(l) < count)
        store((u32*)(rows() + number(l) / kRuns * kPitch + number(l) % kRuns * kRun), runs[l]);
    }
  }
};

// Those rows by the tile's columns of a matrix, which its warps hold in registers as the left operands of the
// tensor cores. kSplits warps divide the depth, and each has kColumnTiles of 16 columns. A lane takes 16
// bytes of each step of 64 along the depth: the order of the terms only has to be the same in both operands.
//
// `Sizes` also has kParts of the result, kSteps, kPitch and kSharedOffset of the sums, and kLoadsRuns.
template <class Tile, class Rows, class Sizes>
struct TileProduct {
  typedef TileCells<Tile> Cells;
  typedef typename Rows::T T;
  static constexpr u32 kRun = Rows::kRun, kColumnTiles = Sizes::kColumnTiles, kSteps = Sizes::kSteps;
  static constexpr u32 kColumns = Sizes::kParts * Tile::kUnits;
  static constexpr bool kSplitsFloats = sizeof(T) == 4;

  u32 weights[kColumnTiles][kSteps][2][4];
  u32 remainders[kSplitsFloats ? kColumnTiles : 1][kSteps][2][4];

  static INLINE u32 split() { return threadIdx.x / 32 % Sizes::kSplits; }
  static INLINE u32 first_column() { return threadIdx.x / 32 / Sizes::kSplits * kColumnTiles * 16; }
  static INLINE u32 first_term(u32 step) { return ((split() * kSteps + step) * 4 + lane_id() % 4) * kRun; }
  static INLINE f32* sums() { return (f32*)(dynamic_shared() + Sizes::kSharedOffset); }

  static INLINE Vec<u32, 4> load_run(const T* matrix, u32 term_stride, u32 column_stride, u32 column,
                                     u32 first) {
    const u32 unit = Cells::first_unit() + column % Tile::kUnits;
    const bool is_wanted = column < kColumns && unit < Tile::kWidth && first < Rows::kLength;
    const T* const from = matrix + ((column / Tile::kUnits * Tile::kWidth + unit) * column_stride +
                                    (first / Rows::kPart * Tile::kWidth + first % Rows::kPart) * term_stride);
    const auto has_term = [&](u32 l) { return is_wanted && first % Rows::kPart + l < Tile::kWidth; };
    if constexpr (Sizes::kLoadsRuns) return Fetched<u32, 4>::from((const u32*)from, has_term(0)).elements();
    Vec<T, kRun> run{};
    LANES(kRun) if (has_term(l)) run[l] = from[l * term_stride];
    return bit_cast<Vec<u32, 4>>(run);
  }

  INLINE TileProduct(const T* matrix, u32 term_stride, u32 column_stride) {
    UNROLL for (u32 tile = 0; tile < kColumnTiles; ++tile) UNROLL for (u32 step = 0; step < kSteps; ++step) {
      UNROLL for (u32 half = 0; half < 2; ++half) {
        const u32 column = first_column() + 16 * tile + 8 * half + SumFragment::row();
        const Vec<u32, 4> run = load_run(matrix, term_stride, column_stride, column, first_term(step));
        LANES(4) weights[tile][step][l / 2][l % 2 * 2 + half] = run[l];
        if constexpr (kSplitsFloats)
          LANES(4) remainders[tile][step][l / 2][l % 2 * 2 + half] = tf32_remainder(run[l]);
      }
    }
  }

  INLINE void add_step(f32 (&totals)[kColumnTiles][4], u32 step, Vec<u32, 4> terms) const {
    UNROLL for (u32 tile = 0; tile < kColumnTiles; ++tile) {
      if constexpr (kSplitsFloats) {
        Vec<u32, 4> rests;
        LANES(4) rests[l] = tf32_remainder(terms[l]);
        f32 stretch[4] = {};
        LANES(2) multiply_add_tf32(stretch, remainders[tile][step][l], terms[2 * l], terms[2 * l + 1]);
        LANES(2) multiply_add_tf32(stretch, weights[tile][step][l], rests[2 * l], rests[2 * l + 1]);
        LANES(2) multiply_add_tf32(stretch, weights[tile][step][l], terms[2 * l], terms[2 * l + 1]);
        LANES(4) totals[tile][l] += stretch[l];
      } else {
        LANES(2)
        multiply_add(typename Rows::Format(), totals[tile], weights[tile][step][l], terms[2 * l],
                     terms[2 * l + 1]);
      }
    }
  }

  INLINE void multiply(Cells cells) const {
    if (first_column() >= kColumns) return;
    UNROLL for (u32 first_row = 0; first_row < Tile::kRows; first_row += 8) {
      if (first_row > 0 && first_row >= cells.live_rows) break;
      const T* const row = Rows::rows() + (first_row + SumFragment::row()) * Rows::kPitch;
      f32 totals[kColumnTiles][4] = {};
      LANES(kSteps) add_step(totals, l, load<4>((const u32*)(row + first_term(l))));
      f32* const to = sums() + (split() * Tile::kRows + first_row + SumFragment::column()) * Sizes::kPitch +
                      first_column() + SumFragment::row();
      UNROLL for (u32 tile = 0; tile < kColumnTiles; ++tile) LANES(4)
          to[l % 2 * Sizes::kPitch + 16 * tile + l / 2 * 8] = totals[tile][l];
    }
  }

  static INLINE f32 sum(u32 cell, u32 part) {
    const f32* const from =
        sums() + Cells::row(cell) * Sizes::kPitch + part * Tile::kUnits + Cells::own_unit(cell);
    f32 total = from[0];
    UNROLL for (u32 i = 1; i < Sizes::kSplits; ++i) total += from[i * Tile::kRows * Sizes::kPitch];
    return total;
  }
};
