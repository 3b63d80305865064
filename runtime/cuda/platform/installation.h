// CUDA as it is installed on a host: what stands behind Gpu::open, with all that the doctor wants to know.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "runtime/cuda/platform/library_set.h"
#include "runtime/cuda/platform/platform.h"

namespace graphrun::cuda {

class InstalledGpu final : public Gpu {
 public:
  InstalledGpu(const LoadedDriver& driver, int ordinal, const std::vector<LibraryFile>& files,
               PlatformOptions options);

  /// Chooses a compiler and makes the context. Nothing else here but candidates() is of use if it gives a
  /// diagnosis.
  std::optional<Diagnosis> start();

  const GpuFacts& facts() const override { return facts_; }
  const Driver& driver() const override { return driver_; }
  Version driver_version() const override { return needs_.driver; }
  CUcontext context() const override { return context_; }
  const Compiler& compiler() const override { return *compiler_; }
  CUmodule load_module(const std::string& image) const override;
  const MatmulLibrary* cublas() const override;
  const ConvolutionLibrary* cudnn() const override;
  bool prefers_libraries() const override { return libraries_.options().prefer_libraries; }
  std::optional<codegen::cuda::Hardware> imitated_card() const override {
    return libraries_.options().imitated_card;
  }
  std::string description() const override;

  std::vector<Candidate> candidates() const;
  Diagnosis why_missing(LibraryKind kind) const;

 private:
  template <class Library>
  struct Lazy {
    std::unique_ptr<Library> library;
    bool tried = false;  // guarded by `mutex_`
    std::atomic<bool> warned = false;
  };

  /// Opens cuBLASLt if that has not been tried, and then cuDNN likewise if it is the one `wanted`.
  void open_libraries(LibraryKind wanted) const;
  void warn_once(LibraryKind kind, const char* work, std::atomic<bool>& warned) const;

  Driver driver_;
  std::string driver_path_;
  GpuFacts facts_;
  Needs needs_;
  CUcontext context_ = nullptr;
  std::optional<Compiler> compiler_;

  mutable std::mutex mutex_;  // guards `libraries_`
  mutable LibrarySet libraries_;
  mutable Lazy<MatmulLibrary> cublas_;
  mutable Lazy<ConvolutionLibrary> cudnn_;
};

/// A process can have only one, since libraries stay loaded. Thread-safe.
class Installation {
 public:
  /// Searches for the libraries and starts the driver.
  explicit Installation(Host host);

  /// That of the real machine.
  static Installation& current();

  struct Attempt {
    const InstalledGpu* gpu =
        nullptr;  // null if the driver shows no such GPU, or none that graphrun supports
    std::optional<Diagnosis> failure;
  };

  /// A failure is not remembered: a GPU that was busy may be free at the next call.
  Attempt open(int ordinal);

  const Host& host() const { return host_; }
  const std::vector<SearchFolder>& folders() const { return folders_; }
  const std::vector<LibraryFile>& files() const { return files_; }
  const LoadedDriver& driver() const { return driver_; }

 private:
  Host host_;
  PlatformOptions options_;
  std::vector<SearchFolder> folders_;
  std::vector<LibraryFile> files_;
  LoadedDriver driver_;
  pid_t process_;

  std::mutex mutex_;
  std::map<int, InstalledGpu> gpus_;
};

}  // namespace graphrun::cuda
