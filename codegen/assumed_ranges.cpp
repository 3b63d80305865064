#include "codegen/assumed_ranges.h"

#include <algorithm>

namespace graphrun::codegen {
namespace {

using ir::Index;

/// Beyond those of any kernel.
constexpr int kFirstAssumedAxis = 64;

}  // namespace

Index AssumedRanges::within(const Index& index, const ir::Dim& extent) {
  if (extent == 1 || index.is_within(extent)) return index;
  const Index actual = resolved(index);
  const auto number = static_cast<int>(std::ranges::find(assumed_, actual) - assumed_.begin());
  if (number == std::ssize(assumed_)) assumed_.push_back(actual);
  return Index::axis(kFirstAssumedAxis + number, extent);
}

Index AssumedRanges::resolved(const Index& index) const {
  if (assumed_.empty()) return index;
  return index.substitute([&](const Index::Atom& atom) {
    if (atom.kind == Index::Atom::Kind::Value) return Index::value(atom.id, atom.max + 1);
    return atom.id < kFirstAssumedAxis ? Index::axis(atom.id, atom.max + 1)
                                       : assumed_[atom.id - kFirstAssumedAxis];
  });
}

}  // namespace graphrun::codegen
