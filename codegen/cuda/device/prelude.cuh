// Types and helpers that every kernel has. What is in PTX here and in the other files, under __CUDACC_RTC__,
// the simulator defines in C++.
#pragma once

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;
typedef unsigned short f16;
typedef unsigned short bf16;
typedef float f32;
typedef double f64;

#define INLINE __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define LANES(count) UNROLL for (u32 l = 0; l < count; ++l)

// Neighbouring elements, moved in accesses of up to 16 bytes.
template <class T, int N>
struct __align__(sizeof(T) * (N & -N) < 16 ? sizeof(T) * (N & -N) : 16) Vec {
  T lane[N];
  INLINE T& operator[](int l) { return lane[l]; }
  INLINE T operator[](int l) const { return lane[l]; }
};

template <int N, class T>
INLINE Vec<T, N> load(const T* from) {
  return *(const Vec<T, N>*)from;
}

template <int N, class T>
INLINE void store(T* to, Vec<T, N> value) {
  *(Vec<T, N>*)to = value;
}

template <class T, int N>
INLINE Vec<T, N> splat(T value) {
  Vec<T, N> all;
  LANES(N) all[l] = value;
  return all;
}

#ifdef __CUDACC_RTC__
INLINE f32 f16_to_f32(f16 x) {
  f32 y;
  asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x));
  return y;
}

INLINE f16 f32_to_f16(f32 x) {
  f16 y;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x));
  return y;
}

INLINE f32 quick_reciprocal(f32 x) {
  f32 y;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

INLINE f32 quick_exp2(f32 x) {
  f32 y;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}
#endif

INLINE f32 bf16_to_f32(bf16 x) { return __uint_as_float((u32)x << 16); }

INLINE bf16 f32_to_bf16(f32 x) {
#if __CUDA_ARCH__ >= 800
  bf16 y;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(y) : "f"(x));
  return y;
#else
  const u32 bits = __float_as_uint(x);
  return x != x ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
}

// A kernel may be started before the one ahead of it ends. It lets the next one start too, and waits here
// before it touches any memory but constants.
INLINE void wait_for_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents; griddepcontrol.wait;" ::: "memory");
#endif
}

// Into the second-level cache, which is coherent. So it may come before wait_for_previous_kernel(). The start
// and the size are multiples of 16.
INLINE void prefetch_bytes(const void* start, u32 bytes) {
#if __CUDA_ARCH__ >= 900 && __CUDACC_VER_MAJOR__ >= 12
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;"
               :
               : "l"(__cvta_generic_to_global(start)), "r"(bytes));
#endif
}

// A buffer that an earlier kernel writes. If the compiler could see that this one only reads it, it would use
// the read-only cache, and feel free to move those loads above wait_for_previous_kernel().
template <class T>
struct Input {
  const T* address;
  INLINE operator const T*() const {
#if __CUDA_ARCH__ >= 900
    u64 hidden = __cvta_generic_to_global(address);
    asm("" : "+l"(hidden));
    return (const T*)__cvta_global_to_generic(hidden);
#else
    return address;
#endif
  }
};

// For kernels on f16 or bf16, which erff would keep from reaching the memory's speed. It is 1 - 2^(x p(x)),
// with p a minimax fit on [0, 4]; the relative error is below 3e-5, a sixteenth of f16's rounding.
INLINE f32 erf_for_halves(f32 x) {
  const f32 t = fminf(fabsf(x), 4.0f);
  const f32 upper = ((2.11058838e-4f * t - 3.91011363e-3f) * t + 3.10799536e-2f) * t - 0.149605197f;
  const f32 p = (upper * t - 0.918267281f) * t - 1.62791072f;
  return fabsf(x) >= 0.0078125f ? copysignf(1 - quick_exp2(t * p), x) : 1.12837917f * x;
}

// Likewise, these two are within a hundredth of f16's rounding. The divisor is 1 or more.
INLINE f32 exp_for_halves(f32 x) { return exp2f(x * 1.44269504f); }
INLINE f32 divide_by_logistic(f32 a, f32 b) { return a * quick_reciprocal(b); }

// Where it is added to 1, a subnormal result would make no difference.
INLINE f32 exp_beside_one(f32 x) { return quick_exp2(x * 1.44269504f); }

