#pragma once

#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace graphrun::ir {

/// What an op takes, parsed once from its declaration. Checks, defaults and the reference all come from this.
class Signature {
 public:
  /// `inputs` are names: "b?" may be left out, and a last "xs..." stands for any number. `attributes` are
  /// names, each perhaps with a default: "axis=-1 epsilon=1e-5 form=erf activations=[sigmoid,tanh] groups".
  Signature(std::string_view inputs, std::string_view attributes);

  /// Whether it takes exactly one input.
  bool is_unary() const;
  bool has_attribute(std::string_view name) const;
  const std::vector<std::string_view>& attribute_names() const { return attribute_names_; }

  /// Fails if the node has too many inputs, or lacks a required one.
  void check_inputs(const Node& node) const;

  /// The given attributes, and the default of each one that is absent.
  Attributes with_defaults(Attributes given) const;

 private:
  enum class Presence : uint8_t { Required, Optional, Repeated };
  struct Input {
    std::string_view name;
    Presence presence;
  };

  std::string_view declared_inputs_;
  std::vector<Input> inputs_;
  std::vector<std::string_view> attribute_names_;
  Attributes defaults_;
};

}  // namespace graphrun::ir
