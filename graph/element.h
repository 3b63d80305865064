// The C++ types of tensor elements, and the conversions between them that every device follows.
#pragma once

#include <bit>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "graph/dtype.h"

namespace graphrun {

struct Float16 {
  uint16_t bits;

  /// Rounds to nearest, ties to even.
  static constexpr Float16 from(float value) {
    const auto word = std::bit_cast<uint32_t>(value);
    const uint32_t sign = word >> 16 & 0x8000;
    const uint32_t magnitude = word & 0x7fffffff;
    uint32_t half = 0;
    if (magnitude >= 0x47800000) {  // 65536 and above, or NaN
      half = magnitude > 0x7f800000 ? 0x7e00 : 0x7c00;
    } else if (magnitude < 0x38800000) {  // subnormal: adding 0.5 rounds at 2^-24
      half = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3f000000;
    } else {
      half = (magnitude - 0x38000000 + 0xfff + (magnitude >> 13 & 1)) >> 13;
    }
    return {static_cast<uint16_t>(sign | half)};
  }

  constexpr float widen() const {
    const uint32_t sign = static_cast<uint32_t>(bits & 0x8000) << 16;
    const uint32_t shifted = static_cast<uint32_t>(bits & 0x7fff) << 13;
    if ((bits & 0x7c00) == 0x7c00) return std::bit_cast<float>(sign | 0x7f800000 | shifted);
    return std::bit_cast<float>(sign | shifted) * 0x1p112F;
  }
};

struct BFloat16 {
  uint16_t bits;

  /// Rounds to nearest, ties to even.
  static constexpr BFloat16 from(float value) {
    const auto word = std::bit_cast<uint32_t>(value);
    if ((word & 0x7fffffff) > 0x7f800000) return {0x7fc0};
    return {static_cast<uint16_t>((word + 0x7fff + (word >> 16 & 1)) >> 16)};
  }

  constexpr float widen() const { return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16); }
};

template <class T>
concept HalfElement = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

template <class T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return DType::Bool;
  } else if constexpr (std::is_integral_v<T>) {
    constexpr DType kSigned[] = {DType::I8, DType::I16, DType::I32, DType::I64};
    constexpr DType kUnsigned[] = {DType::U8, DType::U16, DType::U32, DType::U64};
    return (std::is_signed_v<T> ? kSigned : kUnsigned)[std::countr_zero(sizeof(T))];
  } else if constexpr (HalfElement<T>) {
    return std::is_same_v<T, Float16> ? DType::F16 : DType::BF16;
  } else {
    static_assert(std::is_same_v<T, float> || std::is_same_v<T, double>);
    return std::is_same_v<T, float> ? DType::F32 : DType::F64;
  }
}

/// Calls `visitor.template operator()<T>()` with the element type of `dtype`.
template <class Visitor>
decltype(auto) visit_dtype(DType dtype, Visitor&& visitor) {
  switch (dtype) {
    case DType::Bool: return visitor.template operator()<bool>();
    case DType::I8: return visitor.template operator()<int8_t>();
    case DType::I16: return visitor.template operator()<int16_t>();
    case DType::I32: return visitor.template operator()<int32_t>();
    case DType::I64: return visitor.template operator()<int64_t>();
    case DType::U8: return visitor.template operator()<uint8_t>();
    case DType::U16: return visitor.template operator()<uint16_t>();
    case DType::U32: return visitor.template operator()<uint32_t>();
    case DType::U64: return visitor.template operator()<uint64_t>();
    case DType::F16: return visitor.template operator()<Float16>();
    case DType::BF16: return visitor.template operator()<BFloat16>();
    case DType::F32: return visitor.template operator()<float>();
    case DType::F64: break;
  }
  return visitor.template operator()<double>();
}

/// Integers wrap. Floats become integers by truncation, saturating, with NaN as 0. Anything but zero is
/// true. f16 and bf16 convert by way of f32.
template <class To, class From>
constexpr To convert_element(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (HalfElement<From>) {
    return convert_element<To>(value.widen());
  } else if constexpr (HalfElement<To>) {
    return To::from(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != 0;
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    using Limits = std::numeric_limits<To>;
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    return __builtin_isnan(value) ? 0 : static_cast<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

/// One number of any dtype, held exactly.
class Scalar {
 public:
  template <class T>
    requires std::is_arithmetic_v<T> || HalfElement<T>
  constexpr Scalar(T value) {
    if constexpr (std::is_integral_v<T>) {
      kind_ = std::is_signed_v<T> ? Kind::Signed : Kind::Unsigned;
      bits_ = static_cast<uint64_t>(value);
    } else {
      bits_ = std::bit_cast<uint64_t>(convert_element<double>(value));
    }
  }
  constexpr Scalar() : Scalar(0) {}

  /// The ends of a dtype's range: the infinities for floats.
  static Scalar lowest(DType dtype);
  static Scalar highest(DType dtype);

  template <class T>
  constexpr T as() const {
    if (kind_ == Kind::Signed) return convert_element<T>(static_cast<int64_t>(bits_));
    if (kind_ == Kind::Unsigned) return convert_element<T>(bits_);
    return convert_element<T>(std::bit_cast<double>(bits_));
  }

  /// The value that an element of `dtype` would hold.
  Scalar converted(DType dtype) const;

  /// Shortest text that reads back as the same number: "3", "-0", "0.1", "inf", "nan".
  friend std::string to_string(Scalar scalar);

 private:
  enum class Kind : uint8_t { Signed, Unsigned, Float };
  Kind kind_ = Kind::Float;
  uint64_t bits_ = 0;
};

}  // namespace graphrun
