// The shim, and what compute capability 9.0 adds: mbarriers, the copy engine and wgmma. Copies and products
// are done at once.
#include "shim.h"
#include "tensor_map.h"

inline float __fmul_rz(float a, float b) {
  const float nearest = a * b;
  return fabs(nearest) > fabs(double(a) * b) ? __int_as_float(__float_as_int(nearest) - 1) : nearest;
}

inline unsigned shared_address(const void* pointer) {
  return static_cast<const unsigned char*>(pointer) - dynamic_shared();
}

namespace simulated {

struct Barrier {
  unsigned short count : 15, phase : 1, arrived;
  int awaited_bytes;

  void end_phase_if_complete() {
    if (arrived == count && awaited_bytes == 0) arrived = 0, phase = !phase;
  }
};

/// Of the operand that a descriptor gives, with the 128-byte swizzle.
inline unsigned short panel_element(unsigned long long descriptor, unsigned row, unsigned column) {
  const unsigned address =
      (descriptor & 0x3fff) * 16 + row / 8 * (descriptor >> 32 & 0x3fff) * 16 + row % 8 * 128 + column * 2;
  return *reinterpret_cast<const unsigned short*>(dynamic_shared() + (address ^ (address >> 3 & 0x70)));
}

/// left(half, k) is of the lane's upper or lower row.
template <bool kIsF16, bool kRowMajor, int kEighths, class Left>
void multiply_panel(float (&sums)[kEighths][4], bool adds, Left left, unsigned long long b) {
  const auto widen = [](unsigned short x) {
    return kIsF16 ? f16_to_f32(x) : __uint_as_float(unsigned(x) << 16);
  };
  float rows[2][16];
  for (unsigned i = 0; i < 32; ++i) rows[i / 16][i % 16] = widen(left(i / 16, i % 16));
  for (unsigned i = 0; i < 2 * kEighths; ++i) {
    const unsigned column = i / 2 * 8 + lane() % 4 * 2 + i % 2;
    float &upper = sums[i / 2][i % 2], &lower = sums[i / 2][2 + i % 2];
    if (!adds) upper = lower = 0;
    for (unsigned k = 0; k < 16; ++k) {
      const float right = widen(kRowMajor ? panel_element(b, k, column) : panel_element(b, column, k));
      upper += rows[0][k] * right;
      lower += rows[1][k] * right;
    }
  }
}

}  // namespace simulated

inline void set_up_barrier(unsigned long long* barrier, unsigned short count) {
  *reinterpret_cast<simulated::Barrier*>(barrier) = {count, 0, 0, 0};
}

inline void arrive(unsigned long long* barrier) {
  auto& state = *reinterpret_cast<simulated::Barrier*>(barrier);
  ++state.arrived;
  state.end_phase_if_complete();
}

inline void arrive_after_copies(unsigned long long* barrier) { arrive(barrier); }

inline void wait_for_phase(unsigned long long* barrier, unsigned parity) {
  while (reinterpret_cast<simulated::Barrier*>(barrier)->phase == parity) simulated_thread.pause();
}

#define __grid_constant__

union TensorMap {
  graphrun::simulator::TensorMap fields;
  char bytes[128];
};

inline void prefetch_map(const TensorMap&) {}

inline void expect_bytes(unsigned long long* barrier, unsigned bytes) {
  reinterpret_cast<simulated::Barrier*>(barrier)->awaited_bytes += bytes;
  arrive(barrier);
}

namespace simulated {

/// `advance` moves the coordinates on to the panel's next row.
template <int kRank, class Advance>
void fill_panel(void* to, unsigned long long* barrier, const TensorMap& map, int (&at)[kRank],
                Advance advance) {
  if (shared_address(to) % 1024 != 0) __builtin_trap();
  for (unsigned row = 0; row < map.fields.rows; ++row, advance()) {
    const char* from = map.fields.address;
    bool is_inside = true;
    for (int axis = 1; axis < kRank; ++axis) {
      is_inside &= unsigned(at[axis]) < map.fields.extents[axis];
      from += at[axis] * map.fields.strides[axis - 1];
    }
    for (unsigned column = 0; column < 64; ++column) {
      static_cast<unsigned short*>(to)[row * 64 + (column ^ row % 8 * 8)] =
          is_inside && at[0] + column < map.fields.extents[0]
              ? reinterpret_cast<const unsigned short*>(from)[at[0] + column]
              : 0;
    }
  }
  reinterpret_cast<Barrier*>(barrier)->awaited_bytes -= map.fields.rows * 128;
  reinterpret_cast<Barrier*>(barrier)->end_phase_if_complete();
}

}  // namespace simulated

