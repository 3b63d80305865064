// Under the guard of a padding or a concat, a coordinate may leave its range, where nothing is read. A
// reshape and its inverse would then not cancel. So it stands as an axis of its own until it becomes an
// address.
#pragma once

#include <vector>

#include "ir/index.h"

namespace graphrun::codegen {

class AssumedRanges {
 public:
  /// Equal to `index` wherever that is in [0, extent).
  ir::Index within(const ir::Index& index, const ir::Dim& extent);

  /// In terms of the kernel's own axes.
  ir::Index resolved(const ir::Index& index) const;

 private:
  std::vector<ir::Index> assumed_;
};

}  // namespace graphrun::codegen
