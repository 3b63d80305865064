// What LLVM does to a kernel before it selects instructions.
#pragma once

#include <llvm-c/TargetMachine.h>
#include <llvm-c/Types.h>

namespace graphrun::codegen::cpu {

/// Part of the key of cached code, so it must change with the passes.
inline constexpr const char* kPassNames = "sroa early-cse simplifycfg licm early-cse dce";

/// The emitters have already vectorised, unrolled and hoisted what matters, so this only tidies up.
void run_passes(LLVMModuleRef module, LLVMTargetMachineRef machine);

}  // namespace graphrun::codegen::cpu
