// The device-neutral half of compilation: a function becomes kernels in order, with a place for every buffer.
#pragma once

#include <optional>
#include <span>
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
    Arena,     // the plan's temporary number `index`
    Checks,    // one i32 for each check, zero before a run; a kernel sets it if the check fails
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

  bool sizes_vary = false;
  size_t first_alike = 0;  // if they do: the first step with the same kernel, on whichever values
};

struct StepRange {
  size_t begin = 0;
  size_t end = 0;
};

/// Where the values of a plan lie in one run.
struct ArenaPlaces {
  Integers starts;
  int64_t bytes = 0;
};

struct Plan {
  /// In the order of their first steps.
  struct Temporary {
    ir::Dim bytes;
    StepRange life;
  };

  ir::Function function;  // optimised
  std::vector<Step> steps;
  std::vector<Temporary> temporaries;
  std::vector<std::string> check_messages;
  bool sizes_vary = false;

  /// Reuses a temporary's space from the step after its last. The steps of each range may run at the same
  /// time: what they read from earlier steps lasts to the end of the range. A device's `own` temporaries are
  /// numbered after the plan's.
  ArenaPlaces lay_out_arena(ir::Sizes sizes = {}, std::span<const StepRange> overlapped = {},
                            std::span<const Temporary> own = {}) const;

  /// Fails with the message of the first check that is set, and clears them all.
  void report_failed_checks(int32_t* checks) const;
};

/// Optimises, fuses and lays out memory.
Plan make_plan(ir::Function function, const codegen::Target& target, const DeviceOptions& options);

/// The static plan that it is in one run, for observers. Steps and buffers keep their numbers.
Plan bound(Plan plan, ir::Sizes sizes);

/// One line for each step, with where its buffers are.
std::string to_text(const Plan& plan);

}  // namespace graphrun
