// The passes are made one by one. LLVM's PassBuilder, which finds them by name, would link in every pass that
// there is: 13 MB more to download, and for each process to hold.
#include "codegen/cpu/llvm/passes.h"

#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/Pass.h>
#include <llvm/Transforms/Scalar.h>

namespace graphrun::codegen::cpu {

void run_passes(LLVMModuleRef module, LLVMTargetMachineRef machine) {
  llvm::legacy::PassManager passes;
  LLVMAddAnalysisPasses(machine, llvm::wrap(&passes));
  passes.add(llvm::createSROAPass(/*PreserveCFG=*/false));
  passes.add(llvm::createEarlyCSEPass());
  passes.add(llvm::createCFGSimplificationPass());
  passes.add(llvm::createLICMPass());
  passes.add(llvm::createEarlyCSEPass());
  passes.add(llvm::createDeadCodeEliminationPass());
  passes.run(*llvm::unwrap(module));
}

}  // namespace graphrun::codegen::cpu
