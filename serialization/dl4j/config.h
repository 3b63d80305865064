// The contents of configuration.json.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/attributes.h"

namespace graphrun::dl4j {

/// A JSON value. Members stay in file order, and one that is null counts as absent. The getters fail, naming
/// the key, if a member has another type, or is absent and has no fallback.
class Config {
 public:
  Config() = default;
  explicit Config(std::string text) : kind_(Kind::Text), text_(std::move(text)) {}
  explicit Config(const Reals& numbers);
  static Config parse(std::string_view text);

  /// Of a member; empty for an element of an array.
  const std::string& key() const { return key_; }

  /// The members of an object or the elements of an array.
  const std::vector<Config>& items() const { return items_; }

  const Config* find(std::string_view key) const;
  bool has(std::string_view key) const { return find(key) != nullptr; }
  const Config& operator[](std::string_view key) const;

  /// Within the range of Java's int.
  int64_t integer(std::string_view key, std::optional<int64_t> fallback = {}) const;
  double real(std::string_view key, std::optional<double> fallback = {}) const;
  bool flag(std::string_view key, bool fallback = false) const;
  std::string text(std::string_view key, const char* fallback = nullptr) const;
  Integers integers(std::string_view key) const { return (*this)[key].as_integers(); }

  /// The position among `choices` of a member that names a Java enumerator; the first if it is absent.
  int choice(std::string_view key, std::initializer_list<std::string_view> choices) const;

  bool is_text(std::string_view wanted) const { return kind_ == Kind::Text && text_ == wanted; }
  Integers as_integers() const;
  Reals as_reals() const;
  Texts as_texts() const;

  /// The last part of its `@class`. Refuses a class that is not Deeplearning4j's own.
  std::string class_name() const;

  [[noreturn]] void refuse_class() const;

  bool operator==(const Config&) const = default;

  // For rewriting what early releases wrote.
  std::vector<Config>& items() { return items_; }
  Config* find(std::string_view key) { return const_cast<Config*>(std::as_const(*this).find(key)); }
  void set(std::string key, Config value);
  void replace_value(Config value);

 private:
  enum class Kind { Null, Flag, Number, Text, Array, Object };
  class Parser;

  const Config& expect(Kind kind, const char* description) const;
  int64_t as_integer() const;

  Kind kind_ = Kind::Null;
  double number_ = 0;
  std::string key_;
  std::string text_;
  std::vector<Config> items_;
};

}  // namespace graphrun::dl4j
