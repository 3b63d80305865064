// What CUDA C++ has built in, for the host's compiler. No system header: those would triple the time of a
// compile.
#include "kernel_abi.h"

#define __global__
#define __device__
#define __host__
#define __constant__ const
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __cluster_dims__(blocks)
#define __align__(bytes) __attribute__((aligned(bytes)))

// Blocks take turns at it, and nothing else of a module lies in its zeroed data.
#define __shared__ static
extern "C" __attribute__((visibility("hidden"))) char __bss_start[], _end[];
__attribute__((used, aligned(16))) static char aligns_zeroed_data;

#define SIMULATOR_EXPORT extern "C" __attribute__((visibility("default")))
SIMULATOR_EXPORT graphrun::simulator::RunningThread simulated_thread;
graphrun::simulator::RunningThread simulated_thread = {__bss_start, _end, SIMULATOR_NEEDS_FIBERS};

using size_t = decltype(sizeof 0);

static const graphrun::simulator::Index3& threadIdx = simulated_thread.thread;
static const graphrun::simulator::Index3& blockIdx = simulated_thread.block;
static const graphrun::simulator::Index3& blockDim = simulated_thread.block_size;
static const graphrun::simulator::Index3& gridDim = simulated_thread.grid_size;
constexpr int warpSize = 32;

/// Stands for an `extern __shared__` array.
inline unsigned char* dynamic_shared() {
  return static_cast<unsigned char*>(simulated_thread.dynamic_shared);
}

namespace simulated {

template <class To, class From>
To bits_as(From value) {
  To result{};
  __builtin_memcpy(&result, &value, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return result;
}

inline unsigned lane() { return (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % 32; }

template <class T>
T read_lane(unsigned mask, T value, unsigned source) {
  return bits_as<T>(simulated_thread.exchange(mask, bits_as<unsigned long long>(value), source));
}

// Braces evaluate their elements in order, which a call's parentheses do not.
struct Call {
  template <class... Parameters>
  Call(void (*kernel)(Parameters...), Parameters... values) {
    kernel(values...);
  }
};

template <class Parameter>
Parameter take_parameter(const unsigned long long*& values) {
  static_assert(sizeof(Parameter) == 8 || sizeof(Parameter) == 128, "a pointer, a long long or a tensor map");
  Parameter value;
  __builtin_memcpy(&value, values, sizeof value);
  values += sizeof value / 8;
  return value;
}

template <class... Parameters>
void call(void (*kernel)(Parameters...), const unsigned long long* values) {
  Call{kernel, take_parameter<Parameters>(values)...};
}

template <class... Parameters>
constexpr unsigned kParameterBytes[] = {sizeof(Parameters)..., 0};

template <class... Parameters>
constexpr const unsigned* parameter_bytes(void (*)(Parameters...)) {
  return kParameterBytes<Parameters...>;
}

constexpr unsigned thread_limit(unsigned threads = 1024, unsigned /*blocks*/ = 1) { return threads; }

}  // namespace simulated

#define SIMULATOR_KERNEL(name, cluster_blocks, ...)                                                      \
  static void simulated_call_##name(const unsigned long long* values) { simulated::call(name, values); } \
  SIMULATOR_EXPORT const graphrun::simulator::KernelEntry simulated_##name = {                           \
      simulated_call_##name, simulated::parameter_bytes(name), simulated::thread_limit(__VA_ARGS__),     \
      cluster_blocks};

// Barriers, shuffles and atomics

#define __syncthreads() simulated_thread.barrier(__LINE__)
inline void __syncwarp(unsigned mask = ~0u) { simulated::read_lane(mask, 0, simulated::lane()); }
inline void __threadfence() {}

inline void post(unsigned* to, unsigned word) { *to = word; }
inline void poll(unsigned (&run)[4], const unsigned* from) {
  struct alignas(16) Run {
    unsigned words[4];
  };
  for (int i = 0; i < 4; ++i) run[i] = reinterpret_cast<const Run*>(from)->words[i];
}
inline void let_other_blocks_run() { simulated_thread.pause_block(); }

#define sync_cluster() simulated_thread.cluster_barrier(__LINE__)
template <class T>
T* in_block(T* shared, unsigned rank) {
  return static_cast<T*>(simulated_thread.in_block(shared, rank));
}

template <class T>
auto __shfl_sync(unsigned mask, T value, int source, int width = 32) {
  return simulated::read_lane(mask, +value, simulated::lane() / width * width + unsigned(source) % width);
}
template <class T>
auto __shfl_xor_sync(unsigned mask, T value, int flip, int width = 32) {
  const unsigned lane = simulated::lane();
  return simulated::read_lane(mask, +value, (lane ^ flip) / width > lane / width ? lane : lane ^ flip);
}
template <class T>
auto __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32) {
  const unsigned lane = simulated::lane();
  return simulated::read_lane(mask, +value, lane % width + delta < width ? lane + delta : lane);
}
template <class T>
auto __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32) {
  const unsigned lane = simulated::lane();
  return simulated::read_lane(mask, +value, lane % width >= delta ? lane - delta : lane);
}

