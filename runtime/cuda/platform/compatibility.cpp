#include "runtime/cuda/platform/compatibility.h"

#include <algorithm>
#include <map>

#include "graph/format.h"

namespace graphrun::cuda {
namespace {

// CUDA 13 and cuDNN 9.11 dropped every GPU before Turing.
constexpr int kTuring = 75;
constexpr Version kFirstCudnnWithoutVolta{9, 11};

constexpr int kNewestKnownCuda = 13;

std::string lacks_gpu(Needs needs) {
  return format("it has no code for compute capability {}", capability_text(needs.capability));
}

std::string wheel_name(LibraryKind kind, int cuda_major, Needs needs) {
  if (kind == LibraryKind::Cudnn) {
    return needs.capability < kTuring && cuda_major > 11 ? format("'nvidia-cudnn-cu{}<9.11'", cuda_major)
                                                         : format("nvidia-cudnn-cu{}", cuda_major);
  }
  const char* project = kind == LibraryKind::Nvrtc ? "nvidia-cuda-nvrtc" : "nvidia-cublas";
  return cuda_major >= 13 ? format("'{}=={}.*'", project, cuda_major)
                          : format("{}-cu{}", project, cuda_major);
}

}  // namespace

Objection judge_file(const LibraryFile& file, Needs needs) {
  if (mentions(real_path(file.path), "/stubs/")) return "it is a stub, made only for linking";
  if (file.kind == LibraryKind::Driver) return std::nullopt;
  if (file.kind == LibraryKind::Cudnn) {
    if (file.major == 8 || file.major == 9) return std::nullopt;
    return "graphrun works with cuDNN 8 and 9";
  }
  if (file.major < kOldestNvrtc.major)
    return format("it is too old: graphrun needs CUDA {} or later", kOldestNvrtc);
  if (file.major > needs.driver.major) {
    return format("it is for CUDA {}, and the driver runs CUDA {} at most", file.major, needs.driver.major);
  }
  if (file.major >= 13 && needs.capability < kTuring) return lacks_gpu(needs);
  return std::nullopt;
}

Objection judge_nvrtc(Version version, const std::vector<int>& offered, Needs needs, bool force_ptx) {
  const std::optional<Architecture> target = choose_target(needs.capability, offered, force_ptx);
  if (!target) return lacks_gpu(needs);
  if (target->ptx && version > needs.driver) {
    return format("it would make PTX of CUDA {}, which a driver for CUDA {} cannot read", version,
                  needs.driver);
  }
  return std::nullopt;
}

Objection judge_cublas(Version version, Needs needs) {
  // Only part of cuBLASLt comes as PTX, so it fails on a generation of GPUs newer than itself.
  const int newest_generation = version < Version{11, 11} ? 8 : version < Version{12, 8} ? 9 : 12;
  if (version.major < kNewestKnownCuda && needs.capability / 10 > newest_generation) return lacks_gpu(needs);
  return std::nullopt;
}

Objection judge_cudnn(const CudnnFacts& cudnn, int cuda_major, Needs needs) {
  if (cudnn.cuda_major != cuda_major) {
    return format("it is built for CUDA {}, and the other libraries for CUDA {}", cudnn.cuda_major,
                  cuda_major);
  }
  if (cudnn.version >= kFirstCudnnWithoutVolta && needs.capability < kTuring) return lacks_gpu(needs);
  const bool runs_on_later_gpus = cudnn.version.major >= 9 && cudnn.cuda_major >= 12;
  const int newest = cudnn.newest_capability != 0 ? cudnn.newest_capability : 86;  // it says from 8.6 on
  if (!runs_on_later_gpus && needs.capability / 10 > newest / 10) return lacks_gpu(needs);
  return std::nullopt;
}

std::vector<LibraryFile> rank_compilers(const std::vector<LibraryFile>& files, Needs needs) {
  const auto rank = [&](const LibraryFile& nvrtc) {
    const bool has_cublas = std::any_of(files.begin(), files.end(), [&](const LibraryFile& file) {
      return file.kind == LibraryKind::CublasLt && file.major == nvrtc.major && !judge_file(file, needs);
    });
    return std::pair(std::min(nvrtc.origin, Origin::Pip), !has_cublas);
  };
  std::multimap<std::pair<Origin, bool>, LibraryFile> by_rank;
  for (const LibraryFile& file : files) {
    if (file.kind == LibraryKind::Nvrtc) by_rank.emplace(rank(file), file);
  }
  std::vector<LibraryFile> ranked;
  for (const auto& entry : by_rank) ranked.push_back(entry.second);
  return ranked;
}

int fitting_cuda_major(Needs needs) {
  return std::min(needs.driver.major, needs.capability < kTuring ? 12 : kNewestKnownCuda);
}

std::string pip_command(const std::vector<LibraryKind>& kinds, int cuda_major, Needs needs) {
  std::string command = "pip install --upgrade";
  for (const LibraryKind kind : kinds) command += " " + wheel_name(kind, cuda_major, needs);
  return command;
}

}  // namespace graphrun::cuda
