#pragma once

#include <optional>
#include <string>

#include "codegen/kernel.h"
#include "codegen/target.h"
#include "ir/fusion/fusion.h"

namespace graphrun::codegen {

/// The canonical kernel of a group; or nothing, with the reason in `objection`, if one loop nest cannot hold
/// it.
std::optional<Kernel> build_kernel(const ir::Function& function, const ir::Group& group,
                                   std::string& objection);

/// Fusion proposes groups, and this asks `target` about their kernels.
ir::FusionRules fusion_rules(const Target& target, bool enabled);

}  // namespace graphrun::codegen