inline unsigned __ballot_sync(unsigned mask, int predicate) {
  unsigned bits = unsigned(predicate != 0) << simulated::lane();
  for (int flip = 16; flip > 0; flip /= 2) bits |= __shfl_xor_sync(mask, bits, flip);
  return bits;
}

#define SIMULATOR_ATOMIC(name, result)       \
  template <class T, class U>                \
  T name(T* address, U operand) {            \
    const T old = *address, value = operand; \
    *address = result;                       \
    return old;                              \
  }
SIMULATOR_ATOMIC(atomicAdd, old + value)
SIMULATOR_ATOMIC(atomicOr, old | value)
SIMULATOR_ATOMIC(atomicExch, value)
SIMULATOR_ATOMIC(atomicMin, (value < old ? value : old))
SIMULATOR_ATOMIC(atomicMax, (value > old ? value : old))

template <class T, class U, class V>
T atomicCAS(T* address, U expected, V value) {
  const T old = *address;
  if (old == T(expected)) *address = value;
  return old;
}

// Vectors and bits

#define SIMULATOR_VECTORS(name, T)                                                 \
  struct __align__(2 * sizeof(T)) name##2 { T x, y; };                             \
  struct __align__(sizeof(T) == 8 ? 16 : 4 * sizeof(T)) name##4 { T x, y, z, w; }; \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }                       \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
SIMULATOR_VECTORS(uchar, unsigned char)
SIMULATOR_VECTORS(ushort, unsigned short)
SIMULATOR_VECTORS(int, int)
SIMULATOR_VECTORS(uint, unsigned)
SIMULATOR_VECTORS(longlong, long long)
SIMULATOR_VECTORS(ulonglong, unsigned long long)
SIMULATOR_VECTORS(float, float)
SIMULATOR_VECTORS(double, double)

template <class T>
T __ldg(const T* address) {
  return *address;
}

inline float __int_as_float(int bits) { return simulated::bits_as<float>(bits); }
inline float __uint_as_float(unsigned bits) { return simulated::bits_as<float>(bits); }
inline double __longlong_as_double(long long bits) { return simulated::bits_as<double>(bits); }
inline int __float_as_int(float value) { return simulated::bits_as<int>(value); }
inline unsigned __float_as_uint(float value) { return simulated::bits_as<unsigned>(value); }
inline long long __double_as_longlong(double value) { return simulated::bits_as<long long>(value); }

// The built-in one would call libgcc, which a module is not linked with.
inline int __popcll(unsigned long long bits) { return bits == 0 ? 0 : 1 + __popcll(bits & (bits - 1)); }
inline int __popc(unsigned bits) { return __popcll(bits); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline int __clz(int bits) { return bits ? __builtin_clz(bits) : 32; }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }

// Arithmetic

