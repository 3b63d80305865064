// What only compute capability 9.0 has (sm_90a): wgmma, with which four warps multiply asynchronously out of
// shared memory, and the means to give warpgroups different roles.
#pragma once

#include "tensor_cores.cuh"

constexpr u32 kWarpgroupThreads = 128;

// wgmma reads panels whose rows are 128 bytes long. Within each eight rows, which start at a multiple of
// 1,024 bytes, the 16-byte runs are permuted so that no two rows put the same run in the same banks.
struct Panel {
  static constexpr u32 kColumns = 64, kRowBytes = 128, kAlignment = 1024;

  static INLINE u32 place(u32 row, u32 run) { return run ^ row % 8; }
  static INLINE u32 offset(u32 row, u32 run) { return row * kRowBytes + place(row, run) * 16; }

  static INLINE u8* first() { return dynamic_shared() + -shared_address(dynamic_shared()) % kAlignment; }

  // The operand that starts at this address. Adding bytes / 16 moves it.
  static INLINE u64 descriptor(const void* start) {
    constexpr u64 kSwizzled = 1ull << 62, kStride = kAlignment / 16;
    return kSwizzled | kStride << 32 | kStride << 16 | shared_address(start) % (1 << 18) / 16;
  }
};

typedef f32 PanelSums[Panel::kColumns / 8][4];

#ifdef __CUDACC_RTC__
// An mbarrier. Each of its phases ends with `count` arrivals.
INLINE void set_up_barrier(u64* barrier, u32 count) {
  asm volatile("mbarrier.init.shared.b64 [%0], %1;" : : "r"(shared_address(barrier)), "r"(count) : "memory");
}

INLINE void arrive(u64* barrier) {
  asm volatile("mbarrier.arrive.shared.b64 _, [%0];" : : "r"(shared_address(barrier)) : "memory");
}

// Arrives once the thread's copies so far have.
INLINE void arrive_after_copies(u64* barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" : : "r"(shared_address(barrier)) : "memory");
}

// Until the latest phase of this parity has ended. At first, that holds for 1.
INLINE void wait_for_phase(u64* barrier, u32 parity) {
  asm volatile(
      "{ .reg .pred ended; again: mbarrier.try_wait.parity.shared.b64 ended, [%0], %1; @!ended bra again; }"
      :
      : "r"(shared_address(barrier)), "r"(parity)
      : "memory");
}

template <int kRegisters, bool kGrows>
INLINE void set_warpgroup_registers() {
  if constexpr (kGrows) asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" : : "n"(kRegisters));
  if constexpr (!kGrows) asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" : : "n"(kRegisters));
}

// Lets wgmma see what copies have put in shared memory.
INLINE void publish_copies() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// A batch of products starts after the first, and ends with the second.
INLINE void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
INLINE void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int kPending>
INLINE void wait_for_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" : : "n"(kPending) : "memory");
}

// The inverse of load_matrices().
INLINE void store_matrices(u16* row, const u32 (&m)[4]) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
               :
               : "r"(shared_address(row)), "r"(m[0]), "r"(m[1]), "r"(m[2]), "r"(m[3])
               : "memory");
}

// Keeps the compiler from moving a register's uses across the calls above.
INLINE void pin(f32& sum) { asm volatile("" : "+f"(sum) : : "memory"); }
INLINE void pin(i32& sum) { asm volatile("" : "+r"(sum) : : "memory"); }
INLINE void pin(u32& fragment) { asm volatile("" : "+r"(fragment) : : "memory"); }

