#include "ir/text.h"

#include <cctype>
#include <cstdlib>
#include <map>

#include "graph/error.h"

namespace graphrun::ir {
namespace {

constexpr int64_t kMostPrintedElements = 16;

std::string constant_text(const Constant& constant) {
  const Tensor* value = constant.evaluated();
  if (value == nullptr || value->size() > kMostPrintedElements) return "...";
  std::vector<std::string> elements;
  for (int64_t i = 0; i < value->size(); ++i) {
    const Scalar element = value->at(i);
    elements.push_back(compute_dtype(value->dtype()) == DType::F32 ? format("{}", element.as<float>())
                                                                   : to_string(element));
  }
  return "[" + join(elements, ",") + "]";
}

std::string id_list(const std::vector<Id>& ids) {
  std::vector<std::string> names;
  for (const Id id : ids) names.push_back(format(" %{}", id));
  return join(names, ",");
}

class FunctionParser {
 public:
  explicit FunctionParser(std::string_view text) : rest_(text) {}

  Function parse() {
    while (!accept("return")) parse_instruction();
    function_.results = parse_ids();
    verify(function_);
    return std::move(function_);
  }

 private:
  void skip_space() {
    while (!rest_.empty() &&
           (std::isspace(static_cast<unsigned char>(rest_[0])) != 0 || rest_.starts_with("//"))) {
      rest_.remove_prefix(rest_[0] == '/' ? std::min(rest_.find('\n'), rest_.size()) : 1);
    }
  }

  bool accept(std::string_view token) {
    skip_space();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  [[noreturn]] void expected(std::string_view what) const {
    fail_argument("expected {} at {}", what, quote(rest_.substr(0, 24)));
  }

  void expect(std::string_view token) {
    if (!accept(token)) expected(quote(token));
  }

  std::string take_until(std::string_view stops) {
    const std::string_view taken = rest_.substr(0, rest_.find_first_of(stops));
    rest_.remove_prefix(taken.size());
    return std::string(taken);
  }

  std::string parse_word() {
    skip_space();
    std::string word = take_until(" \n,[]=:");
    if (word.empty()) expected("a word");
    return word;
  }

  std::vector<std::string> parse_list() {
    expect("[");
    std::vector<std::string> words;
    for (; !accept("]"); accept(",")) words.push_back(parse_word());
    return words;
  }

  Integers parse_integers() {
    Integers values;
    for (const std::string& word : parse_list()) values.push_back(std::strtoll(word.c_str(), nullptr, 10));
    return values;
  }

  std::vector<Id> parse_ids() {
    std::vector<Id> ids;
    for (; accept("%"); accept(",")) {
      const auto found = names_.find(parse_word());
      if (found == names_.end()) expected("a defined value");
      ids.push_back(found->second);
    }
    return ids;
  }

  void parse_name(Operation& operation) {
    const std::string name = parse_word();
    const std::optional<Primitive> primitive = parse_primitive(name.substr(0, name.find('.')));
    if (!primitive) expected("a primitive");
    operation.primitive = *primitive;
    if (is_head(*primitive)) operation.head_settings = HeadSettings::defaults_for(*primitive);
    for (const Combiner combiner :
         {Combiner::Sum, Combiner::Product, Combiner::Max, Combiner::Min, Combiner::Replace}) {
      set_combiner(operation, combiner);
      if (name_of(operation) == name) return;
    }
    expected("a combiner");
  }

  void parse_field(Integers& field) { field = parse_integers(); }
  void parse_field(int64_t& field) { field = std::strtoll(parse_word().c_str(), nullptr, 10); }
  void parse_field(bool& field) { field = parse_word() == "true"; }
  void parse_field(double& field) { field = std::strtod(parse_word().c_str(), nullptr); }

  void parse_field(std::optional<DType>& field) {
    field = parse_dtype(parse_word());
    if (!field) expected("a dtype");
  }

  void parse_field(std::string& field) {
    expect("\"");
    field = take_until("\"");
    expect("\"");
  }

  /// Reads "name=value" pairs into `settings`, up to the colon before the type.
  template <class T>
  T parse_settings(T settings) {
    while (!accept(":")) {
      const std::string name = parse_word();
      expect("=");
      bool is_known = false;
      T::for_each_field([&](const char* field_name, auto field) {
        if (name != field_name) return;
        this->parse_field(settings.*field);
        is_known = true;
      });
      if (!is_known) expected("a setting");
    }
    return settings;
  }

  static Constant make_constant(const TensorType& type, const std::vector<std::string>& elements) {
    if (std::ssize(elements) != type.size())
      fail_argument("{} cannot hold {} elements", type, elements.size());
    Tensor value = Tensor::uninitialized(type);
    for (int64_t i = 0; i < value.size(); ++i) {
      const char* word = elements[i].c_str();
      value.set(i, is_float(type.dtype) ? Scalar(std::strtod(word, nullptr))
                                        : Scalar(std::strtoull(word, nullptr, 10)));
    }
    return Constant(value);
  }

  void parse_instruction() {
    expect("%");
    const std::string name = parse_word();
    expect("=");
    Instruction instruction;
    parse_name(instruction);
    const bool is_constant = instruction.primitive == Primitive::Constant;
    const std::vector<std::string> elements = is_constant ? parse_list() : std::vector<std::string>{};
    instruction.operands = parse_ids();
    if (is_head(instruction.primitive)) {
      instruction.head_settings =
          std::visit([this](auto settings) { return HeadSettings(this->parse_settings(settings)); },
                     instruction.head_settings.any());
    } else {
      instruction.settings = parse_settings(instruction.settings);
    }
    const std::optional<DType> dtype = parse_dtype(parse_word());
    if (!dtype) expected("a dtype");
    instruction.type = {*dtype, parse_integers()};

    if (is_constant) instruction.constant = make_constant(instruction.type, elements);
    if (const int64_t index = instruction.settings.index;
        instruction.primitive == Primitive::Parameter && index >= 0) {
      if (index >= std::ssize(function_.parameters)) function_.parameters.resize(index + 1);
      function_.parameters[index] = instruction.type;
    }
    names_[name] = function_.size();
    function_.instructions.push_back(std::move(instruction));
  }

  std::string_view rest_;
  Function function_;
  std::map<std::string, Id> names_;
};

}  // namespace

std::string to_text(const Function& function) {
  std::string text;
  for (Id id = 0; id < function.size(); ++id) {
    const Instruction& instruction = function[id];
    text += format(
        "%{} = {}{}{} : {}{}", id, name_of(instruction),
        instruction.constant ? " " + constant_text(*instruction.constant) : id_list(instruction.operands),
        settings_text(instruction), instruction.type.dtype, instruction.dims());
    text += instruction.origin.empty() ? "\n" : "  // " + escape(instruction.origin) + "\n";
  }
  return text + "return" + id_list(function.results) + "\n";
}

Function parse_function(std::string_view text) { return FunctionParser(text).parse(); }

}  // namespace graphrun::ir
