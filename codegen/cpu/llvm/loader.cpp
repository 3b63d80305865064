#include "codegen/cpu/llvm/loader.h"

#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>

#include <cmath>
#include <cstring>
#include <mutex>

#include "codegen/cpu/llvm/builder.h"
#include "graph/error.h"
#include "graph/fork.h"

namespace graphrun::codegen::cpu {
namespace {

namespace orc = llvm::orc;
using llvm::operator|;

template <class T>
T value_or_fail(llvm::Expected<T> result) {
  if (!result)
    fail(ErrorKind::RunFailed, "cannot load a compiled kernel: {}", llvm::toString(result.takeError()));
  return std::move(*result);
}

/// All that generated code may refer to. Nothing is looked up in the process, whose symbols may be hidden.
orc::SymbolMap runtime_symbols(orc::ExecutionSession& session) {
  alignas(kCacheLine) static const std::byte kZeros[kZerosBytes] = {};
  orc::SymbolMap symbols;
  const auto bind = [&](const char* name, auto* address) {
    symbols[session.intern(name)] = {orc::ExecutorAddr::fromPtr(address), llvm::JITSymbolFlags::Exported};
  };
  bind(kZerosName, kZeros);
  bind("memcpy", &::memcpy);
  bind("memset", &::memset);
#define GRAPHRUN_BIND(name, ...)                              \
  bind(#name, static_cast<double (*)(__VA_ARGS__)>(&::name)); \
  bind(#name "f", &::name##f);
  // clang-format off
  GRAPHRUN_BIND(floor, double) GRAPHRUN_BIND(ceil, double) GRAPHRUN_BIND(nearbyint, double)
  GRAPHRUN_BIND(exp, double) GRAPHRUN_BIND(expm1, double) GRAPHRUN_BIND(log, double) GRAPHRUN_BIND(log1p, double)
  GRAPHRUN_BIND(erf, double) GRAPHRUN_BIND(erfc, double)
  GRAPHRUN_BIND(sin, double) GRAPHRUN_BIND(cos, double) GRAPHRUN_BIND(tan, double)
  GRAPHRUN_BIND(asin, double) GRAPHRUN_BIND(acos, double) GRAPHRUN_BIND(atan2, double, double)
  GRAPHRUN_BIND(sinh, double) GRAPHRUN_BIND(cosh, double) GRAPHRUN_BIND(tanh, double)
  GRAPHRUN_BIND(asinh, double) GRAPHRUN_BIND(acosh, double) GRAPHRUN_BIND(atanh, double)
  GRAPHRUN_BIND(fmod, double, double) GRAPHRUN_BIND(pow, double, double)
  // clang-format on
#undef GRAPHRUN_BIND
                                  return symbols;
}

/// Puts a function's constants in the pages of its code. Neighbours with one protection then become one
/// mapping, of which Linux allows a process only 65,530 by default.
class SharedPages : public orc::ObjectLinkingLayer::Plugin {
 public:
  void modifyPassConfig(orc::MaterializationResponsibility&, llvm::jitlink::LinkGraph&,
                        llvm::jitlink::PassConfiguration& passes) override {
    passes.PostPrunePasses.emplace_back([](llvm::jitlink::LinkGraph& graph) {
      for (llvm::jitlink::Section& section : graph.sections()) {
        if (section.getMemProt() == orc::MemProt::Read)
          section.setMemProt(orc::MemProt::Read | orc::MemProt::Exec);
      }
      return llvm::Error::success();
    });
  }

  llvm::Error notifyFailed(orc::MaterializationResponsibility&) override { return llvm::Error::success(); }
  llvm::Error notifyRemovingResources(orc::JITDylib&, orc::ResourceKey) override {
    return llvm::Error::success();
  }
  void notifyTransferringResources(orc::JITDylib&, orc::ResourceKey, orc::ResourceKey) override {}
};

/// Each function gets a library of its own, so that it can be unloaded alone.
class Linker {
 public:
  /// Never destroyed, since code may be released while the process exits.
  static Linker& instance() {
    static auto* const linker = new Linker;
    return *linker;
  }

  std::pair<orc::JITDylib*, EntryPoint> load(std::string_view object_code) {
    const std::lock_guard lock(mutex_);
    orc::JITDylib& library = session_.createBareJITDylib(std::to_string(libraries_made_++));
    library.addToLinkOrder(runtime_);
    llvm::Error error = layer_.add(library, llvm::MemoryBuffer::getMemBufferCopy(object_code));
    auto symbol = error ? std::move(error) : session_.lookup({&library}, kEntryName);
    if (!symbol) llvm::consumeError(session_.removeJITDylib(library));
    return {&library, value_or_fail(std::move(symbol)).getAddress().toPtr<EntryPoint>()};
  }

  void unload(orc::JITDylib& library) {
    const std::lock_guard lock(mutex_);
    llvm::consumeError(session_.removeJITDylib(library));
    session_.getSymbolStringPool()->clearDeadEntries();
  }

 private:
  Linker()
      : session_(value_or_fail(orc::SelfExecutorProcessControl::Create(
            nullptr, std::make_unique<orc::InPlaceTaskDispatcher>()))),
        layer_(session_),
        runtime_(session_.createBareJITDylib("runtime")) {
    layer_.addPlugin(std::make_unique<SharedPages>());
    session_.setErrorReporter(
        [](llvm::Error error) { llvm::consumeError(std::move(error)); });  // lookups fail too
    llvm::cantFail(runtime_.define(orc::absoluteSymbols(runtime_symbols(session_))));
  }

  std::mutex mutex_;
  orc::ExecutionSession session_;
  orc::ObjectLinkingLayer layer_;
  orc::JITDylib& runtime_;
  uint64_t libraries_made_ = 0;
};

}  // namespace

LoadedCode::LoadedCode(std::string_view object_code) {
  const ForkBarrier barrier;
  std::tie(library_, entry_) = Linker::instance().load(object_code);
}

LoadedCode::~LoadedCode() {
  const ForkBarrier barrier;
  Linker::instance().unload(*library_);
}

}  // namespace graphrun::codegen::cpu
