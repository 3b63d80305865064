#pragma once

#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "codegen/group_forms.h"
#include "codegen/kernel.h"
#include "codegen/target.h"
#include "ir/fusion/fusion.h"

namespace graphrun::codegen {

/// Gives the groups of one function their kernels: first those that fusion proposes, and then those it keeps.
class GroupKernels {
 public:
  explicit GroupKernels(const Target& target) : target_(target) {}

  /// They ask the target about each kernel, and serve for as long as this lives.
  ir::FusionRules fusion_rules(bool enabled);

  /// The canonical kernel of each group that fusion has made.
  std::vector<Kernel> build(const ir::Function& function, std::span<const ir::Group> groups);

 private:
  struct Accepted {
    GroupForms::Form form;
    Kernel kernel;
  };

  std::string objection_to(const ir::Function& function, const ir::Group& group);
  Kernel kernel_of(const ir::Function& function, const ir::Group& group, const GroupForms::Form& form);

  const Target& target_;
  GroupForms forms_;
  std::unordered_map<Hash, std::string> objections_;
  std::unordered_map<ir::Id, Accepted> accepted_;  // by the group's last value, until a larger group has that
};

}  // namespace graphrun::codegen
