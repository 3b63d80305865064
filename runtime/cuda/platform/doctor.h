// Can this machine run CUDA? If not, why, and what to do.
#pragma once

#include <functional>
#include <string>

#include "runtime/cuda/platform/search.h"

namespace graphrun::cuda {

struct DoctorReport {
  bool usable = false;  // some GPU passed every check that could be run
  std::string text;
  std::string json;  // docs/cuda.md lists its fields
};

/// Checks the generated kernels that stand in for a missing library, and throws an Error if they fail. It
/// comes from the caller, since this layer knows nothing of graphs.
using StandInCheck = std::function<void(int ordinal, LibraryKind missing)>;

/// Looks at the machine, loads the libraries, and runs a kernel, a matrix product and a convolution on each
/// GPU. All that happens in a child process, so that it outlives a library that aborts, unless this process
/// has already loaded the driver, which a child could then not use.
DoctorReport run_doctor(const StandInCheck& check_stand_in);

/// The same for `host`, always in a child process. A check whose library is missing is skipped.
DoctorReport run_doctor(const Host& host);

}  // namespace graphrun::cuda