// clang-format off
#define SUMS_OF_8(c, i) c(sums[i][0]), c(sums[i][1]), c(sums[i][2]), c(sums[i][3])
#define SUMS_OF_32(c, i) SUMS_OF_8(c, i), SUMS_OF_8(c, i + 1), SUMS_OF_8(c, i + 2), SUMS_OF_8(c, i + 3)
#define SUMS_32(c) SUMS_OF_32(c, 0)
#define SUMS_64(c) SUMS_32(c), SUMS_OF_32(c, 4)
#define SUMS_96(c) SUMS_64(c), SUMS_OF_32(c, 8)
#define SUMS_128(c) SUMS_96(c), SUMS_OF_32(c, 12)
#define PLACES_32 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define PLACES_64 PLACES_32 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define PLACES_96 PLACES_64 ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47"
#define PLACES_128 PLACES_96 ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define WGMMA_OF(types, constraint, columns, flag, factors, ...)                                             \
  asm volatile("{ .reg .pred adds; setp.ne.b32 adds, " flag ", 0; wgmma.mma_async.sync.aligned.m64n"         \
               #columns types " {" PLACES_##columns "}, " factors "; }"                                      \
               : SUMS_##columns(constraint) : "r"(+adds), __VA_ARGS__)
#define WGMMA(...)                                                                                           \
  if constexpr (kIsF16) WGMMA_OF("k16.f32.f16.f16", "+f", __VA_ARGS__);                                      \
  else WGMMA_OF("k16.f32.bf16.bf16", "+f", __VA_ARGS__)
#define BYTE_WGMMA(...) WGMMA_OF("k32.s32.u8.s8", "+r", __VA_ARGS__)
#define TF32_WGMMA(...) WGMMA_OF("k8.f32.tf32.tf32", "+f", __VA_ARGS__, "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]))
#define WGMMA_OF_PANELS(wgmma, settings)                                                                     \
  if constexpr (kEighths == 4) { wgmma(32, "%16", "%17, %18, adds" settings, "l"(a), "l"(b)); }              \
  if constexpr (kEighths == 8) { wgmma(64, "%32", "%33, %34, adds" settings, "l"(a), "l"(b)); }              \
  if constexpr (kEighths == 12) { wgmma(96, "%48", "%49, %50, adds" settings, "l"(a), "l"(b)); }             \
  if constexpr (kEighths == 16) { wgmma(128, "%64", "%65, %66, adds" settings, "l"(a), "l"(b)); }
// clang-format on

// Starts sums[64 x 64] (+)= a[64 x 16] * b[16 x 64], of which each warp has 16 rows, laid out as for mma. The
// panel `b` is stored as [column][depth], or with kRowMajor as [depth][column].
template <bool kIsF16, bool kRowMajor>
INLINE void start_product(PanelSums& sums, bool adds, const u32 (&a)[4], u64 b) {
  WGMMA(64, "%32", "{%33, %34, %35, %36}, %37, adds, 1, 1, %38", "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]),
        "l"(b), "n"(+kRowMajor));
}

// For 32, 64, 96 or 128 columns, with `a` in a panel too, as [row][depth], and `b` as [column][depth].
template <bool kIsF16, int kEighths>
INLINE void start_product_of_panels(f32 (&sums)[kEighths][4], bool adds, u64 a, u64 b) {
  WGMMA_OF_PANELS(WGMMA, ", 1, 1, 0, 0")
}

// Likewise, of u8 by i8 over a depth of 32.
template <int kEighths>
INLINE void start_product_of_byte_panels(i32 (&sums)[kEighths][4], bool adds, u64 a, u64 b) {
  WGMMA_OF_PANELS(BYTE_WGMMA, "")
}

// For 32 or 64 columns of TF32 over a depth of 8, with `a` in registers.
template <int kEighths>
INLINE void start_tf32_product(f32 (&sums)[kEighths][4], bool adds, const u32 (&a)[4], u64 b) {
  if constexpr (kEighths == 4) TF32_WGMMA(32, "%16", "{%18, %19, %20, %21}, %17, adds, 1, 1", "l"(b));
  if constexpr (kEighths == 8) TF32_WGMMA(64, "%32", "{%34, %35, %36, %37}, %33, adds, 1, 1", "l"(b));
}
#endif

INLINE void arrive_as_warp(u64* barrier) {
  __syncwarp();
  if (lane_id() == 0) arrive(barrier);
}

template <class T, int N>
INLINE void pin(T (&registers)[N]) {
  LANES(N) pin(registers[l]);
}

// A place in a ring of stages, and the parity of the lap.
template <int kStages>
struct RingPosition {
  u32 stage = 0, lap = 0;

  INLINE void advance() {
    if (++stage == kStages) stage = 0, lap ^= 1;
  }
};
