#pragma once

#include <string>
#include <vector>

#include "runtime/cuda/platform/driver.h"
#include "runtime/cuda/platform/gpu_facts.h"
#include "runtime/cuda/platform/search.h"
#include "runtime/cuda/platform/version.h"

namespace graphrun::cuda {

/// What came of loading one driver library and starting it.
struct DriverFacts {
  std::string path;                // with links followed; empty if there is no driver library
  std::string load_error;          // if it did not load or lacks a call
  bool was_loaded = false;         // by the host process, before graphrun looked
  Version cuda;                    // the newest that it supports
  CUresult status = CUDA_SUCCESS;  // of cuInit and the queries after it
  std::vector<GpuFacts> gpus;

  bool works() const { return !gpus.empty(); }

  /// "580.65.06", from the file's name. Empty if the name does not say.
  std::string release() const;
};

struct LoadedDriver {
  Driver calls;       // usable if facts.works()
  DriverFacts facts;  // of the driver that works, else of the most telling failure
  std::vector<DriverFacts> passed_over;
};

/// Tries the process's own driver, GRAPHRUN_CUDA_PATH's, WSL's, the system loader's and then any other among
/// `files`, until one starts or fails in a way that another file would not mend.
LoadedDriver load_driver(const Host& host, const std::vector<LibraryFile>& files);

/// The driver asks for its PTX compiler by bare name, which fails if its folder is on no search path.
void preload_ptx_compiler(const std::string& driver_path);

/// "out of memory (CUDA error 2)"
std::string describe(CUresult status);

}  // namespace graphrun::cuda
