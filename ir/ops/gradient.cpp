#include "ir/gradient/gradient.h"

#include "ir/gradient/targets.h"
#include "ir/ops/op.h"

namespace graphrun::ir {
namespace {

Outputs lower_gradient(OpContext& c) {
  for (const Value value : c.inputs()) {
    if (!is_float(value.dtype())) fail_argument("{} is not differentiable", value.type());
  }
  return c.gradients(c.input(0), c.inputs(1));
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
