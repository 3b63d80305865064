// Tells which groups differ only in the values that they work on, as those of a model's layers do. They have
// one kernel, which need be built only once.
#pragma once

#include <map>
#include <unordered_map>
#include <vector>

#include "graph/hash.h"
#include "ir/fusion/fusion.h"
#include "ir/index.h"

namespace graphrun::codegen {

/// For the groups of one function.
class GroupForms {
 public:
  struct Form {
    Hash key;
    std::vector<ir::Id> values;  // all that the group names; under one key, each place has one role

    bool operator==(const Form&) const = default;
  };

  Form of(const ir::Function& function, const ir::Group& group);

 private:
  struct OperationHash {
    size_t operator()(const ir::Operation& operation) const;
  };

  /// Equal operations get equal numbers.
  int64_t number_of(const ir::Operation& operation);
  int64_t operation_number(const ir::Function& function, ir::Id id);
  int64_t type_number(const ir::Function& function, ir::Id id);

  std::unordered_map<ir::Operation, int64_t, OperationHash> numbers_;
  std::map<ir::Index, int64_t> start_numbers_;

  // By id, and 0 until asked for.
  Integers operation_numbers_;
  Integers type_numbers_;
};

}  // namespace graphrun::codegen
