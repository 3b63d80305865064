// Products of f32 on tensor cores, at nearly f32's precision. They read a factor as TF32, which drops its
// last 13 bits. So those become a second factor, the remainder, and three products stand for one. Tensor
// cores also round their sums towards 0, which would add up over a long depth, so they are given only a
// stretch at a time.
#pragma once

// It has the sign of x, and is 0 only if that is, so an infinity times it is the same infinity as times x.
INLINE u32 tf32_remainder(u32 bits) {
  constexpr u32 kKeptBits = 0xffffe000;
  // What a remainder itself loses as TF32, and the product of two remainders, come to this on average.
  constexpr f32 kMakeUp = 1 + 0x1p-11f;
  const f32 x = __uint_as_float(bits), dropped = x - __uint_as_float(bits & kKeptBits);
  return __float_as_uint(copysignf(fmaxf(fabsf(dropped) * kMakeUp, fabsf(x) * 0x1p-40f), x));
}
