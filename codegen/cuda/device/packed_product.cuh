// Up to eight rows by weights of 4 or 8 bits, which are decoded in registers. A block takes 16 columns, and
// its warps divide the depth. Lanes hold the weights as mma's left operand would: each has a pair of
// columns, and shares them with three neighbours, a run of codes to each. On tensor cores the rows are the
// right operand.
#pragma once

#include "column_pairs.cuh"
#include "constant_loads.cuh"
#include "tensor_cores.cuh"

#ifdef __CUDACC_RTC__
// A code in the low bits of the f16 1024 makes 1024 + code, with no conversion instruction; four bits higher,
// so does one in 64. This puts codes in both halves of such a base, and gives that - offset.
INLINE u32 decode_f16_pair(u32 bits, u32 mask, u32 base, u32 offset) {
  u32 pair;
  asm("lop3.b32 %0, %1, %2, %3, 0xea;" : "=r"(pair) : "r"(bits), "r"(mask), "r"(base));
  asm("sub.rn.f16x2 %0, %0, %1;" : "+r"(pair) : "r"(offset));
  return pair;
}

INLINE u32 multiply_f16_pair(u32 pair, u32 factors) {
  asm("mul.rn.f16x2 %0, %0, %1;" : "+r"(pair) : "r"(factors));
  return pair;
}
#endif

// Neighbouring codes of one column, all within one block.
template <class Tile>
struct PackedRun {
  static constexpr int kCodesPerWord = 32 / Tile::kBits, kWords = Tile::kRunCodes / kCodesPerWord;

  Vec<u32, kWords> words;
  typename Tile::ScaleFormat::Stored scale;
  typename Tile::ZeroFormat::Stored zero;

  INLINE f32 wide_scale() const { return Tile::ScaleFormat::widen(scale); }

  // A weight before its scale. The trick is that of decode_f16_pair, with the f32 2^23.
  INLINE f32 level(int word, int code, const f32* table) const {
    const u32 bytes = Tile::kBits == 8 ? words[word] : words[word] >> code % 2 * 4 & 0x0f0f0f0f;
    const u32 byte = Tile::kBits == 8 ? code : code / 2;
    if (Tile::kHasTable) return table[bytes >> 8 * byte & 15];
    const f32 raised = __uint_as_float(__byte_perm(bytes, 0x4b000000, 0x7440 + byte));
    const f32 wide_zero = Tile::ZeroFormat::widen(zero);
    return Tile::kHasByteZeros ? raised - (8388608 + wide_zero) : raised - 8388608 - wide_zero;
  }

  // The levels at `code` in both halves of a word, as f16.
  INLINE u32 level_pair(int word, int code) const {
    const bool is_high = code * Tile::kBits % 8 != 0;
    const u32 mask = ((1 << Tile::kBits) - 1) << 4 * is_high;
    const u32 offset = is_high ? f32_to_f16(64 + (f32)zero) : 0x6400 + (u32)zero;
    return decode_f16_pair(words[word] >> code * Tile::kBits / 8 * 8, mask * 0x10001,
                           is_high ? 0x54005400 : 0x64006400, offset * 0x10001);
  }

  // The weights there.
  INLINE u32 pair(int word, int code, const f32* table) const {
    if (Tile::kDecodesInF16) return multiply_f16_pair(level_pair(word, code), (u32)scale * 0x10001);
    return pack(typename Tile::Format(), level(word, code, table) * wide_scale(),
                level(word, code + kCodesPerWord / 2, table) * wide_scale());
  }
};

template <class Tile>
struct PackedProduct {
  typedef PackedRun<Tile> Run;
  typedef typename Tile::Format Format;
  typedef typename Format::Stored T;
  static constexpr int kRuns = Tile::kDepth / Tile::kRunCodes, kRoundRuns = Tile::kLoads * Tile::kWarps * 4;
  static constexpr int kTiles = (Tile::kColumns + 15) / 16, kPerWord = Run::kCodesPerWord;

  const u8* codes;
  const typename Tile::ScaleFormat::Stored* scales;
  const typename Tile::ZeroFormat::Stored* zeros;
  Run runs[Tile::kLoads][2];

  static INLINE u32 top() { return Tile::kHasOneRow ? 0 : blockIdx.x / kTiles * Tile::kRows; }
  static INLINE u32 column_of(u32 pair, u32 member) {
    return column_of_pair<Tile::kPartnerDistance>(blockIdx.x % kTiles * 8 + pair, member);
  }

