// Kernels in which some sizes vary. A map or a reduction takes them as arguments, so one piece of code serves
// all runs. A head is bound to each run's numbers, and its back end schedules it for those.
#pragma once

#include "codegen/kernel.h"

namespace graphrun::codegen {

bool is_static(const Kernel& kernel);

/// The static kernel that it is in one run. Its buffers' sizes stay the typical ones.
Kernel bound(Kernel kernel, ir::Sizes sizes);
Kernel bound(Kernel kernel, const ir::Measure& measure);

/// The same for typical sizes, from which a back end chooses among its methods.
Kernel typical(Kernel kernel);

/// Whether they differ only in the values that their buffers stand for, as the layers of a model do.
bool compute_alike(const Kernel& a, const Kernel& b);

/// The arguments that a kernel's code takes for its sizes, apart from its outermost extent.
class SizeArguments {
 public:
  /// A size that varies is `factor` times the argument `number`.
  struct Use {
    int64_t factor;
    int number;
  };

  SizeArguments() = default;
  explicit SizeArguments(const Kernel& kernel);

  const ir::Dims& values() const { return values_; }
  Use find(const ir::Dim& size) const;

 private:
  ir::Dims values_;
};

}  // namespace graphrun::codegen
