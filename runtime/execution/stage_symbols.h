#pragma once

#include <vector>

#include "ir/lowering.h"
#include "ir/symbolic/scope.h"
#include "runtime/execution/slot.h"

namespace graphrun {

/// Appends all that planning and binding can learn of a slot.
void append_signature(Integers& signature, const Slot& slot);

/// Turns the sizes that vary, among the values that a stage starts from, into symbols.
class StageSymbols {
 public:
  /// With `is_exact` there are none, but for the capacities of rooms.
  explicit StageSymbols(bool is_exact) : is_exact_(is_exact) {}

  void add(const Slot& slot);

  /// The signatures of those slots with symbols in place of sizes. Runs that agree in it may share a plan.
  const Integers& pattern() const { return pattern_; }
  const Integers& values() const { return values_; }
  const std::vector<SizeOrigin>& origins() const { return origins_; }

  std::shared_ptr<ir::SizeScope> make_scope() const;

  /// Of a slot that was added, or of one in which nothing varies.
  ir::Binding binding_of(const Slot& slot, ir::SizeScope& scope) const;

 private:
  bool varies(const SizeOrigin& origin, int64_t value) const;
  int find(const SizeOrigin& origin, int64_t value) const;
  void add_size(const SizeOrigin& origin, int64_t value);

  bool is_exact_;
  Integers pattern_;
  Integers values_;
  std::vector<SizeOrigin> origins_;
};

}  // namespace graphrun
