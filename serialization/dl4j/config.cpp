#include "serialization/dl4j/config.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "graph/error.h"
#include "graph/limits.h"

namespace graphrun::dl4j {

class Config::Parser final : public nlohmann::json::json_sax_t {
 public:
  Config root;

  bool null() override { return add_number(Kind::Null, 0); }
  bool boolean(bool value) override { return add_number(Kind::Flag, value ? 1 : 0); }
  bool number_integer(int64_t value) override { return add_number(Kind::Number, static_cast<double>(value)); }
  bool number_unsigned(uint64_t value) override {
    return add_number(Kind::Number, static_cast<double>(value));
  }
  bool number_float(double value, const std::string&) override { return add_number(Kind::Number, value); }
  bool binary(binary_t&) override { return false; }
  bool start_object(size_t) override { return open(Kind::Object); }
  bool start_array(size_t) override { return open(Kind::Array); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool string(std::string& value) override {
    add(Kind::Text).text_ = std::move(value);
    return true;
  }

  bool key(std::string& key) override {
    key_ = std::move(key);
    return true;
  }

  bool parse_error(size_t position, const std::string&, const nlohmann::json::exception&) override {
    fail_file("it is not valid JSON at byte {}", position);
  }

 private:
  static constexpr int64_t kMostValues = 4'000'000;  // ResNet-50 has under 10,000

  Config& add(Kind kind) {
    if (++count_ > kMostValues) fail_file("it is over the limit of {} values", kMostValues);
    Config& value = open_.empty() ? root : open_.back()->items_.emplace_back();
    value.kind_ = kind;
    value.key_ = std::exchange(key_, {});
    return value;
  }

  bool add_number(Kind kind, double number) {
    add(kind).number_ = number;
    return true;
  }

  bool open(Kind kind) {
    if (open_.size() >= limits::kNesting) fail_file("it nests deeper than the limit of {}", limits::kNesting);
    open_.push_back(&add(kind));
    return true;
  }

  bool close() {
    open_.pop_back();
    return true;
  }

  std::vector<Config*> open_;
  std::string key_;
  int64_t count_ = 0;
};

Config::Config(const Reals& numbers) : kind_(Kind::Array), items_(numbers.size()) {
  for (size_t i = 0; i < numbers.size(); ++i) {
    items_[i].kind_ = Kind::Number;
    items_[i].number_ = numbers[i];
  }
}

Config Config::parse(std::string_view text) {
  Parser parser;
  nlohmann::json::sax_parse(text, &parser);
  return std::move(parser.root);
}

const Config* Config::find(std::string_view key) const {
  const auto found = std::ranges::find(items_, key, &Config::key_);
  return found == items_.end() || found->kind_ == Kind::Null ? nullptr : &*found;
}

const Config& Config::operator[](std::string_view key) const {
  const Config* member = find(key);
  if (member == nullptr) fail_file("{} is missing", quote(key));
  return *member;
}

void Config::set(std::string key, Config value) {
  expect(Kind::Object, "an object");
  std::erase_if(items_, [&](const Config& member) { return member.key_ == key; });
  value.key_ = std::move(key);
  items_.push_back(std::move(value));
}

void Config::replace_value(Config value) {
  value.key_ = std::move(key_);
  *this = std::move(value);
}

const Config& Config::expect(Kind kind, const char* description) const {
  if (kind_ != kind) fail_file("{} is not {}", key_.empty() ? "an element" : quote(key_), description);
  return *this;
}

int64_t Config::as_integer() const {
  const double number = expect(Kind::Number, "a number").number_;
  if (number != std::trunc(number) || std::abs(number) > std::numeric_limits<int32_t>::max())
    fail_file("{} is {}, not an int", key_.empty() ? "an element" : quote(key_), number);
  return static_cast<int64_t>(number);
}

int64_t Config::integer(std::string_view key, std::optional<int64_t> fallback) const {
  return fallback && !has(key) ? *fallback : (*this)[key].as_integer();
}

double Config::real(std::string_view key, std::optional<double> fallback) const {
  if (fallback && !has(key)) return *fallback;
  const Config& member = (*this)[key];
  if (member.text_ == "Infinity" || member.text_ == "-Infinity")
    return member.text_[0] == '-' ? -HUGE_VAL : HUGE_VAL;
  return member.expect(Kind::Number, "a number").number_;
}

bool Config::flag(std::string_view key, bool fallback) const {
  return has(key) ? (*this)[key].expect(Kind::Flag, "true or false").number_ != 0 : fallback;
}

std::string Config::text(std::string_view key, const char* fallback) const {
  return fallback != nullptr && !has(key) ? fallback : (*this)[key].expect(Kind::Text, "a string").text_;
}

int Config::choice(std::string_view key, std::initializer_list<std::string_view> choices) const {
  if (!has(key)) return 0;
  const auto* found = std::ranges::find(choices, text(key));
  if (found == choices.end()) fail_unsupported("{} {} is not supported", key, quote(text(key)));
  return static_cast<int>(found - choices.begin());
}

Integers Config::as_integers() const {
  Integers values;
  for (const Config& item : expect(Kind::Array, "a list").items_) values.push_back(item.as_integer());
  return values;
}

Reals Config::as_reals() const {
  Reals values;
  for (const Config& item : expect(Kind::Array, "a list").items_)
    values.push_back(item.expect(Kind::Number, "a number").number_);
  return values;
}

Texts Config::as_texts() const {
  Texts values;
  for (const Config& item : expect(Kind::Array, "a list").items_)
    values.push_back(item.expect(Kind::Text, "a string").text_);
  return values;
}

std::string Config::class_name() const {
  expect(Kind::Object, "an object");
  const std::string name = text("@class");
  if (!name.starts_with("org.deeplearning4j.") && !name.starts_with("org.nd4j.")) {
    fail_unsupported(
        "the custom class {} is Java code, which the file does not hold; rebuild this part from built-in "
        "classes, or "
        "save the model as a SameDiff graph",
        quote(name));
  }
  return name.substr(name.rfind('.') + 1);
}

void Config::refuse_class() const {
  fail_unsupported(
      "the class {} is not supported; rebuild this part from the classes in docs/deeplearning4j.md, or save "
      "the "
      "model as a SameDiff graph",
      quote(text("@class")));
}

}  // namespace graphrun::dl4j
