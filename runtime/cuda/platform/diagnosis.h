// From facts about a machine to a cause and its remedy. Pure rules: nothing is read or loaded here.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/error.h"
#include "runtime/cuda/platform/compatibility.h"
#include "runtime/cuda/platform/driver_loader.h"
#include "runtime/cuda/platform/machine_facts.h"

namespace graphrun::cuda {

/// Both are one line without a full stop. A cause says "likely" unless the facts prove it.
struct Diagnosis {
  std::string cause;
  std::string remedy;
};

/// "<cause>. <remedy>"
std::string to_string(const Diagnosis& diagnosis);

/// A DeviceUnavailable error that keeps its two parts, for the doctor.
struct DiagnosedError : Error {
  explicit DiagnosedError(const Diagnosis& found)
      : Error(ErrorKind::DeviceUnavailable, to_string(found)), diagnosis(found) {}

  Diagnosis diagnosis;
};

/// A file that was found, and what became of it.
struct Candidate {
  LibraryFile file;
  std::string version;  // in full, once it has been loaded
  Objection objection;
  bool chosen = false;
};

/// Why a driver gives no GPU.
Diagnosis diagnose_driver(const MachineFacts& machine, const DriverFacts& driver);

/// Why a working driver's GPU cannot be used, if that is so.
std::optional<Diagnosis> diagnose_gpu(const DriverFacts& driver, int ordinal);

/// Why a GPU gave no context.
Diagnosis diagnose_context(const GpuFacts& gpu, CUresult status);

/// Why no library of `kind` was chosen. `cuda_major` is that of the chosen NVRTC, if there is one.
Diagnosis diagnose_library(LibraryKind kind, const std::vector<Candidate>& candidates, Needs needs,
                           std::optional<int> cuda_major);

/// Why the driver refused compiled code, if the installation is to blame.
std::optional<Diagnosis> diagnose_module(CUresult status, Architecture target, Needs needs);

/// Why a process that was forked after CUDA started cannot use it.
Diagnosis diagnose_fork(bool certain);

}  // namespace graphrun::cuda
