// A graph op is one table entry: its name, what it takes, and a function that builds it from primitives.
// Its shapes, and its support for every dtype and device, follow from that function.
#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "graph/error.h"
#include "graph/graph.h"
#include "ir/math.h"
#include "ir/movement.h"

namespace graphrun::ir {

/// What an op's function sees of the node that it lowers.
class OpContext {
 public:
  using Oracle = std::function<Tensor(Value)>;

  OpContext(const Node& node, Builder& builder, Values inputs, Oracle oracle);

  const Attributes attributes;  // the node's, and the op's defaults
  Builder& builder;

  bool has_input(size_t index) const { return index < inputs_.size() && inputs_[index]; }
  Value input(size_t index) const;

  /// The inputs from `first` on, none of which may be left out.
  Values inputs(size_t first = 0) const;
  size_t output_count() const { return node_.outputs.size(); }

  /// The contents of a value that shapes depend on. If they are not constant, the stage ends here and runs,
  /// and the op is lowered again with the answer; so ask for as little as will do, such as a count.
  Tensor known(Value value) const { return oracle_(value); }
  Integers known_integers(size_t input) const;
  int64_t known_integer(size_t input) const;

 private:
  const Node& node_;
  Values inputs_;
  Oracle oracle_;
};

/// An op may give more outputs than its node has; the rest are dropped.
struct Outputs : Values {
  Outputs(Value value) : Values{value} {}
  Outputs(Values values) : Values(std::move(values)) {}
};

/// The ops that work on regions or lists, which the executor carries out itself.
enum class Control : uint8_t {
  None,
  If,
  While,
  ListCreate,
  ListSize,
  ListRead,
  ListWrite,
  ListAppend,
  ListScatter,
  ListSplit,
  ListStack,
  ListConcat,
};

struct OpDefinition {
  std::string_view name;

  /// As Signature parses them. A default is stated here alone, and any attribute that is not named is
  /// refused.
  std::string_view inputs;
  std::string_view attributes;

  std::string_view summary;

  /// Null for the ops that the host carries out: those with `on_host` or `control`.
  Outputs (*lower)(OpContext&) = nullptr;

  /// For the few ops that are sequential by nature. A left-out input arrives as an empty tensor.
  std::vector<Tensor> (*on_host)(const Node&, std::span<const Tensor>) = nullptr;

  Control control = Control::None;
};

/// The node's attributes, and its op's default for each one that is absent.
Attributes attributes_with_defaults(const Node& node);

/// Refuses a series at once if unrolling it would only run into the limit on instructions.
void check_time_steps(int64_t count);

struct OpFamily {
  std::string_view title;
  std::span<const OpDefinition> ops;
};

}  // namespace graphrun::ir
