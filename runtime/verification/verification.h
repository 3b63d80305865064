// Runs a model's plans as they are deployed, and compares each kernel with the interpreter on the inputs that
// the kernel really had. So rounding errors do not pile up, and the kernel that is named is the one at fault.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/execution/engine.h"

namespace graphrun {

/// A kernel with a result that rounding cannot explain.
struct Departure {
  int64_t launch = 0;  // counted from 0 over the whole run
  std::string kernel;  // "matmul [8,512]"
  std::vector<std::string> nodes;
  std::string difference;

  ir::Function function;  // what it should compute, and from what
  std::vector<Tensor> arguments;
};

/// Where a NaN or an infinity that a kernel stores comes from.
struct Sighting {
  int64_t launch = 0;
  std::string node;   // or the name of an input or a constant
  std::string cause;  // "input", "constant", or the primitive that made it from other values
};

struct Verification {
  int64_t launches = 0;
  int64_t elements = 0;                // that they stored
  int64_t undecided = 0;               // of those, the ones that rounding alone could make anything
  std::optional<Departure> departure;  // the first, at which the run stops
  std::optional<Sighting> first_nan;
  std::optional<Sighting> first_infinity;
};

/// No names of outputs means the graph's default ones. Fails as a plain run would, unless a kernel departs
/// first.
Verification verify_kernels(const std::shared_ptr<Engine>& engine, const std::vector<NamedTensor>& inputs,
                            const std::vector<std::string>& outputs = {});

}  // namespace graphrun
