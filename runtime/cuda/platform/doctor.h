// Can this machine run CUDA? If not, why, and what to do.
#pragma once

#include <string>

#include "runtime/cuda/platform/host.h"

namespace graphrun::cuda {

struct DoctorReport {
  bool usable = false;  // some GPU passed every check that could be run
  std::string text;
  std::string json;  // docs/cuda.md lists its fields
};

/// Looks at the machine, loads the libraries, and runs a kernel, a matrix product and a convolution on each
/// GPU. All that happens in a child process, so that it outlives a library that aborts, unless this process
/// has already loaded the driver, which a child could then not use.
DoctorReport run_doctor();

/// The same for `host`, always in a child process.
DoctorReport run_doctor(const Host& host);

}  // namespace graphrun::cuda
