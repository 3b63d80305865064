#pragma once

#include "runtime/plan/plan.h"

namespace graphrun {

/// Makes one step of a producer and its consumer, or of neighbours that write one concat, where the target
/// has one kernel for them. Nothing has a place yet.
void join_steps(Plan& plan, const codegen::Target& target);

}  // namespace graphrun
