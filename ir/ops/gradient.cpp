#include "ir/gradient/gradient.h"

#include "ir/gradient/targets.h"
#include "ir/ops/op.h"

namespace graphrun::ir {
namespace {

Outputs lower_gradient(OpContext& c) {
  for (const Value value : c.inputs()) {
    if (!is_float(value.dtype())) fail_argument("{} is not differentiable", value.type());
  }
  // A target that was watched in an earlier stage arrives here as a parameter or a constant.
  const Values targets = c.inputs(1);
  for (size_t i = 0; i < targets.size(); ++i) {
    if (is_watched(targets[i]) || targets[i].size() == 0) continue;
    fail_unsupported(
        "the gradient for input {} would have to pass an op that the host carries out: a branch or a loop "
        "that "
        "depends on data, or an op whose shape does",
        i + 1);
  }
  return gradients(c.input(0), targets);
}

constexpr OpDefinition kGradientOps[] = {
    {kGradientOp, "y x more...", "",
     "The gradient of the sum of y with respect to each further input, which may be any float value",
     lower_gradient},
    {"stop_gradient", "x", "", "x, through which no gradient passes",
     [](OpContext& c) -> Outputs { return stop_gradient(c.input(0)); }},
    {kWatchOp, "x", "id", "x. The engine puts it after each value that `gradient` asks about",
     [](OpContext& c) -> Outputs { return watch(c.input(0), c.attributes.integer("id")); }},
};

}  // namespace

OpFamily gradient_ops() { return {"Gradients", kGradientOps}; }

}  // namespace graphrun::ir
