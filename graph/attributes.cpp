#include "graph/attributes.h"

#include "graph/error.h"

namespace graphrun {
namespace {

template <class T>
const T& attribute_as(const Attributes& attributes, std::string_view name, const char* expected) {
  const Attribute* attribute = attributes.find(name);
  if (attribute == nullptr) fail_argument("attribute {} is missing", quote(name));
  const T* value = std::get_if<T>(&attribute->data);
  if (value == nullptr) fail_argument("attribute {} must be {}", to_string(*attribute), expected);
  return *value;
}

struct AttributePrinter {
  std::string operator()(int64_t value) const { return std::to_string(value); }
  std::string operator()(double value) const { return format("{}", value); }
  std::string operator()(const std::string& value) const { return quote(value); }
  std::string operator()(const Tensor& value) const { return format("{}{}", value.type(), preview(value)); }
  template <class T>
  std::string operator()(const std::vector<T>& values) const {
    Texts parts;
    for (const T& value : values) parts.push_back((*this)(value));
    return "[" + join(parts, ",") + "]";
  }
};

}  // namespace

Attribute::Attribute(std::string name, int64_t value) : name(std::move(name)), data(value) {}
Attribute::Attribute(std::string name, int value) : Attribute(std::move(name), int64_t{value}) {}
Attribute::Attribute(std::string name, bool value) : Attribute(std::move(name), int64_t{value}) {}
Attribute::Attribute(std::string name, double value) : name(std::move(name)), data(value) {}
Attribute::Attribute(std::string name, const char* value) : Attribute(std::move(name), std::string(value)) {}
Attribute::Attribute(std::string name, std::string value) : name(std::move(name)), data(std::move(value)) {}
Attribute::Attribute(std::string name, DType value) : Attribute(std::move(name), to_string(value)) {}
Attribute::Attribute(std::string name, Integers value) : name(std::move(name)), data(std::move(value)) {}
Attribute::Attribute(std::string name, Reals value) : name(std::move(name)), data(std::move(value)) {}
Attribute::Attribute(std::string name, Texts value) : name(std::move(name)), data(std::move(value)) {}
Attribute::Attribute(std::string name, Tensor value) : name(std::move(name)), data(std::move(value)) {}
Attribute::Attribute(const Attribute&) = default;
Attribute::Attribute(Attribute&&) noexcept = default;
Attribute& Attribute::operator=(const Attribute&) = default;
Attribute& Attribute::operator=(Attribute&&) noexcept = default;
Attribute::~Attribute() = default;

std::string to_string(const Attribute& attribute) {
  return escape(attribute.name) + "=" + std::visit(AttributePrinter{}, attribute.data);
}

Attributes::Attributes(std::initializer_list<Attribute> attributes) {
  for (const Attribute& attribute : attributes) set(attribute);
}

void Attributes::set(Attribute attribute) {
  std::erase_if(attributes_, [&](const Attribute& other) { return other.name == attribute.name; });
  attributes_.push_back(std::move(attribute));
}

const Attribute* Attributes::find(std::string_view name) const {
  for (const Attribute& attribute : attributes_) {
    if (attribute.name == name) return &attribute;
  }
  return nullptr;
}

int64_t Attributes::integer(std::string_view name, std::optional<int64_t> fallback) const {
  return fallback && !has(name) ? *fallback : attribute_as<int64_t>(*this, name, "an integer");
}

double Attributes::real(std::string_view name, std::optional<double> fallback) const {
  const Attribute* attribute = find(name);
  if (attribute == nullptr && fallback) return *fallback;
  if (attribute != nullptr && std::holds_alternative<int64_t>(attribute->data)) {
    return static_cast<double>(integer(name));
  }
  return attribute_as<double>(*this, name, "a number");
}

std::string Attributes::text(std::string_view name, const char* fallback) const {
  return fallback != nullptr && !has(name) ? fallback : attribute_as<std::string>(*this, name, "text");
}

DType Attributes::dtype(std::string_view name, std::optional<DType> fallback) const {
  if (fallback && !has(name)) return *fallback;
  const std::optional<DType> parsed = parse_dtype(text(name));
  if (!parsed) fail_argument("attribute {} must name a dtype, not {}", quote(name), quote(text(name)));
  return *parsed;
}

Tensor Attributes::tensor(std::string_view name) const {
  return attribute_as<Tensor>(*this, name, "a tensor");
}

Integers Attributes::integers(std::string_view name) const {
  return attribute_as<Integers>(*this, name, "a list of integers");
}

Integers Attributes::integers(std::string_view name, Integers fallback) const {
  return has(name) ? integers(name) : std::move(fallback);
}

Reals Attributes::reals(std::string_view name) const {
  return attribute_as<Reals>(*this, name, "a list of numbers");
}

Reals Attributes::reals(std::string_view name, Reals fallback) const {
  return has(name) ? reals(name) : std::move(fallback);
}

Texts Attributes::texts(std::string_view name) const {
  return attribute_as<Texts>(*this, name, "a list of texts");
}

Texts Attributes::texts(std::string_view name, Texts fallback) const {
  return has(name) ? texts(name) : std::move(fallback);
}

int Attributes::choice(std::string_view name, std::initializer_list<std::string_view> choices) const {
  if (!has(name)) return 0;
  const std::string chosen = text(name);
  Texts known;
  for (const std::string_view option : choices) {
    if (option == chosen) return static_cast<int>(known.size());
    known.emplace_back(option);
  }
  fail_unsupported("attribute {} is {}; supported: {}", quote(name), quote(chosen), join(known, ", "));
}

}  // namespace graphrun