template <int kRank>
void copy_panel(void* to, unsigned long long* barrier, const TensorMap& map, const int (&first)[kRank]) {
  int at[kRank];
  __builtin_memcpy(at, first, sizeof at);
  simulated::fill_panel(to, barrier, map, at, [&] { ++at[1]; });
}

template <int kRank>
void copy_windows(void* to, unsigned long long* barrier, const TensorMap& map, const int (&first)[kRank],
                  const unsigned short (&tap)[kRank - 2]) {
  int at[kRank];
  __builtin_memcpy(at, first, sizeof at);
  for (int i = 0; i < kRank - 2; ++i) at[i + 1] += tap[i];
  simulated::fill_panel(to, barrier, map, at, [&] {
    for (int i = 0; i < kRank - 2; ++i) {
      at[i + 1] += map.fields.steps[i];
      if (at[i + 1] - tap[i] < int(map.fields.extents[i + 1]) + map.fields.upper[i]) return;
      at[i + 1] = map.fields.lower[i] + tap[i];
    }
    ++at[kRank - 1];
  });
}

inline void store_matrices(unsigned short* row, const unsigned (&m)[4]) {
  for (unsigned i = 0; i < 4; ++i) {
    const auto start =
        __shfl_sync(~0u, reinterpret_cast<unsigned long long>(row), 8 * i + simulated::lane() / 4);
    reinterpret_cast<unsigned*>(start)[simulated::lane() % 4] = m[i];
  }
}

inline float quick_tanh(float x) { return tanhf(x); }

template <int, bool>
void set_warpgroup_registers() {}
inline void publish_copies() {}
inline void begin_products() {}
inline void commit_products() {}
template <int>
void wait_for_products() {}
inline void pin(float&) {}
inline void pin(int&) {}
inline void pin(unsigned&) {}

template <bool kIsF16, bool kRowMajor>
void start_product(float (&sums)[8][4], bool adds, const unsigned (&a)[4], unsigned long long b) {
  unsigned pairs[4][4];
  for (unsigned i = 0; i < 16; ++i) pairs[i / 4][i % 4] = __shfl_sync(~0u, a[i % 4], i / 4, 4);
  const auto left = [&](unsigned half, unsigned k) {
    return pairs[k % 8 / 2][k / 8 * 2 + half] >> k % 2 * 16;
  };
  simulated::multiply_panel<kIsF16, kRowMajor>(sums, adds, left, b);
}

template <bool kIsF16, int kEighths>
void start_product_of_panels(float (&sums)[kEighths][4], bool adds, unsigned long long a,
                             unsigned long long b) {
  const auto left = [&](unsigned half, unsigned k) {
    return simulated::panel_element(a, threadIdx.x / 32 % 4 * 16 + half * 8 + simulated::lane() / 4, k);
  };
  simulated::multiply_panel<kIsF16, false>(sums, adds, left, b);
}

template <int kEighths>
void start_product_of_byte_panels(int (&sums)[kEighths][4], bool adds, unsigned long long a,
                                  unsigned long long b) {
  for (unsigned i = 0; i < 4 * kEighths; ++i) {
    const unsigned row = threadIdx.x / 32 % 4 * 16 + i / 2 % 2 * 8 + simulated::lane() / 4;
    const unsigned column = i / 4 * 8 + simulated::lane() % 4 * 2 + i % 2;
    int& sum = sums[i / 4][i % 4];
    if (!adds) sum = 0;
    for (unsigned k = 0; k < 16; ++k) {
      const int x = simulated::panel_element(a, row, k), y = simulated::panel_element(b, column, k);
      sum += (x & 255) * static_cast<signed char>(y) + (x >> 8) * static_cast<signed char>(y >> 8);
    }
  }
}

template <int kEighths>
void start_tf32_product(float (&sums)[kEighths][4], bool adds, const unsigned (&a)[4], unsigned long long b) {
  using simulated::as_tf32;
  float rows[2][8];
  for (unsigned i = 0; i < 16; ++i)
    rows[i / 8][i % 8] = as_tf32(__shfl_sync(~0u, a[i % 8 / 4 * 2 + i / 8], i % 4, 4));
  for (unsigned i = 0; i < 4 * kEighths; ++i) {
    const unsigned column = i / 4 * 8 + simulated::lane() % 4 * 2 + i % 2;
    double sum = adds ? sums[i / 4][i % 4] : 0;
    for (unsigned k = 0; k < 8; ++k) {
      const unsigned low = simulated::panel_element(b, column, 2 * k),
                     high = simulated::panel_element(b, column, 2 * k + 1);
      sum += double(rows[i / 2 % 2][k]) * as_tf32(high << 16 | low);
    }
    sums[i / 4][i % 4] = sum;
  }
}
