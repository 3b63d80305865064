#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace graphrun {

enum class DType : uint8_t { Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64 };

inline constexpr DType kAllDTypes[] = {DType::Bool, DType::I8,  DType::I16, DType::I32, DType::I64,
                                       DType::U8,   DType::U16, DType::U32, DType::U64, DType::F16,
                                       DType::BF16, DType::F32, DType::F64};

constexpr bool is_float(DType dtype) { return dtype >= DType::F16; }
constexpr bool is_half(DType dtype) { return dtype == DType::F16 || dtype == DType::BF16; }
constexpr bool is_signed(DType dtype) { return dtype >= DType::I8 && dtype <= DType::I64; }
constexpr bool is_unsigned(DType dtype) { return dtype >= DType::U8 && dtype <= DType::U64; }
constexpr bool is_integer(DType dtype) { return is_signed(dtype) || is_unsigned(dtype); }

/// The dtype in which arithmetic on `dtype` is carried out: f32 for f16 and bf16.
constexpr DType compute_dtype(DType dtype) { return is_half(dtype) ? DType::F32 : dtype; }

/// Bytes per element. A bool is one byte, 0 or 1.
constexpr int64_t size_of(DType dtype) {
  constexpr int64_t kSizes[] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8};
  return kSizes[static_cast<size_t>(dtype)];
}

/// "bool", "i8", "u64", "f16", "bf16" and so on.
std::string to_string(DType dtype);
std::optional<DType> parse_dtype(std::string_view name);

}  // namespace graphrun