// Within a sixteenth of it.
INLINE f32 expm1_for_halves(f32 x) { return fabsf(x) < 0.0078125f ? x * (1 + x / 2) : exp_for_halves(x) - 1; }

template <class T>
INLINE T maximum(T a, T b) {
  return a > b || a != a ? a : b;
}

template <class T>
INLINE T minimum(T a, T b) {
  return a < b || a != a ? a : b;
}

// For reductions, which may give either of two zeros. One instruction then does for three.
INLINE f32 largest_of(f32 a, f32 b) {
#if __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
#else
  return maximum(a, b);
#endif
}

INLINE i64 wrapped(i64 index, i64 extent) { return index < 0 ? index + extent : index; }

template <class T>
INLINE bool is_minus_one(T x) {
  return x < 0 && x == (T)-1;
}

template <class T>
INLINE T divide(T a, T b) {
  return b == 0 ? 0 : is_minus_one(b) ? (T)(0 - (u64)a) : a / b;
}

template <class T>
INLINE T modulo(T a, T b) {
  return b == 0 || is_minus_one(b) ? 0 : a % b;
}

template <class T>
INLINE T shift_left(T a, T n) {
  return (u64)n < 8 * sizeof(T) ? (T)((u64)a << n) : 0;
}

template <class T>
INLINE T shift_right(T a, T n) {
  return (u64)n < 8 * sizeof(T) ? a >> n : a < 0 ? (T)-1 : 0;
}

template <class T, class F>
INLINE T saturate(F x, T low, T high) {
  return x != x ? 0 : x <= (F)low ? low : x >= (F)high ? high : (T)x;
}

#ifdef __CUDA_ARCH__
template <>
INLINE u8 saturate(f32 x, u8, u8) {
  u32 y;
  asm("cvt.rzi.u8.f32 %0, %1;" : "=r"(y) : "f"(x));
  return y;
}

template <>
INLINE i8 saturate(f32 x, i8, i8) {
  i32 y;
  asm("cvt.rzi.s8.f32 %0, %1;" : "=r"(y) : "f"(x));
  return y;
}
#endif

// rintf(x / scale), exactly up to 2^22, for codes that saturate long before. A division would take a slow
// path for each 0. One step of correction makes the product with the inverse right (Markstein, 1990).
// Whatever depends on the scale alone is computed once.
INLINE f32 quantization_steps(f32 x, f32 scale) {
  constexpr f32 kRounder = 0x1.8p23f, kLargest = 0x1.fffffep127f;
  const f32 range = fabsf(scale) < 0x1p-60f ? 0x1p64f : fabsf(scale) > 0x1p60f ? 0x1p-64f : 1;
  const f32 dividend = x * range, inverse = 1 / (scale * range);
  const f32 divisor = fminf(fmaxf(scale * range, -kLargest), kLargest);
  const f32 estimate = __fmul_rn(dividend, inverse);
  const f32 quotient = fmaf(fmaf(-estimate, divisor, dividend), inverse, estimate);
  return fabsf(estimate) < 0x1p22f ? __fadd_rn(quotient, kRounder) - kRounder : estimate;
}

template <class To, class From>
INLINE To bit_cast(From x) {
  union {
    From from;
    To to;
  } both = {x};
  return both.to;
}

// What a load under a condition gives: zeros unless it is wanted. Narrow elements stay in their words, since
// the compiler would otherwise unpack them under that condition too, and so wait for each load in turn.
template <class T, int N, bool kInWords = sizeof(T) < 4 && alignof(Vec<T, N>) >= 4>
struct Fetched {
  Vec<T, N> loaded;

  static INLINE Fetched from(const T* address, bool is_wanted) {
    return {is_wanted ? load<N>(address) : Vec<T, N>{}};
  }
  INLINE Vec<T, N> elements() const { return loaded; }
};

template <class T, int N>
struct Fetched<T, N, true> {
  static constexpr int kWords = sizeof(Vec<T, N>) / 4;
  Vec<u32, kWords> words;

  static INLINE Fetched from(const T* address, bool is_wanted) {
    Fetched fetched{is_wanted ? load<kWords>((const u32*)address) : Vec<u32, kWords>{}};
#ifdef __CUDACC_RTC__
    LANES(kWords) asm("" : "+r"(fetched.words[l]));
#endif
    return fetched;
  }
  INLINE Vec<T, N> elements() const { return bit_cast<Vec<T, N>>(words); }
};
