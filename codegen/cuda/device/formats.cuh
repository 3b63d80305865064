// How the elements of a dtype are stored, and the type in which they are computed on.
#pragma once

template <class T>
struct PlainFormat {
  typedef T Stored;
  typedef T Wide;
  static INLINE T widen(T x) { return x; }
  static INLINE T narrow(T x) { return x; }
};

struct F16Format {
  typedef f16 Stored;
  typedef f32 Wide;
  static constexpr bool kIsF16 = true;
  static INLINE f32 widen(f16 x) { return f16_to_f32(x); }
  static INLINE f16 narrow(f32 x) { return f32_to_f16(x); }
};

struct BF16Format {
  typedef bf16 Stored;
  typedef f32 Wide;
  static constexpr bool kIsF16 = false;
  static INLINE f32 widen(bf16 x) { return bf16_to_f32(x); }
  static INLINE bf16 narrow(f32 x) { return f32_to_bf16(x); }
};

template <class Format, int N>
INLINE Vec<typename Format::Wide, N> widen(Vec<typename Format::Stored, N> stored) {
  Vec<typename Format::Wide, N> wide;
  LANES(N) wide[l] = Format::widen(stored[l]);
  return wide;
}

template <class Format, int N>
INLINE Vec<typename Format::Stored, N> narrow(Vec<typename Format::Wide, N> wide) {
  Vec<typename Format::Stored, N> stored;
  LANES(N) stored[l] = Format::narrow(wide[l]);
  return stored;
}