  // The result that a thread finishes, if it is one of the block's first.
  static INLINE bool finishes() { return threadIdx.x < 16 * Tile::kRows; }
  static INLINE u32 row() { return top() + threadIdx.x / 16; }
  static INLINE u32 column() { return column_of(threadIdx.x % 8, threadIdx.x / 8 % 2); }

  template <class Value>
  static INLINE Value from_partner(Value own) {
    return (Value)__shfl_xor_sync(kAllLanes, +own, 8);
  }

  static INLINE u32 run_of(u32 first, int load) {
    return first + (load * Tile::kWarps + warp_id()) * 4 + lane_id() % 4;
  }
  static INLINE bool is_within(u32 run) { return kRuns % kRoundRuns == 0 || run < kRuns; }

  template <int N, class E>
  static INLINE Vec<E, N> load_anywhere(const E* from) {
    Vec<E, N> elements;
    if (Tile::kIsAligned) {
      elements = load<N>(from);
    } else {
      LANES(N) elements[l] = from[l];
    }
    return elements;
  }

  INLINE void fetch(u32 first) {
    constexpr int kRunBytes = 4 * Run::kWords;
    UNROLL for (int c = 0; c < 2; ++c) {
      const i64 own = min(column_of(lane_id() / 4, c), Tile::kColumns - 1u);
      LANES(Tile::kLoads) {
        const u32 run = run_of(first, l);
        runs[l][c] = Run{};
        if (!is_within(run)) continue;
        const u8* const from = codes + (own * kRuns + run) * kRunBytes;
        runs[l][c].words = Tile::kIsConstant && Tile::kIsAligned
                               ? load_constant_once<Run::kWords>((const u32*)from)
                               : bit_cast<Vec<u32, Run::kWords>>(load_anywhere<kRunBytes>(from));
        const i64 block = own * (Tile::kDepth / Tile::kBlock) + run / (Tile::kBlock / Tile::kRunCodes);
        runs[l][c].scale = scales[block];
        runs[l][c].zero = Tile::kHasZeros ? zeros[block] : 1 << (Tile::kBits - 1);
      }
    }
  }

  // After fetch(0). `Sums` is one of those below. Returns the sum at row() and column().
  template <class Sums>
  INLINE f32 multiply(const T* x, u32 rows, const f32* table) {
    Sums sums;
#pragma unroll 1
    for (u32 first = 0; first < kRuns; first += kRoundRuns) {
      if (first > 0) fetch(first);
      LANES(Tile::kLoads) {
        const u32 run = run_of(first, l);
        sums.add(runs[l], x + (i64)top() * Tile::kDepth + run * Tile::kRunCodes,
                 !is_within(run)    ? 0
                 : Tile::kHasOneRow ? 1
                                    : rows - top(),
                 table);
      }
    }
    __shared__ f32 parts[Tile::kWarps][Tile::kRows][16];
    sums.save(parts[warp_id()]);
    __syncthreads();
    f32 total = 0;
    if (finishes()) LANES(Tile::kWarps) total += parts[l][threadIdx.x / 16][threadIdx.x % 16];
    return total;
  }
};

template <class Tile>
struct PackedFloatSums {
  typedef PackedProduct<Tile> Product;
  static constexpr int kPerWord = Product::kPerWord;

  f32 sums[Tile::kRows][2] = {};

  INLINE void add(const PackedRun<Tile> (&runs)[2], const typename Product::T* x, u32 rows,
                  const f32* table) {
    f32 unscaled[Tile::kRows][2] = {};
    UNROLL for (int word = 0; word < PackedRun<Tile>::kWords; ++word) {
      f32 levels[2][kPerWord];
      UNROLL for (int c = 0; c < 2; ++c) LANES(kPerWord) levels[c][l] = runs[c].level(word, l, table);
      UNROLL for (u32 r = 0; r < Tile::kRows; ++r) {
        if (r >= rows) break;
        const auto values = widen<typename Tile::Format>(
            Product::template load_anywhere<kPerWord>(x + r * (i64)Tile::kDepth + word * kPerWord));
        UNROLL for (int c = 0; c < 2; ++c) LANES(kPerWord) unscaled[r][c] += values[l] * levels[c][l];
      }
    }
    UNROLL for (int c = 0; c < 2; ++c) LANES(Tile::kRows) sums[l][c] += unscaled[l][c] * runs[c].wide_scale();
  }

