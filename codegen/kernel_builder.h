#pragma once

#include <span>
#include <vector>

#include "codegen/kernel.h"
#include "codegen/target.h"
#include "ir/fusion/fusion.h"

namespace graphrun::codegen {

/// The canonical kernel of each group that fusion has made.
std::vector<Kernel> build_kernels(const ir::Function& function, std::span<const ir::Group> groups);

/// Fusion proposes groups, and this asks `target` about their kernels. The rules serve one function.
ir::FusionRules fusion_rules(const Target& target, bool enabled);

}  // namespace graphrun::codegen
