// Which libraries suit which driver and GPU. Pure rules: each gives its objection in words, or nothing.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/cuda/platform/search.h"
#include "runtime/cuda/platform/target.h"

namespace graphrun::cuda {

inline constexpr Version kOldestDriver{11, 0};
inline constexpr Version kOldestNvrtc{11, 2};

/// What the libraries have to run on.
struct Needs {
  Version driver;  // the newest CUDA that it supports
  int capability = 0;
};

/// What a cuDNN says about itself.
struct CudnnFacts {
  Version version;
  int cuda_major = 0;
  int newest_capability = 0;  // 0 if it does not say
};

using Objection = std::optional<std::string>;

/// From its name and place alone, so that a hopeless file is never loaded.
Objection judge_file(const LibraryFile& file, Needs needs);

Objection judge_nvrtc(Version version, const std::vector<int>& offered, Needs needs, bool force_ptx);
Objection judge_cublas(Version version, Needs needs);
Objection judge_cudnn(const CudnnFacts& cudnn, int cuda_major, Needs needs);

/// The NVRTC files among `files`, the most wanted first: those in the process, those that the user pointed
/// to, those with a cuBLASLt of their own CUDA major, and otherwise as they were found.
std::vector<LibraryFile> rank_compilers(const std::vector<LibraryFile>& files, Needs needs);

/// The newest CUDA major whose libraries run on this driver and GPU.
int fitting_cuda_major(Needs needs);

/// The command that installs NVIDIA's wheels of `kinds` for that CUDA major, in versions that fit.
std::string pip_command(const std::vector<LibraryKind>& kinds, int cuda_major, Needs needs);

}  // namespace graphrun::cuda
