// Chooses one consistent set of libraries for a GPU, and remembers why each other file was passed over.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/cuda/platform/compiler.h"
#include "runtime/cuda/platform/cublas.h"
#include "runtime/cuda/platform/cudnn.h"
#include "runtime/cuda/platform/diagnosis.h"

namespace graphrun::cuda {

/// NVRTC decides the set's CUDA major, and cuDNN needs cuBLASLt: so call the three below in order, each once.
/// They give nothing if no file will do. Not thread-safe.
class LibrarySet {
 public:
  LibrarySet(const std::vector<LibraryFile>& files, Needs needs, PlatformOptions options);

  std::optional<Compiler> open_compiler();

  // These two need the GPU's context to be current.
  std::unique_ptr<MatmulLibrary> open_cublas();
  std::unique_ptr<ConvolutionLibrary> open_cudnn();

  /// Why opening `kind` gave nothing.
  Diagnosis why_missing(LibraryKind kind) const;

  /// The file that is in use, or else the one that would be tried first. Null if there is neither.
  const Candidate* first_choice(LibraryKind kind) const;

  const std::vector<Candidate>& candidates() const { return candidates_; }
  const PlatformOptions& options() const { return options_; }

 private:
  bool is_switched_off(LibraryKind kind) const;

  /// Calls `open` on each file of `kind` to which nothing objects yet, until it returns true. What it throws
  /// becomes the objection to that file.
  void try_each(LibraryKind kind, const std::function<bool(Candidate&)>& open);

  std::vector<Candidate> candidates_;
  Needs needs_;
  PlatformOptions options_;
  std::optional<int> cuda_major_;
  std::optional<CublasLt> cublas_;
};

}  // namespace graphrun::cuda
