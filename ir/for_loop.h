// A "for" node as a loop of the plan.
#pragma once

#include <functional>

#include "ir/ops/op.h"

namespace graphrun::ir {

/// Thrown for a loop that the host must drive after all.
struct HostLoop {
  const Node* node = nullptr;
  const char* reason = "";
};

/// `lower_body` maps the parameters of the node's region to its results. Throws HostLoop if the loop may end
/// early, or if its state changes type and it is not to be unrolled.
Values lower_for_loop(const Node& node, const OpContext& c, bool must_unroll,
                      const std::function<Values(const Values&)>& lower_body);

}  // namespace graphrun::ir
