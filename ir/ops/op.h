// A graph op is one table entry: its name, what it takes, and a function that builds it from primitives.
// Its shapes, and its support for every dtype and device, follow from that function.
#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "graph/error.h"
#include "graph/graph.h"
#include "ir/device_traits.h"
#include "ir/loop.h"
#include "ir/math.h"
#include "ir/movement.h"

namespace graphrun::ir {

/// What lowering can find out, or have done, for an op's function: see OpContext.
class Oracle {
 public:
  virtual ~Oracle() = default;
  virtual Tensor contents_of(Value value) = 0;
  virtual Value kept(Value value) = 0;
  virtual Dims sizes_of(Value value) = 0;
  virtual std::optional<Dims> sizes_without_a_run(Value value) = 0;
  virtual Values repeat(const Loop& loop, const LoopBody& body) = 0;
  virtual Values gradients(Value y, const Values& targets) = 0;
  virtual const DeviceTraits& device() const = 0;
};

/// What an op's function sees of the node that it lowers.
class OpContext {
 public:
  OpContext(const Node& node, Builder& builder, Values inputs, Oracle& oracle);

  const Attributes attributes;  // the node's, and the op's defaults
  Builder& builder;

  bool has_input(size_t index) const { return index < inputs_.size() && inputs_[index]; }
  Value input(size_t index) const;

  /// The inputs from `first` on, none of which may be left out.
  Values inputs(size_t first = 0) const;
  size_t output_count() const { return node_.outputs.size(); }

  /// The contents of a value that shapes depend on. If they are not constant, the stage ends here and runs,
  /// and the op is lowered again with the answer; so ask for as little as will do, such as a count.
  /// The plan then serves these contents alone.
  Tensor known(Value value) const { return oracle_.contents_of(value); }
  Integers known_integers(size_t input) const;
  int64_t known_integer(size_t input) const;

  /// Likewise for integers that are sizes or positions. One plan serves all their values.
  Dims known_sizes(Value value) const;
  Dims known_sizes(size_t input) const { return known_sizes(this->input(input)); }
  Dim known_size(Value value) const;

  /// The same value. If the op goes on to ask a question, it stays on the device for the next stage, rather
  /// than being computed again.
  Value kept(Value value) const { return oracle_.kept(value); }

  /// Nothing unless the elements are whole numbers that follow from shapes. Their dtype may be a float.
  std::optional<Dims> sizes_without_a_run(Value value) const { return oracle_.sizes_without_a_run(value); }

  /// The last state of a loop, and then each of its outputs stacked. Unless it is short, the body is built
  /// once, and the runtime repeats it.
  Values repeat(const Loop& loop, const LoopBody& body) const { return oracle_.repeat(loop, body); }

  /// As in ir/gradient/gradient.h, through the loops that have been built so far.
  Values gradients(Value y, const Values& targets) const { return oracle_.gradients(y, targets); }

  const DeviceTraits& device() const { return oracle_.device(); }

  /// For an op that is made of another.
  OpContext nested(const Node& node, Values inputs) const {
    return {node, builder, std::move(inputs), oracle_};
  }

 private:
  const Node& node_;
  Values inputs_;
  Oracle& oracle_;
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
  For,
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

struct OpFamily {
  std::string_view title;
  std::span<const OpDefinition> ops;
};

}  // namespace graphrun::ir
