#include "codegen/cpu/llvm/compiler.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/BitWriter.h>
#include <llvm-c/Core.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>

#include <memory>
#include <mutex>

#include "codegen/cpu/llvm/passes.h"
#include "graph/error.h"

namespace graphrun::codegen::cpu {
namespace {

constexpr const char* kTriple = "x86_64-unknown-linux-gnu";

std::string take_message(char* message) {
  std::string text = message == nullptr ? "" : message;
  LLVMDisposeMessage(message);
  return text;
}

std::string take_buffer(LLVMMemoryBufferRef buffer) {
  std::string bytes(LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer));
  LLVMDisposeMemoryBuffer(buffer);
  return bytes;
}

using TargetMachine = std::unique_ptr<LLVMOpaqueTargetMachine, decltype(&LLVMDisposeTargetMachine)>;

TargetMachine create_machine(Isa isa) {
  static std::once_flag initialized;
  std::call_once(initialized, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
  });
  return {
      LLVMCreateTargetMachine(LLVMGetTargetFromName("x86-64"), kTriple, "x86-64", llvm_features(isa).c_str(),
                              LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelSmall),
      LLVMDisposeTargetMachine};
}

void optimize_module(LLVMModuleRef module, const TargetMachine& machine) {
  char* complaint = nullptr;
  const bool is_broken = LLVMVerifyModule(module, LLVMReturnStatusAction, &complaint) != 0;
  const std::string reason = take_message(complaint);
  if (is_broken) fail_internal("the generated LLVM IR is invalid: {}", reason);

  LLVMSetTarget(module, kTriple);
  LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(machine.get());
  LLVMSetModuleDataLayout(module, layout);
  LLVMDisposeTargetData(layout);

  run_passes(module, machine.get());
}

std::string machine_code(LLVMModuleRef module, const TargetMachine& machine, LLVMCodeGenFileType form) {
  char* complaint = nullptr;
  LLVMMemoryBufferRef buffer = nullptr;
  if (LLVMTargetMachineEmitToMemoryBuffer(machine.get(), module, form, &complaint, &buffer) != 0) {
    fail_internal("LLVM could not compile a kernel: {}", take_message(complaint));
  }
  return take_buffer(buffer);
}

}  // namespace

Compilation::Compilation(Isa isa, const Emitter& emit) : builder_(isa) {
  emit(builder_);
  module_ = builder_.finish();
}

Hash Compilation::fingerprint() const {
  const std::string compiler =
      format("LLVM {} {} {}", llvm_version(), llvm_features(builder_.isa()), kPassNames);
  return combine(hash_text(compiler), hash_text(take_buffer(LLVMWriteBitcodeToMemoryBuffer(module_))));
}

std::string Compilation::object_code() {
  const TargetMachine machine = create_machine(builder_.isa());
  optimize_module(module_, machine);
  return machine_code(module_, machine, LLVMObjectFile);
}

std::string Compilation::listing() {
  const TargetMachine machine = create_machine(builder_.isa());
  optimize_module(module_, machine);
  const std::string ir = take_message(LLVMPrintModuleToString(module_));
  return ir + "\n" + machine_code(module_, machine, LLVMAssemblyFile);
}

std::string llvm_version() {
  unsigned major = 0;
  unsigned minor = 0;
  unsigned patch = 0;
  LLVMGetVersion(&major, &minor, &patch);
  return format("{}.{}.{}", major, minor, patch);
}

}  // namespace graphrun::codegen::cpu
