#pragma once

#include <string_view>

#include "codegen/cpu/calls.h"

namespace llvm::orc {
class JITDylib;
}  // namespace llvm::orc

namespace graphrun::codegen::cpu {

/// A compiled function, linked into this process by ORC for as long as the object lives.
class LoadedCode {
 public:
  explicit LoadedCode(std::string_view object_code);
  ~LoadedCode();
  LoadedCode(const LoadedCode&) = delete;
  LoadedCode& operator=(const LoadedCode&) = delete;

  EntryPoint entry() const { return entry_; }

 private:
  llvm::orc::JITDylib* library_;
  EntryPoint entry_ = nullptr;
};

}  // namespace graphrun::codegen::cpu
