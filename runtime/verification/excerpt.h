#pragma once

#include <vector>

#include "ir/fusion/fusion.h"

namespace graphrun {

/// What one kernel computes, as a function of its own. Its results are the group's outputs, in their order.
struct Excerpt {
  Excerpt(const ir::Function& whole, const ir::Group& group);

  ir::Function function;
  std::vector<ir::Id> inputs;  // the value in `whole` of each parameter
};

}  // namespace graphrun
