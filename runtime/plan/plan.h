// The device-neutral half of compilation: a function becomes kernels in order, with a place for every buffer.
#pragma once

#include <string>
#include <vector>

#include "codegen/kernel.h"
#include "codegen/target.h"
#include "runtime/device.h"

namespace graphrun {

struct Location {
  enum class Space : uint8_t {
    Argument,  // number `index` among the parameters and then the results
    Constant,  // the function's instruction `index`
    Arena,
    Checks,  // one i32 for each check, zero before a run; a kernel sets it if the check fails
  };

  Space space = Space::Arena;
  int index = 0;
  int64_t offset = 0;  // in bytes
};

struct Step {
  codegen::Kernel kernel;
  std::vector<Location> locations;   // of each of the kernel's buffers
  std::vector<std::string> origins;  // the model's nodes that it computes
  ir::Group group;
};

struct Plan {
  ir::Function function;  // optimised
  std::vector<Step> steps;
  int64_t arena_bytes = 0;
  std::vector<std::string> check_messages;

  /// Fails with the message of the first check that is set, and clears them all.
  void report_failed_checks(int32_t* checks) const;
};

/// Optimises, fuses and lays out memory.
Plan make_plan(ir::Function function, const codegen::Target& target, const DeviceOptions& options);

struct StepRange {
  size_t begin = 0;
  size_t end = 0;
};

/// Lays out memory again, so that the steps of each range may run at the same time: what they read from
/// earlier steps lasts to the end of the range.
void overlap_steps(Plan& plan, const std::vector<StepRange>& ranges);

/// One line for each step, with where its buffers are.
std::string to_text(const Plan& plan);

}  // namespace graphrun
