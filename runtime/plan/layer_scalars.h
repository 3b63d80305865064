#pragma once

#include "runtime/plan/plan.h"

namespace graphrun {

/// Where steps compute alike but for a scale or some other number, as layers do, they read that number from
/// memory. So they share their code. It comes before the steps' buffers are placed.
void load_differing_scalars(Plan& plan);

}  // namespace graphrun
