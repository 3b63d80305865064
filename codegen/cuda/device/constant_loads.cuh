#pragma once

// For weights that a kernel reads just once: past the first-level cache, which is left to the other operand.
template <int N, class T>
INLINE Vec<T, N> load_constant_once(const T* from) {
#if __CUDA_ARCH__ >= 700
  if (sizeof(T) * N == 16) {
    Vec<u32, 4> words;
    asm volatile("ld.global.nc.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "l"(from));
    return bit_cast<Vec<T, N>>(words);
  }
#endif
  return load<N>(from);
}
