#pragma once

#include <cstdint>
#include <string>

namespace graphrun::codegen::cpu {

/// The instruction sets that code is generated for: x86-64 levels 1, 3 and 4.
enum class Isa : uint8_t { Sse2, Avx2, Avx512 };

/// "sse2", "avx2" or "avx512".
std::string to_string(Isa isa);

/// The best that this machine has, or less if the environment variable GRAPHRUN_CPU_ISA says so.
Isa host_isa();

constexpr int vector_bytes(Isa isa) { return 16 << static_cast<int>(isa); }
constexpr int float_lanes(Isa isa) { return vector_bytes(isa) / 4; }
constexpr int vector_registers(Isa isa) { return isa == Isa::Avx512 ? 32 : 16; }

inline constexpr int64_t kCacheLine = 64;

struct Machine {
  Isa isa = Isa::Sse2;
  int64_t cache_bytes = 0;  // the second level, of one core
  int threads = 1;
  bool gains_from_row_prefetch = false;
};

}  // namespace graphrun::codegen::cpu
