// An ONNX op is one table entry: the graph op that it equals, or a function that builds it from several.
// Ranks and shapes are not known here. What depends on them is built from shape_of and its kin, and folds
// away when the graph is lowered.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string_view>

#include "graph/builder.h"
#include "graph/error.h"
#include "serialization/onnx/messages.h"
#include "serialization/onnx/text_values.h"

namespace graphrun::onnx {

/// A graph that is an attribute.
struct Subgraph {
  std::vector<ValueMessage> inputs;
  std::vector<ValueMessage> outputs;

  /// Adds its nodes to the region being built, and gives one value for each output.
  std::function<Vars(const Vars&)> call;
};

using Subgraphs = std::map<std::string_view, Subgraph>;

/// The values whose element type is int4 or uint4, which the graph holds as i8 and u8.
using FourBitValues = std::map<ValueId, DType>;

/// A translation may give more values than its node has outputs.
struct Results : Vars {
  Results(Var value) : Vars{value} {}
  Results(Vars values) : Vars(std::move(values)) {}
};

/// What a translation sees of its node. An attribute that it never asks for makes the node unsupported.
class NodeContext {
 public:
  NodeContext(GraphBuilder& graph, TextValues& text_values, const NodeMessage& node, int64_t opset,
              int64_t ordinal, Vars inputs, Attributes attributes, Subgraphs subgraphs,
              const FourBitValues& four_bit_values);

  GraphBuilder& g;
  TextValues& text_values;
  const int64_t opset;    // of the node's domain
  const int64_t ordinal;  // differs for each node of the model

  const Vars& inputs() const { return inputs_; }
  Var input(size_t index) const;
  Var optional_input(size_t index) const { return index < inputs_.size() ? inputs_[index] : Var{}; }

  /// A list that was an attribute in earlier opsets, and is an input in later ones. Var{} if it is neither.
  Var attribute_or_input(std::string_view name, size_t index);

  size_t output_count() const { return node_.outputs.size(); }
  std::string_view output_name(size_t index) const {
    return index < output_count() ? node_.outputs[index] : "";
  }
  bool has_output(size_t index) const { return index < output_count() && !node_.outputs[index].empty(); }

  bool has(std::string_view name) const { return attributes_.has(name) || subgraphs_.contains(name); }
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {}) {
    return use(name).integer(name, fallback);
  }
  bool flag(std::string_view name, bool fallback = false) { return use(name).flag(name, fallback); }
  double real(std::string_view name, std::optional<double> fallback = {}) {
    return use(name).real(name, fallback);
  }
  std::string text(std::string_view name, const char* fallback = nullptr) {
    return use(name).text(name, fallback);
  }
  Integers integers(std::string_view name, Integers fallback = {}) {
    return use(name).integers(name, std::move(fallback));
  }
  Reals reals(std::string_view name) { return use(name).reals(name, {}); }
  Texts texts(std::string_view name) { return use(name).texts(name, {}); }
  Tensor tensor(std::string_view name) { return use(name).tensor(name); }
  DType dtype(std::string_view name, std::optional<DType> fallback = {});
  const Subgraph& subgraph(std::string_view name);

  /// Our word for the value of a text attribute. The first pair is the default.
  const char* choice(std::string_view name, std::initializer_list<std::pair<const char*, const char*>> words);

  /// Those of these attributes that the node has, for a graph op. `names` has spaces between them, and
  /// "theirs=ours" renames one.
  Attributes forwarded(std::string_view names);

  /// For an attribute that cannot change the result.
  void accept(std::string_view name) { use(name); }

  /// The dtype that holds an input of 4 bits; nothing for any other input.
  std::optional<DType> four_bit_dtype(size_t index);

  /// Fails with Unsupported if the node has one of these inputs, or any after them.
  void refuse_inputs(size_t first, std::initializer_list<std::string_view> names = {}) const;

  /// The node as this op, on other inputs.
  Results translated_as(std::string_view op, Vars inputs, std::string_view domain = "");
  Results translated_by(const Translation& translation, Vars inputs);

  /// Fails with Unsupported if there is an attribute, or an input of 4 bits, that nothing asked about.
  void check_all_used() const;

  /// An i64 scalar.
  Var number(int64_t value) const { return g.constant(Tensor::scalar(DType::I64, value)); }

 private:
  const Attributes& use(std::string_view name);

  const NodeMessage& node_;
  Vars inputs_;
  Attributes attributes_;
  Subgraphs subgraphs_;
  std::set<std::string, std::less<>> used_;
  const FourBitValues& four_bit_values_;
  std::set<size_t> inputs_of_any_width_;
};

struct Translation {
  using Function = Results (*)(NodeContext&);

  constexpr Translation(std::string_view name, Function function) : name(name), function(function) {}

  /// The same inputs, outputs and defaults as `op`; `attributes` are as for NodeContext::forwarded.
  constexpr Translation(std::string_view name, const char* op, std::string_view attributes = "")
      : name(name), op(op), attributes(attributes) {}

  std::string_view name;
  Function function = nullptr;
  const char* op = nullptr;
  std::string_view attributes;
};

using Translations = std::span<const Translation>;

/// Null if there is none. The default domain is "".
const Translation* find_translation(std::string_view domain, std::string_view name);

/// A later opset may give a known op another meaning, so it is refused. The domain must have translations.
int64_t latest_opset(std::string_view domain);

}  // namespace graphrun::onnx
