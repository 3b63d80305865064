// Steps that do not depend on each other may run side by side, as a GPU's small kernels should.
#pragma once

#include <optional>
#include <vector>

#include "runtime/plan/plan.h"

namespace graphrun {

/// Memory that a step uses.
struct Access {
  uintptr_t begin = 0;
  uintptr_t end = 0;
  bool writes = false;
  std::optional<size_t> concat;  // numbers the whole, if this writes one piece of it
};

/// Deals steps to a few queues, each of which runs its own in order.
class Branches {
 public:
  struct Place {
    size_t queue = 0;
    std::vector<size_t> awaited;  // steps of other queues
  };

  explicit Branches(size_t queues) : queues_(queues) {}

  /// Steps are numbered as they are added. Running them in that order must be right.
  Place add(std::vector<Access> accesses);

 private:
  struct Added {
    std::vector<Access> accesses;
    size_t queue = 0;
    std::vector<size_t> finished;  // of each queue, how many steps are over when this one is
  };

  std::vector<Added> steps_;
  std::vector<std::vector<size_t>> queues_;
};

/// Space that is used again makes its new writer wait for its last reader. So small temporaries are made to
/// last over the steps that could run beside those that use them.
class BranchLives {
 public:
  /// Lengthens nothing.
  BranchLives() = default;

  explicit BranchLives(const Plan& plan);

  /// Of `bytes` that the step uses.
  size_t end(size_t step, int64_t bytes) const;

  /// Of the plan's own temporaries, by their sizes in the run at hand.
  void lengthen(Plan& plan) const;

 private:
  std::vector<size_t> ends_;
};

}  // namespace graphrun
