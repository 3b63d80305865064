// The dtypes, and what each can do. The C API and the file format fix their codes, whose order means nothing.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>

namespace graphrun {

// X(enumerator, code, name, kind, bytes, binary digits of the integers that it holds exactly, computed in)
// clang-format off
#define GRAPHRUN_INTEGRAL_DTYPES(X)      \
  X(Bool, 0, "bool", Bool, 1, 1, Bool)   \
  X(I8, 1, "i8", Signed, 1, 7, I8)       \
  X(I16, 2, "i16", Signed, 2, 15, I16)   \
  X(I32, 3, "i32", Signed, 4, 31, I32)   \
  X(I64, 4, "i64", Signed, 8, 63, I64)   \
  X(U8, 5, "u8", Unsigned, 1, 8, U8)     \
  X(U16, 6, "u16", Unsigned, 2, 16, U16) \
  X(U32, 7, "u32", Unsigned, 4, 32, U32) \
  X(U64, 8, "u64", Unsigned, 8, 64, U64)

#define GRAPHRUN_FLOAT_DTYPES(X)        \
  X(F16, 9, "f16", Float, 2, 11, F32)   \
  X(BF16, 10, "bf16", Float, 2, 8, F32) \
  X(F32, 11, "f32", Float, 4, 24, F32)  \
  X(F64, 12, "f64", Float, 8, 53, F64)
// clang-format on
#define GRAPHRUN_DTYPES(X) GRAPHRUN_INTEGRAL_DTYPES(X) GRAPHRUN_FLOAT_DTYPES(X)

#define GRAPHRUN_ENUMERATOR(enumerator, code, ...) enumerator = (code),
enum class DType : uint8_t { GRAPHRUN_DTYPES(GRAPHRUN_ENUMERATOR) };

/// The floats alone, so that a switch over them needs no default and the compiler flags a missing one.
enum class FloatType : uint8_t { GRAPHRUN_FLOAT_DTYPES(GRAPHRUN_ENUMERATOR) };
#undef GRAPHRUN_ENUMERATOR

#define GRAPHRUN_ENTRY(enumerator, ...) DType::enumerator,
inline constexpr DType kAllDTypes[] = {GRAPHRUN_DTYPES(GRAPHRUN_ENTRY)};
#undef GRAPHRUN_ENTRY

struct DTypeInfo {
  enum class Kind : uint8_t { Bool, Signed, Unsigned, Float };

  std::string_view name;
  Kind kind;
  int64_t bytes;
  int exact_digits;
  DType computed_in;
};

inline constexpr auto kDTypeTable = [] {
  std::array<DTypeInfo, std::size(kAllDTypes)> table{};
#define GRAPHRUN_ROW(enumerator, code, name, kind, bytes, digits, computed_in) \
  table[code] = {name, DTypeInfo::Kind::kind, bytes, digits, DType::computed_in};
  GRAPHRUN_DTYPES(GRAPHRUN_ROW)
#undef GRAPHRUN_ROW
  return table;
}();

constexpr const DTypeInfo& traits_of(DType dtype) { return kDTypeTable[static_cast<size_t>(dtype)]; }

/// Bytes per element. A bool is one byte, 0 or 1.
constexpr int64_t size_of(DType dtype) { return traits_of(dtype).bytes; }

constexpr bool is_float(DType dtype) { return traits_of(dtype).kind == DTypeInfo::Kind::Float; }
constexpr bool is_half(DType dtype) { return is_float(dtype) && size_of(dtype) == 2; }
constexpr bool is_signed(DType dtype) { return traits_of(dtype).kind == DTypeInfo::Kind::Signed; }
constexpr bool is_unsigned(DType dtype) { return traits_of(dtype).kind == DTypeInfo::Kind::Unsigned; }
constexpr bool is_integer(DType dtype) { return is_signed(dtype) || is_unsigned(dtype); }

/// The dtype must be a float.
constexpr FloatType as_float(DType dtype) { return static_cast<FloatType>(dtype); }

/// The dtype in which arithmetic on `dtype` is carried out: f32 for f16 and bf16.
constexpr DType compute_dtype(DType dtype) { return traits_of(dtype).computed_in; }

/// "bool", "i8", "u64", "f16", "bf16" and so on.
std::string to_string(DType dtype);
std::optional<DType> parse_dtype(std::string_view name);

}  // namespace graphrun
