// From LLVM IR to machine code. Any number of threads may compile at once.
#pragma once

#include <functional>
#include <string>

#include "codegen/cpu/llvm/builder.h"
#include "graph/hash.h"

namespace graphrun::codegen::cpu {

/// Writes the body of a function.
using Emitter = std::function<void(Builder&)>;

/// One generated function, on its way to machine code. Call at most one of object_code() and listing().
class Compilation {
 public:
  Compilation(Isa isa, const Emitter& emit);

  /// Of all that the machine code depends on: the IR, the target and the compiler.
  Hash fingerprint() const;

  /// A relocatable ELF object.
  std::string object_code();

  /// The optimised IR, and then the assembly.
  std::string listing();

 private:
  Builder builder_;
  LLVMOpaqueModule* module_;
};

std::string llvm_version();

}  // namespace graphrun::codegen::cpu
