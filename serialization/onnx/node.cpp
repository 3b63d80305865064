#include "serialization/onnx/node.h"

#include <algorithm>
#include <map>
#include <utility>

#include "serialization/name_list.h"
#include "serialization/onnx/onnx.h"
#include "serialization/onnx/tensors.h"

namespace graphrun::onnx {

// Each is defined in the file of its name in ops/.
Translations attention_translations();
Translations control_translations();
Translations elementwise_translations();
Translations layer_translations();
Translations matrix_translations();
Translations microsoft_attention_translations();
Translations microsoft_layer_translations();
Translations microsoft_quantization_translations();
Translations ml_feature_translations();
Translations ml_linear_translations();
Translations ml_tree_translations();
Translations quantization_translations();
Translations random_translations();
Translations recurrent_translations();
Translations reduction_translations();
Translations sequence_translations();
Translations signal_translations();
Translations tensor_translations();

namespace {

struct OpDomain {
  std::string_view name;
  int64_t latest_opset;
};

constexpr OpDomain kDefaultDomain{"", 29};
constexpr OpDomain kMlDomain{"ai.onnx.ml", 5};
constexpr OpDomain kMicrosoftDomain{"com.microsoft", 1};

struct Family {
  std::string_view title;
  Translations (*translations)();
  OpDomain domain = kDefaultDomain;
};

constexpr Family kFamilies[] = {
    {"Elementwise", elementwise_translations},
    {"Tensors", tensor_translations},
    {"Random numbers", random_translations},
    {"Reductions", reduction_translations},
    {"Layers", layer_translations},
    {"Matrices", matrix_translations},
    {"Attention", attention_translations},
    {"Recurrent layers", recurrent_translations},
    {"Images and signals", signal_translations},
    {"Quantization", quantization_translations},
    {"Control flow", control_translations},
    {"Sequences and optionals", sequence_translations},
    {"Features and labels (ai.onnx.ml)", ml_feature_translations, kMlDomain},
    {"Linear models and SVMs (ai.onnx.ml)", ml_linear_translations, kMlDomain},
    {"Trees (ai.onnx.ml)", ml_tree_translations, kMlDomain},
    {"Attention (com.microsoft)", microsoft_attention_translations, kMicrosoftDomain},
    {"Fused layers (com.microsoft)", microsoft_layer_translations, kMicrosoftDomain},
    {"Quantization (com.microsoft)", microsoft_quantization_translations, kMicrosoftDomain},
};

}  // namespace

const Translation* find_translation(std::string_view domain, std::string_view name) {
  static const auto by_name = [] {
    std::map<std::pair<std::string_view, std::string_view>, const Translation*> map;
    for (const Family& family : kFamilies) {
      for (const Translation& translation : family.translations())
        map.emplace(std::pair(family.domain.name, translation.name), &translation);
    }
    return map;
  }();
  const auto found = by_name.find({domain, name});
  return found == by_name.end() ? nullptr : found->second;
}

int64_t latest_opset(std::string_view domain) {
  const auto name_of = [](const Family& family) { return family.domain.name; };
  return std::ranges::find(kFamilies, domain, name_of)->domain.latest_opset;
}

NodeContext::NodeContext(GraphBuilder& graph, TextValues& text_values, const NodeMessage& node, int64_t opset,
                         int64_t ordinal, Vars inputs, Attributes attributes, Subgraphs subgraphs,
                         const FourBitValues& four_bit_values)
    : g(graph),
      text_values(text_values),
      opset(opset),
      ordinal(ordinal),
      node_(node),
      inputs_(std::move(inputs)),
      attributes_(std::move(attributes)),
      subgraphs_(std::move(subgraphs)),
      four_bit_values_(four_bit_values) {}

Var NodeContext::input(size_t index) const {
  if (!optional_input(index)) fail_argument("input {} is missing", index);
  return inputs_[index];
}

Var NodeContext::attribute_or_input(std::string_view name, size_t index) {
  return has(name) ? g.integers(integers(name)) : optional_input(index);
}

const Attributes& NodeContext::use(std::string_view name) {
  used_.emplace(name);
  return attributes_;
}

DType NodeContext::dtype(std::string_view name, std::optional<DType> fallback) {
  const int64_t element_type = fallback ? integer(name, 0) : integer(name);
  return fallback && element_type == 0 ? *fallback : dtype_from_onnx(element_type);
}

const Subgraph& NodeContext::subgraph(std::string_view name) {
  use(name);
  if (!subgraphs_.contains(name)) fail_argument("its graph {} is missing", quote(name));
  return subgraphs_.at(name);
}

const char* NodeContext::choice(std::string_view name,
                                std::initializer_list<std::pair<const char*, const char*>> words) {
  const std::string value = text(name, words.begin()->first);
  for (const auto& [theirs, ours] : words) {
    if (value == theirs) return ours;
  }
  fail_unsupported("{} {}", name, quote(value));
}

Attributes NodeContext::forwarded(std::string_view names) {
  Attributes result;
  while (!names.empty()) {
    const std::string_view word = names.substr(0, names.find(' '));
    names.remove_prefix(std::min(names.size(), word.size() + 1));
    const std::string_view theirs = word.substr(0, word.find('='));
    if (const Attribute* found = use(theirs).find(theirs)) {
      Attribute renamed = *found;
      if (theirs != word) renamed.name = word.substr(theirs.size() + 1);
      result.set(std::move(renamed));
    }
  }
  return result;
}

std::optional<DType> NodeContext::four_bit_dtype(size_t index) {
  inputs_of_any_width_.insert(index);
  const auto found = four_bit_values_.find(optional_input(index).id);
  return found == four_bit_values_.end() ? std::nullopt : std::optional(found->second);
}

void NodeContext::refuse_inputs(size_t first, std::initializer_list<std::string_view> names) const {
  for (size_t index = first; index < inputs_.size(); ++index) {
    if (!inputs_[index]) continue;
    if (index - first < names.size()) fail_unsupported("input {}", quote(names.begin()[index - first]));
    fail_unsupported("input {}", index);
  }
}

Results NodeContext::translated_as(std::string_view op, Vars inputs, std::string_view domain) {
  return translated_by(*find_translation(domain, op), std::move(inputs));
}

Results NodeContext::translated_by(const Translation& translation, Vars inputs) {
  std::swap(inputs_, inputs);
  Results results = translation.function != nullptr
                        ? translation.function(*this)
                        : g.op(translation.op, inputs_, forwarded(translation.attributes));
  std::swap(inputs_, inputs);
  return results;
}

void NodeContext::check_all_used() const {
  for (size_t index = 0; index < inputs_.size(); ++index) {
    if (four_bit_values_.contains(inputs_[index].id) && !inputs_of_any_width_.contains(index))
      fail_unsupported("an input of 4 bits");
  }
  const auto check = [&](std::string_view name) {
    if (!used_.contains(name)) fail_unsupported("attribute {}", quote(name));
  };
  for (const Attribute& attribute : attributes_) check(attribute.name);
  for (const auto& [name, subgraph] : subgraphs_) check(name);
}

}  // namespace graphrun::onnx

std::string graphrun::onnx_op_reference() {
  std::string text;
  for (const onnx::Family& family : onnx::kFamilies) {
    Texts names;
    for (const onnx::Translation& translation : family.translations()) names.emplace_back(translation.name);
    text += name_list(family.title, std::move(names));
  }
  return text;
}