#define SIMULATOR_UNARY(name)      \
  extern "C" double name(double);  \
  extern "C" float name##f(float); \
  inline float name(float x) { return name##f(x); }
#define SIMULATOR_BINARY(name)            \
  extern "C" double name(double, double); \
  extern "C" float name##f(float, float); \
  inline float name(float x, float y) { return name##f(x, y); }
// clang-format off
SIMULATOR_UNARY(fabs) SIMULATOR_UNARY(sqrt) SIMULATOR_UNARY(cbrt) SIMULATOR_UNARY(exp) SIMULATOR_UNARY(exp2)
SIMULATOR_UNARY(expm1) SIMULATOR_UNARY(log) SIMULATOR_UNARY(log2) SIMULATOR_UNARY(log10) SIMULATOR_UNARY(log1p)
SIMULATOR_UNARY(sin) SIMULATOR_UNARY(cos) SIMULATOR_UNARY(tan) SIMULATOR_UNARY(asin) SIMULATOR_UNARY(acos)
SIMULATOR_UNARY(atan) SIMULATOR_UNARY(sinh) SIMULATOR_UNARY(cosh) SIMULATOR_UNARY(tanh) SIMULATOR_UNARY(asinh)
SIMULATOR_UNARY(acosh) SIMULATOR_UNARY(atanh) SIMULATOR_UNARY(erf) SIMULATOR_UNARY(erfc) SIMULATOR_UNARY(lgamma)
SIMULATOR_UNARY(tgamma) SIMULATOR_UNARY(floor) SIMULATOR_UNARY(ceil) SIMULATOR_UNARY(trunc) SIMULATOR_UNARY(round)
SIMULATOR_UNARY(rint) SIMULATOR_UNARY(nearbyint)
SIMULATOR_BINARY(pow) SIMULATOR_BINARY(atan2) SIMULATOR_BINARY(fmod) SIMULATOR_BINARY(remainder)
SIMULATOR_BINARY(fmin) SIMULATOR_BINARY(fmax) SIMULATOR_BINARY(copysign) SIMULATOR_BINARY(hypot)
extern "C" double fma(double, double, double);
// clang-format on
extern "C" float fmaf(float, float, float);
inline float fma(float a, float b, float c) { return fmaf(a, b, c); }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline float rsqrt(float x) { return rsqrtf(x); }
inline double rsqrt(double x) { return 1 / sqrt(x); }

inline float quick_exp2(float x) { return exp2f(x); }
inline float __logf(float x) { return logf(x); }
inline float quick_reciprocal(float x) { return 1 / x; }
inline float __frcp_rn(float x) { return 1 / x; }
inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fsub_rn(float a, float b) { return a - b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline double __dadd_rn(double a, double b) { return a + b; }
inline double __dsub_rn(double a, double b) { return a - b; }
inline double __dmul_rn(double a, double b) { return a * b; }

inline bool isnan(double x) { return __builtin_isnan(x); }
inline bool isinf(double x) { return __builtin_isinf(x); }
inline bool isfinite(double x) { return __builtin_isfinite(x); }
inline bool signbit(double x) { return __builtin_signbit(x); }

// For floats these pass over a NaN, as CUDA's do.
template <class T, class U>
auto min(T a, U b) -> decltype(a + b) {
  return b < a || a != a ? b : a;
}
template <class T, class U>
auto max(T a, U b) -> decltype(a + b) {
  return b > a || a != a ? b : a;
}

// What generated source defines in PTX, under #ifdef __CUDACC_RTC__

inline float f16_to_f32(unsigned short half) {
  const int exponent = half >> 10 & 31, fraction = half & 1023;
  const float magnitude = exponent == 31  ? __int_as_float(0x7f800000 | fraction << 13)
                          : exponent == 0 ? fraction * 0x1p-24f
                                          : __int_as_float((exponent + 112) << 23 | fraction << 13);
  return half >> 15 ? -magnitude : magnitude;
}

inline unsigned short f32_to_f16(float value) {
  if (value != value) return 0x7fff;
  const unsigned sign = __float_as_uint(value) >> 16 & 0x8000;
  const float magnitude = fabsf(value);
  if (magnitude >= 65520) return sign | 0x7c00;
  // Scaled so that a unit is the last place kept; a carry out of the fraction lands in the exponent.
  const int exponent = max((__float_as_int(magnitude) >> 23) - 127, -14);
  return sign | (((exponent + 14) << 10) + int(rintf(magnitude * __int_as_float((137 - exponent) << 23))));
}

inline void copy_async(void* to, const void* from, bool valid) {
  *static_cast<uint4*>(to) = valid ? *static_cast<const uint4*>(from) : uint4{};
}
template <int kBytes>
void copy_short_async(void* to, const void* from, bool valid) {
  struct alignas(kBytes) Run {
    char bytes[kBytes];
  };
  *static_cast<Run*>(to) = valid ? *static_cast<const Run*>(from) : Run{};
}
inline void commit_copies() {}
template <int>
void wait_for_copies() {}

inline void load_matrices(unsigned (&matrices)[4], const unsigned short* row) {
  const unsigned lane = simulated::lane();
  for (int i = 0; i < 4; ++i) {
    const uint4 whole = *reinterpret_cast<const uint4*>(simulated::read_lane(~0u, row, 8 * i + lane / 4));
    matrices[i] = (&whole.x)[lane % 4];
  }
}

inline void load_matrices_transposed(unsigned (&matrices)[4], const unsigned short* row) {
  const unsigned lane = simulated::lane();
  for (int i = 0; i < 4; ++i) {
    const unsigned low = simulated::read_lane(~0u, row, 8 * i + lane % 4 * 2)[lane / 4];
    matrices[i] = low | unsigned(simulated::read_lane(~0u, row, 8 * i + lane % 4 * 2 + 1)[lane / 4]) << 16;
  }
}

namespace simulated {

/// mma.m16n8. Each lane shows the others where its fragments are, and they read what they need. `product`
/// takes a Piece of each operand.
template <class Piece = unsigned short, class Sum, class Product>
void multiply_add(Sum (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1, Product product) {
  constexpr unsigned kInWord = sizeof(unsigned) / sizeof(Piece);
  const unsigned fragments[6] = {a[0], a[1], a[2], a[3], b0, b1};
  const auto pieces_of = [&](unsigned source) {
    return reinterpret_cast<const Piece*>(read_lane(~0u, +fragments, source));
  };
  for (unsigned pair = 0; pair < 4; ++pair) {
    const Piece* rows = pieces_of(lane() / 4 * 4 + pair);
    for (unsigned column = 0; column < 2; ++column) {
      const Piece* b = pieces_of((lane() % 4 * 2 + column) * 4 + pair) + 4 * kInWord;
      for (unsigned k = 0; k < 2 * kInWord; ++k) {
        const Piece* upper = rows + k / kInWord * 2 * kInWord + k % kInWord;
        sums[column] += product(upper[0], b[k]);
        sums[2 + column] += product(upper[kInWord], b[k]);
      }
    }
  }
  __syncwarp();
}

inline float as_tf32(unsigned bits) { return __uint_as_float(bits & 0xffffe000); }

}  // namespace simulated

inline void multiply_add_f16(float (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  simulated::multiply_add(sums, a, b0, b1,
                          [](unsigned short x, unsigned short y) { return f16_to_f32(x) * f16_to_f32(y); });
}
inline void multiply_add_bf16(float (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  simulated::multiply_add(sums, a, b0, b1, [](unsigned x, unsigned y) {
    return __uint_as_float(x << 16) * __uint_as_float(y << 16);
  });
}
inline void multiply_add_tf32(float (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  simulated::multiply_add<unsigned>(
      sums, a, b0, b1, [](unsigned x, unsigned y) { return simulated::as_tf32(x) * simulated::as_tf32(y); });
}
inline void multiply_add_bytes(int (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  simulated::multiply_add(sums, a, b0, b1, [](int x, int y) {
    return (x & 255) * static_cast<signed char>(y) + (x >> 8) * static_cast<signed char>(y >> 8);
  });
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  const unsigned long long bytes = static_cast<unsigned long long>(high) << 32 | low;
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) result |= unsigned(bytes >> 8 * (selector >> 4 * i & 7) & 255) << 8 * i;
  return result;
}

inline unsigned decode_f16_pair(unsigned bits, unsigned mask, unsigned base, unsigned offset) {
  unsigned pair = 0;
  for (int shift = 0; shift < 32; shift += 16) {
    const float level = f16_to_f32(((bits & mask) | base) >> shift) - f16_to_f32(offset >> shift);
    pair |= unsigned(f32_to_f16(level)) << shift;
  }
  return pair;
}

inline unsigned multiply_f16_pair(unsigned pair, unsigned factors) {
  unsigned products = 0;
  for (int shift = 0; shift < 32; shift += 16)
    products |= unsigned(f32_to_f16(f16_to_f32(pair >> shift) * f16_to_f32(factors >> shift))) << shift;
  return products;
}
