#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"
#include "ir/ops/op.h"
#include "ir/ops/signature.h"

namespace graphrun::ir {

struct RegisteredOp : OpDefinition {
  Signature signature;
};

const std::vector<OpFamily>& op_families();

/// Null if there is no such op.
const RegisteredOp* find_op(std::string_view name);

/// One line for each op or attribute in `region` that is not implemented, with the nodes that use it.
std::vector<std::string> find_unsupported(const Region& region);

/// Fails with everything that find_unsupported lists, or on a node with the wrong number of inputs.
void check_ops(const Region& region);

/// The reference of all ops, as Markdown.
std::string op_reference();

}  // namespace graphrun::ir
