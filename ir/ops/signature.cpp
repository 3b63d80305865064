#include "ir/ops/signature.h"

#include <algorithm>
#include <charconv>
#include <string>

#include "graph/error.h"

namespace graphrun::ir {
namespace {

std::vector<std::string_view> split_at(char separator, std::string_view text) {
  std::vector<std::string_view> words;
  while (!text.empty()) {
    words.push_back(text.substr(0, text.find(separator)));
    text.remove_prefix(std::min(text.size(), words.back().size() + 1));
  }
  return words;
}

template <class Number>
bool parses_as(std::string_view text, Number& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc{} && end == text.data() + text.size();
}

Attribute parse_default(const std::string& name, std::string_view value) {
  if (int64_t integer = 0; parses_as(value, integer)) return {name, integer};
  if (double real = 0; parses_as(value, real)) return {name, real};
  if (!value.starts_with('[')) return {name, std::string(value)};
  const std::vector<std::string_view> entries = split_at(',', value.substr(1, value.size() - 2));
  return {name, Texts(entries.begin(), entries.end())};
}

}  // namespace

Signature::Signature(std::string_view inputs, std::string_view attributes) : declared_inputs_(inputs) {
  for (const std::string_view word : split_at(' ', inputs)) {
    const Presence presence = word.ends_with('?')     ? Presence::Optional
                              : word.ends_with("...") ? Presence::Repeated
                                                      : Presence::Required;
    inputs_.push_back({word.substr(0, word.find_first_of("?.")), presence});
  }
  for (const std::string_view word : split_at(' ', attributes)) {
    const std::string_view name = attribute_names_.emplace_back(word.substr(0, word.find('=')));
    if (name != word) defaults_.set(parse_default(std::string(name), word.substr(name.size() + 1)));
  }
}

bool Signature::is_unary() const { return inputs_.size() == 1 && inputs_[0].presence == Presence::Required; }

bool Signature::has_attribute(std::string_view name) const {
  return std::ranges::find(attribute_names_, name) != attribute_names_.end();
}

void Signature::check_inputs(const Node& node) const {
  const bool takes_any_number = !inputs_.empty() && inputs_.back().presence == Presence::Repeated;
  if (node.inputs.size() > inputs_.size() && !takes_any_number) {
    fail_argument("{}: it has {} inputs, but takes only ({})", describe(node), node.inputs.size(),
                  declared_inputs_);
  }
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (inputs_[i].presence == Presence::Required && (i >= node.inputs.size() || node.inputs[i] == kNoValue))
      fail_argument("{}: its input {} is missing", describe(node), quote(inputs_[i].name));
  }
}

Attributes Signature::with_defaults(Attributes given) const {
  for (const Attribute& attribute : defaults_) {
    if (!given.has(attribute.name)) given.set(attribute);
  }
  return given;
}

}  // namespace graphrun::ir
