#include "runtime/cuda/platform/library_set.h"

#include "graph/error.h"
#include "graph/log.h"
#include "runtime/cuda/platform/nvrtc.h"

namespace graphrun::cuda {
namespace {

void raise_objection(const Objection& objection) {
  if (objection) throw Error(ErrorKind::DeviceUnavailable, *objection);
}

}  // namespace

LibrarySet::LibrarySet(const std::vector<LibraryFile>& files, Needs needs, PlatformOptions options)
    : needs_(needs), options_(options) {
  std::vector<LibraryFile> allowed = files;
  std::erase_if(allowed,
                [&](const LibraryFile& file) { return options.only_path && file.origin > Origin::CudaPath; });
  std::vector<LibraryFile> ordered = rank_compilers(allowed, needs);
  for (const LibraryKind kind : {LibraryKind::CublasLt, LibraryKind::Cudnn}) {
    for (const LibraryFile& file : allowed) {
      if (file.kind == kind) ordered.push_back(file);
    }
  }
  for (const LibraryFile& file : ordered)
    candidates_.push_back({.file = file, .objection = judge_file(file, needs)});
}

void LibrarySet::try_each(LibraryKind kind, const std::function<bool(Candidate&)>& open) {
  for (Candidate& candidate : candidates_) {
    if (candidate.file.kind != kind) continue;
    try {
      if (!candidate.objection) candidate.chosen = open(candidate);
    } catch (const Error& error) {
      candidate.objection = error.what();
    }
    log_debug("{} {}: {}", kind, escape(candidate.file.path), candidate.objection.value_or("usable"));
    if (candidate.chosen) return;
  }
}

std::optional<Compiler> LibrarySet::open_compiler() {
  // PTX starts slowly and leaves a newer GPU's features unused, so it is kept only until a CUBIN turns up.
  std::optional<Compiler> best;
  Candidate* best_file = nullptr;
  Needs needs = needs_;
  if (options_.imitated_card)
    needs.capability = std::min(needs.capability, options_.imitated_card->capability);
  try_each(LibraryKind::Nvrtc, [&](Candidate& candidate) {
    const auto nvrtc = load_nvrtc(candidate.file.path);
    candidate.version = to_string(nvrtc->version);
    raise_objection(judge_nvrtc(nvrtc->version, nvrtc->capabilities, needs, options_.ptx));
    const Architecture target = *choose_target(needs.capability, nvrtc->capabilities, options_.ptx);
    const bool is_final = !target.ptx || options_.ptx;
    if (is_final || !best) {
      best.emplace(nvrtc, target);
      best_file = &candidate;
    }
    if (!is_final) candidate.objection = "it is older than the GPU, and can make only PTX for it";
    return is_final;
  });
  if (!best) return std::nullopt;
  best_file->objection.reset();
  best_file->chosen = true;
  cuda_major_ = best->version().major;
  return best;
}

std::unique_ptr<MatmulLibrary> LibrarySet::open_cublas() {
  std::unique_ptr<MatmulLibrary> library;
  if (options_.no_cublas) return library;
  try_each(LibraryKind::CublasLt, [&](Candidate& candidate) {
    if (candidate.file.major != cuda_major_) {
      raise_objection(format("it is for CUDA {}, and NVRTC for CUDA {}", candidate.file.major, *cuda_major_));
    }
    const CublasLt lt = load_cublas(candidate.file.path);
    candidate.version = lt.full_version;
    raise_objection(judge_cublas(lt.version, needs_));
    library = make_matmul_library(lt);
    cublas_ = lt;
    return true;
  });
  return library;
}

std::unique_ptr<ConvolutionLibrary> LibrarySet::open_cudnn() {
  std::unique_ptr<ConvolutionLibrary> library;
  if (options_.no_cudnn) return library;
  try_each(LibraryKind::Cudnn, [&](Candidate& candidate) {
    // Some of its engines ask for cuBLAS by name in mid-run, and abort if it is not there.
    if (!cublas_) raise_objection("it needs cuBLASLt");
    if (candidate.file.major == 8) load_classic_cublas(*cublas_);
    const CudnnFacts facts = probe_cudnn(candidate.file);
    candidate.version = to_string(facts.version);
    raise_objection(judge_cudnn(facts, *cuda_major_, needs_));
    const Cudnn cudnn = load_cudnn(candidate.file);
    candidate.version = cudnn.full_version;
    library = make_convolution_library(cudnn);
    return true;
  });
  return library;
}

bool LibrarySet::is_switched_off(LibraryKind kind) const {
  return (kind != LibraryKind::Nvrtc && options_.no_cublas) ||
         (kind == LibraryKind::Cudnn && options_.no_cudnn);
}

const Candidate* LibrarySet::first_choice(LibraryKind kind) const {
  for (const Candidate& candidate : candidates_) {
    const bool fits = kind != LibraryKind::CublasLt || candidate.file.major == cuda_major_;
    if (candidate.file.kind == kind && !candidate.objection && fits && !is_switched_off(kind))
      return &candidate;
  }
  return nullptr;
}

Diagnosis LibrarySet::why_missing(LibraryKind kind) const {
  if (is_switched_off(kind)) {
    return {format("GRAPHRUN_CUDA_OPTIONS rules out {}", kind), "Run: unset GRAPHRUN_CUDA_OPTIONS"};
  }
  const bool cublas_comes_first = kind == LibraryKind::Cudnn && !cublas_;
  Diagnosis diagnosis = diagnose_library(kind, candidates_, needs_, cuda_major_);
  if (cublas_comes_first) diagnosis.remedy = why_missing(LibraryKind::CublasLt).remedy;
  if (options_.only_path)
    diagnosis.cause += " in GRAPHRUN_CUDA_PATH, to which GRAPHRUN_CUDA_OPTIONS limits the search";
  return diagnosis;
}

}  // namespace graphrun::cuda
