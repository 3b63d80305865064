#pragma once

#include "runtime/plan/plan.h"

namespace graphrun {

/// Makes one step of each producer and consumer for which the target has one kernel. Nothing has a place yet.
void join_steps(Plan& plan, const codegen::Target& target);

}  // namespace graphrun
