// Each piece of a long concat is written by a kernel of its own, which is then free to compute it too. Small
// pieces that are only copied, as the features of a recommender are, share kernels instead.
//
//   concat %0, %1, %2, %3, %4, %5     =>     concat (concat %0, %1, %2, %3), (concat %4, %5)
#include <algorithm>

#include "ir/fusion/seeds.h"
#include "ir/index.h"
#include "ir/movement.h"
#include "ir/passes/passes.h"
#include "ir/passes/rewriter.h"

namespace graphrun::ir {
namespace {

/// A kernel tests the bounds of all its pieces at each element. Beyond this many tests for a piece, that
/// takes longer than a launch.
constexpr int64_t kMostTestsOfPiece = 1 << 22;

bool is_only_copied(Value piece) {
  while (is_view(piece.definition().primitive)) piece = piece.operand(0);
  return category(piece.definition().primitive) == Category::Leaf;
}

/// Each kMostSelectedPieces neighbours as one, if they are only copied.
Values joined_neighbours(const Values& pieces, int64_t axis, std::vector<bool>& are_copied) {
  Values joined;
  std::vector<bool> joined_are_copied;
  for (size_t first = 0, end = 0; first < pieces.size(); first = end) {
    end = first + 1;
    while (are_copied[first] && end < std::min(pieces.size(), first + kMostSelectedPieces) && are_copied[end])
      ++end;
    joined.push_back(concat(Values(pieces.begin() + first, pieces.begin() + end), axis));
    joined_are_copied.push_back(are_copied[first]);
  }
  are_copied = joined_are_copied;
  return joined;
}

}  // namespace

Function join_copied_pieces(const Function& function) {
  return rewrite(function, [](Value value, Id) {
    if (!value.is(Primitive::Concat) || !is_written_in_pieces(value.definition())) return Value{};
    Values pieces = operands_of(value);
    const int64_t axis = value.settings().axes[0];
    std::vector<bool> are_copied;
    for (const Value piece : pieces) are_copied.push_back(is_only_copied(piece));
    const int64_t most_shared =
        kMostTestsOfPiece * std::ssize(pieces) / std::max<int64_t>(value.count().typical(), 1);
    constexpr auto kFanOut = static_cast<int64_t>(kMostSelectedPieces);
    for (int64_t shared = kFanOut; shared <= std::min(most_shared, kFanOut * kFanOut); shared *= kFanOut)
      pieces = joined_neighbours(pieces, axis, are_copied);
    return pieces.size() < value.definition().operands.size() ? concat(pieces, axis) : Value{};
  });
}

}  // namespace graphrun::ir
