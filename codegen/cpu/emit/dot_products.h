// x86's multiplications of narrow integers, which sum neighbouring products. Each takes whole registers.
#pragma once

#include "codegen/cpu/llvm/builder.h"

namespace graphrun::codegen::cpu {

/// vpmaddwd: i16 by i16, in pairs, as i32.
inline Value dot_pairs_of_words(Value a, Value b) {
  const char* name = a.lanes == 32   ? "llvm.x86.avx512.pmaddw.d.512"
                     : a.lanes == 16 ? "llvm.x86.avx2.pmadd.wd"
                                     : "llvm.x86.sse2.pmadd.wd";
  return a.builder->call(name, {a, b}, DType::I32, a.lanes / 2);
}

/// vpmaddubsw: u8 by i8, in pairs, saturated to i16. It needs AVX2.
inline Value dot_pairs_of_bytes(Value a, Value b) {
  const char* name = a.lanes == 64 ? "llvm.x86.avx512.pmaddubs.w.512" : "llvm.x86.avx2.pmadd.ub.sw";
  return a.builder->call(name, {a, b}, DType::I16, a.lanes / 2);
}

/// vpdpbusd: adds u8 by i8, in fours, to i32 sums. The bytes come as i32 too. It needs VNNI.
inline Value add_dot_quads(Value sums, Value a, Value b) {
  const char* name = sums.lanes == 16 ? "llvm.x86.avx512.vpdpbusd.512" : "llvm.x86.avx512.vpdpbusd.256";
  return sums.builder->call(name, {sums, a, b}, DType::I32, sums.lanes);
}

}  // namespace graphrun::codegen::cpu
