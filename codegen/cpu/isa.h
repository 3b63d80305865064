#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

namespace graphrun::codegen::cpu {

/// An extension of x86-64 that generated code may use. Each has a row in isa.cpp.
enum class Feature : uint8_t {
  Sse2,
  Avx2,
  Fma,
  F16c,
  Bmi2,
  Avx512,  // F, BW, DQ and VL
  AvxVnni,
  Avx512Vnni,
};

class Features {
 public:
  constexpr Features with(std::initializer_list<Feature> more) const {
    Features result = *this;
    for (const Feature feature : more) result.bits_ |= uint32_t{1} << static_cast<int>(feature);
    return result;
  }

  constexpr bool includes(Features other) const { return (bits_ & other.bits_) == other.bits_; }

 private:
  uint32_t bits_ = 0;
};

/// An instruction set that code is generated for. Emitters and schedules ask for its features and sizes, and
/// never which one it is.
struct Isa {
  std::string_view name;
  int vector_bytes = 0;
  int vector_registers = 0;
  Features features;

  constexpr bool has(Feature feature) const { return features.includes(Features().with({feature})); }
  constexpr int float_lanes() const { return vector_bytes / 4; }
};

// x86-64's levels 1, 3 and 4.
inline constexpr Isa kSse2{"sse2", 16, 16, Features().with({Feature::Sse2})};
inline constexpr Isa kAvx2{"avx2", 32, 16,
                           kSse2.features.with({Feature::Avx2, Feature::Fma, Feature::F16c, Feature::Bmi2})};
inline constexpr Isa kAvx512{"avx512", 64, 32, kAvx2.features.with({Feature::Avx512})};

// The same with dot products of bytes: from Alder Lake, and from Cascade Lake and Zen 4.
inline constexpr Isa kAvx2Vnni{"avx2_vnni", 32, 16, kAvx2.features.with({Feature::AvxVnni})};
inline constexpr Isa kAvx512Vnni{"avx512_vnni", 64, 32, kAvx512.features.with({Feature::Avx512Vnni})};

/// A machine uses the last of these whose features it has.
inline constexpr std::array kIsas{kSse2, kAvx2, kAvx2Vnni, kAvx512, kAvx512Vnni};

inline std::string to_string(const Isa& isa) { return std::string(isa.name); }

/// As LLVM spells them: "+sse2,+avx2".
std::string llvm_features(const Isa& isa);

/// The best that this machine has, or less if the environment variable GRAPHRUN_CPU_ISA says so.
Isa host_isa();

inline constexpr int64_t kCacheLine = 64;

struct Machine {
  Isa isa = kSse2;
  int64_t cache_bytes = 0;  // the second level, of one core
  int threads = 1;
  bool gains_from_row_prefetch = false;
  int64_t fewest_streamed_bytes = INT64_MAX;  // of a result that is written past the caches
};

}  // namespace graphrun::codegen::cpu
