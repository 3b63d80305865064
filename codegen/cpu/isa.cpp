#include "codegen/cpu/isa.h"

#include <algorithm>
#include <cstdlib>

#include "graph/error.h"

namespace graphrun::codegen::cpu {
namespace {

// These tests also ask whether the operating system saves the registers.
Isa detect_isa() {
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("f16c") ||
      !__builtin_cpu_supports("bmi2")) {
    return Isa::Sse2;
  }
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  return has_avx512 ? Isa::Avx512 : Isa::Avx2;
}

}  // namespace

std::string to_string(Isa isa) { return isa == Isa::Avx512 ? "avx512" : isa == Isa::Avx2 ? "avx2" : "sse2"; }

Isa host_isa() {
  const char* cap = std::getenv("GRAPHRUN_CPU_ISA");
  if (cap == nullptr || *cap == '\0') return detect_isa();
  for (const Isa isa : {Isa::Sse2, Isa::Avx2, Isa::Avx512}) {
    if (to_string(isa) == cap) return std::min(isa, detect_isa());
  }
  fail_argument("GRAPHRUN_CPU_ISA is {}, but must be sse2, avx2 or avx512", quote(cap));
}

}  // namespace graphrun::codegen::cpu