  INLINE void save(f32 (&to)[Tile::kRows][16]) const {
    UNROLL for (int c = 0; c < 2; ++c) LANES(Tile::kRows) {
      const f32 sum = sum_of_lanes<4>(sums[l][c]);
      if (lane_id() % 4 == 0) to[l][lane_id() / 4 + 8 * c] = sum;
    }
  }
};

// A sum may take its terms in any order, so x is paired up as the codes are.
template <class Tile>
struct PackedTensorCoreSums {
  typedef PackedProduct<Tile> Product;
  static constexpr int kPerWord = Product::kPerWord;

  f32 sums[2][4] = {};  // in turn, so that one mma need not wait for another

  INLINE void add(const PackedRun<Tile> (&runs)[2], const u16* x, u32 rows, const f32* table) {
    UNROLL for (int word = 0; word < PackedRun<Tile>::kWords; ++word) {
      Vec<u32, kPerWord / 2> own = {};
      if (rows > 0) {  // spare rows repeat the last
        own = bit_cast<Vec<u32, kPerWord / 2>>(Product::template load_anywhere<kPerWord>(
            x + min(SumFragment::row(), rows - 1) * (i64)Tile::kDepth + word * kPerWord));
      }
      UNROLL for (int code = 0; code < kPerWord / 2; code += 2) {
        const u32 weights[4] = {runs[0].pair(word, code, table), runs[1].pair(word, code, table),
                                runs[0].pair(word, code + 1, table), runs[1].pair(word, code + 1, table)};
        const u32 low = own[code / 2], high = own[code / 2 + kPerWord / 4];
        multiply_add(typename Tile::Format(), sums[word % 2], weights, __byte_perm(low, high, 0x5410),
                     __byte_perm(low, high, 0x7632));
      }
    }
  }

  INLINE void save(f32 (&to)[8][16]) const {
    LANES(4) to[SumFragment::column() + l % 2][SumFragment::row() + l / 2 * 8] = sums[0][l] + sums[1][l];
  }
};

// One row would leave seven of mma's eight to spare. Instead each lane's run takes two, for its even and its
// odd words, with zeros beside the other lanes' codes. So a lane receives the sums of its own run, and scales
// those rather than each weight.
template <class Tile>
struct PackedRowSums {
  typedef PackedProduct<Tile> Product;
  static constexpr int kPerWord = Product::kPerWord;

  f32 sums[2] = {};

  INLINE void add(const PackedRun<Tile> (&runs)[2], const u16* x, u32 rows, const f32* /*table*/) {
    f32 unscaled[2][4] = {};  // of the even words, and of the odd
    UNROLL for (int word = 0; word < PackedRun<Tile>::kWords; word += 2) {
      Vec<u32, kPerWord / 2> own = {};
      if (rows > 0 && SumFragment::row() / 2 == lane_id() % 4) {
        own = bit_cast<Vec<u32, kPerWord / 2>>(
            Product::template load_anywhere<kPerWord>(x + (word + SumFragment::row() % 2) * kPerWord));
      }
      UNROLL for (int code = 0; code < kPerWord / 2; code += 2) {
        const u32 low = own[code / 2], high = own[code / 2 + kPerWord / 4];
        const u32 first = __byte_perm(low, high, 0x5410), second = __byte_perm(low, high, 0x7632);
        LANES(2) {
          const u32 levels[4] = {runs[0].level_pair(word + l, code), runs[1].level_pair(word + l, code),
                                 runs[0].level_pair(word + l, code + 1),
                                 runs[1].level_pair(word + l, code + 1)};
          multiply_add(F16Format(), unscaled[l], levels, first, second);
        }
      }
    }
    LANES(2) sums[l] += (unscaled[0][2 * l] + unscaled[1][2 * l + 1]) * runs[l].wide_scale();
  }

  INLINE void save(f32 (&to)[8][16]) const {
    LANES(2) {
      const f32 sum = sum_of_lanes<4>(sums[l]);
      if (lane_id() % 4 == 0) to[0][lane_id() / 4 + 8 * l] = sum;
    }
  }
};
