// mma.m16n8k16, and which lane holds which element of its fragments. f16 needs compute capability 7.5, and
// bf16 8.0.
#pragma once

#include "async_copy.cuh"
#include "formats.cuh"
#include "warp.cuh"

// Of 16 x 8 sums, a lane holds this column and the next, in this row and the one 8 below.
struct SumFragment {
  static INLINE u32 row() { return lane_id() / 4; }
  static INLINE u32 column() { return lane_id() % 4 * 2; }
};

// A warp's 16 rows of such sums.
template <int kPitch, class Sum, int kEighths>
INLINE void save_fragments(const Sum (&sums)[kEighths][4], Sum* to) {
  UNROLL for (int half = 0; half < 2; ++half) LANES(kEighths) {
    store(to + (8 * half + SumFragment::row()) * kPitch + 8 * l + SumFragment::column(),
          Vec<Sum, 2>{{sums[l][2 * half], sums[l][2 * half + 1]}});
  }
}

// Where a lane points for load_matrices() to give a 16 x 16 left operand, stored as [row][depth]. The same
// gives load_matrices_transposed() two 16 x 8 right operands, stored as [depth][column].
struct RowMajorFragment {
  template <int kPitch>
  static INLINE u32 offset(u32 column) {
    return lane_id() % 16 * kPitch + column / 64 * 64 +
           swizzled_column<kPitch, u16>(lane_id(), column % 64 + lane_id() / 16 * 8);
  }
};

// Where a lane points for load_matrices() to give two 16 x 8 right operands, stored as [column][depth].
struct ColumnMajorFragment {
  template <int kPitch>
  static INLINE u32 offset(u32 column) {
    return (lane_id() / 16 * 8 + lane_id() % 8) * kPitch + column / 64 * 64 +
           swizzled_column<kPitch, u16>(lane_id(), column % 64 + lane_id() / 8 % 2 * 8);
  }
};

// Two neighbours of a left operand.
template <class Format>
INLINE u32 pack(Format, f32 low, f32 high) {
  return Format::narrow(low) | (u32)Format::narrow(high) << 16;
}

#if __CUDA_ARCH__ >= 800
INLINE u32 pack(F16Format, f32 low, f32 high) {
  u32 pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

INLINE u32 pack(BF16Format, f32 low, f32 high) {
  u32 pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}
#endif

#ifdef __CUDACC_RTC__
// Four 8 x 8 matrices; lane i points at row i % 8 of matrix i / 8.
INLINE void load_matrices(u32 (&m)[4], const u16* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
               : "r"(shared_address(row)));
}

INLINE void load_matrices_transposed(u32 (&m)[4], const u16* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
               : "r"(shared_address(row)));
}

// sums[16 x 8] += a[16 x 16] * b[16 x 8]
INLINE void multiply_add_f16(f32 (&sums)[4], const u32 (&a)[4], u32 b0, u32 b1) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#else
  UNROLL for (int half = 0; half < 2; ++half) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(half == 0 ? b0 : b1));
  }
#endif
}

INLINE void multiply_add_bf16(f32 (&sums)[4], const u32 (&a)[4], u32 b0, u32 b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// sums[16 x 8] += a[16 x 8] * b[8 x 8]. It needs compute capability 8.0.
INLINE void multiply_add_tf32(f32 (&sums)[4], const u32 (&a)[4], u32 b0, u32 b1) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// sums[16 x 8] += a[16 x 32] * b[32 x 8], of u8 by i8. It needs compute capability 8.0.
INLINE void multiply_add_bytes(i32 (&sums)[4], const u32 (&a)[4], u32 b0, u32 b1) {
  asm("mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}
#endif

struct ByteFactors {
  typedef u8 Stored;
  typedef i32 Wide;
};

INLINE void multiply_add(ByteFactors, i32 (&sums)[4], const u32 (&a)[4], u32 b0, u32 b1) {
  multiply_add_bytes(sums, a, b0, b1);
}

INLINE void multiply_add(F16Format, f32 (&sums)[4], const u32 (&a)[4], u32 b0, u32 b1) {
  multiply_add_f16(sums, a, b0, b1);
}

INLINE void multiply_add(BF16Format, f32 (&sums)[4], const u32 (&a)[4], u32 b0, u32 b1) {
  multiply_add_bf16(sums, a, b0, b1);
}
