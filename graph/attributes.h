#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "graph/tensor.h"

namespace graphrun {

using Reals = std::vector<double>;
using Texts = std::vector<std::string>;

/// A named setting of a node. A flag is stored as 0 or 1, and a dtype as its name.
struct Attribute {
  using Data = std::variant<int64_t, double, std::string, Integers, Reals, Texts, Tensor>;

  Attribute(std::string name, int64_t value);
  Attribute(std::string name, int value);
  Attribute(std::string name, bool value);
  Attribute(std::string name, double value);
  Attribute(std::string name, const char* value);
  Attribute(std::string name, std::string value);
  Attribute(std::string name, DType value);
  Attribute(std::string name, Integers value);
  Attribute(std::string name, Reals value);
  Attribute(std::string name, Texts value);
  Attribute(std::string name, Tensor value);

  // Out of line: the variant's special members are slow to compile in every file that builds a node.
  Attribute(const Attribute&);
  Attribute(Attribute&&) noexcept;
  Attribute& operator=(const Attribute&);
  Attribute& operator=(Attribute&&) noexcept;
  ~Attribute();

  std::string name;
  Data data;
};

/// "axes=[0,1]"
std::string to_string(const Attribute& attribute);

/// The getters fail if an attribute has another type, or is absent and has no fallback.
class Attributes {
 public:
  Attributes() = default;
  Attributes(std::initializer_list<Attribute> attributes);

  /// Adds or replaces.
  void set(Attribute attribute);
  const Attribute* find(std::string_view name) const;
  bool has(std::string_view name) const { return find(name) != nullptr; }

  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {}) const;
  bool flag(std::string_view name, bool fallback = false) const { return integer(name, fallback) != 0; }
  double real(std::string_view name, std::optional<double> fallback = {}) const;  // an integer will do
  std::string text(std::string_view name, const char* fallback = nullptr) const;
  DType dtype(std::string_view name, std::optional<DType> fallback = {}) const;
  Tensor tensor(std::string_view name) const;

  Integers integers(std::string_view name) const;
  Integers integers(std::string_view name, Integers fallback) const;
  Reals reals(std::string_view name) const;
  Reals reals(std::string_view name, Reals fallback) const;
  Texts texts(std::string_view name) const;
  Texts texts(std::string_view name, Texts fallback) const;

  /// The position among `choices` of a text attribute, which is the first choice if absent.
  int choice(std::string_view name, std::initializer_list<std::string_view> choices) const;

  auto begin() const { return attributes_.begin(); }
  auto end() const { return attributes_.end(); }

 private:
  std::vector<Attribute> attributes_;
};

}  // namespace graphrun
