// The first half of fusion: one group for each value that is stored.
#pragma once

#include "ir/fusion/fusion.h"

namespace graphrun::ir {

inline constexpr size_t kMostSelectedPieces = 4;

/// An update, or a concat of so many pieces that each is written into place instead of being selected on
/// every read.
bool is_written_in_pieces(const Instruction& instruction);

/// Gives each result, and each such piece, an instruction that a kernel can store.
Function insert_copies(Function function);

/// In the order of their stored values. Each has one output.
std::vector<Group> seed_groups(const Function& function, const FusionRules& rules);

}  // namespace graphrun::ir
