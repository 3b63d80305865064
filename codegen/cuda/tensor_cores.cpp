#include "codegen/cuda/tensor_cores.h"

#include "codegen/cuda/source.h"

namespace graphrun::codegen::cuda {

std::string async_copy_helpers() {
  return R"PTX(#ifdef __CUDACC_RTC__
extern __shared__ __align__(16) u8 dynamic_shared_bytes[];
INLINE u8* dynamic_shared() { return dynamic_shared_bytes; }
INLINE u32 shared_address(const void* pointer) { return (u32)__cvta_generic_to_shared(pointer); }

// Starts copying 16 bytes to shared memory, or zeros unless `valid`.
INLINE void copy_async(void* to, const void* from, bool valid) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" :: "r"(shared_address(to)), "l"(from), "r"(valid ? 16 : 0) : "memory");
}
INLINE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int kPending> INLINE void wait_for_copies() { asm volatile("cp.async.wait_group %0;" :: "n"(kPending) : "memory"); }
#endif

)PTX";
}

std::string tensor_core_helpers(DType half) {
  return fill_in(R"PTX(typedef $HALF Half;
INLINE u32 pack(f32 low, f32 high) {
#ifdef __CUDACC_RTC__
  u32 pair; asm("cvt.rn.$HALFx2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low)); return pair;
#else
  return f32_to_$HALF(low) | (u32)f32_to_$HALF(high) << 16;
#endif
}

#ifdef __CUDACC_RTC__
// Four 8 x 8 matrices; lane i points at row i % 8 of matrix i / 8.
INLINE void load_matrices(u32 (&m)[4], const Half* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3]) : "r"(shared_address(row)));
}
INLINE void load_matrices_transposed(u32 (&m)[4], const Half* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3]) : "r"(shared_address(row)));
}

// sums[16 x 8] += a[16 x 16] * b[16 x 8]
INLINE void multiply_add_$HALF(f32 (&sums)[4], const u32 (&a)[4], u32 b0, u32 b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.$HALF.$HALF.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}
#endif
#define multiply_add multiply_add_$HALF

)PTX",
                 {{"$HALF", to_string(half)}});
}

}  // namespace graphrun::codegen::cuda
