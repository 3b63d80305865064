#include "serialization/json_elements.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <type_traits>

#include "graph/error.h"
#include "graph/limits.h"

namespace graphrun {
namespace {

/// Cuts text into brackets, commas and the words between them.
class ElementTokens {
 public:
  explicit ElementTokens(std::string_view text) : next_(text.data()), end_(text.data() + text.size()) {}

  /// Empty at the end.
  std::string_view next() {
    while (next_ != end_ && is_space(*next_)) ++next_;
    const char* const start = next_;
    if (next_ != end_ && !is_punctuation(*next_++)) {
      while (next_ != end_ && !is_space(*next_) && !is_punctuation(*next_)) ++next_;
    }
    return {start, next_};
  }

  std::string_view next_word() {
    std::string_view token = next();
    while (!token.empty() && is_punctuation(token[0])) token = next();
    return token;
  }

  static bool is_punctuation(char c) { return c == ',' || c == '[' || c == ']'; }

 private:
  static bool is_space(char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; }

  const char* next_;
  const char* end_;
};

constexpr size_t kLongestShownToken = 40;

std::string quote_token(std::string_view token) {
  return token.empty() ? "the end" : quote(token.substr(0, kLongestShownToken));
}

/// Finds the shape of nested arrays, and checks that they are rectangular.
class NestingSurvey {
 public:
  explicit NestingSurvey(std::string_view text) : tokens_(text) {
    visit(tokens_.next(), 0);
    if (const std::string_view rest = tokens_.next(); !rest.empty()) refuse("the end", rest);
  }

  Shape shape;

 private:
  [[noreturn]] static void refuse(const char* expected, std::string_view found) {
    fail_argument("not valid JSON: expected {}, found {}", expected, quote_token(found));
  }

  [[noreturn]] static void refuse_mixture() { fail_argument("numbers and arrays are mixed at one level"); }

  void visit(std::string_view token, size_t depth) {
    if (token == "[") return visit_array(depth);
    if (token.empty() || ElementTokens::is_punctuation(token[0])) refuse("a value", token);
    if (depth != shape.size()) refuse_mixture();
    has_elements_ = true;
  }

  void visit_array(size_t depth) {
    if (depth == limits::kRank) fail_argument("arrays nest deeper than {}", limits::kRank);
    if (depth == shape.size()) {
      if (has_elements_) refuse_mixture();
      shape.push_back(kUnknownDim);
    }
    int64_t count = 0;
    for (std::string_view token = tokens_.next(); token != "]"; token = tokens_.next()) {
      if (count++ > 0) {
        if (token != ",") refuse("',' or ']'", token);
        token = tokens_.next();
      }
      visit(token, depth + 1);
    }
    if (shape[depth] != kUnknownDim && shape[depth] != count)
      fail_argument("rows differ in length: {} and {}", shape[depth], count);
    shape[depth] = count;
  }

  ElementTokens tokens_;
  bool has_elements_ = false;
};

template <class T>
std::optional<T> whole_word_as(std::string_view word) {
  T value{};
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
  return error == std::errc() && end == word.data() + word.size() ? std::optional(value) : std::nullopt;
}

std::optional<bool> truth_in(std::string_view word) {
  return word == "true" || word == "false" ? std::optional(word == "true") : std::nullopt;
}

std::optional<double> real_in(std::string_view word) {
  if (word.size() > 2 && word.front() == '"' && word.back() == '"') {
    const std::optional<double> real = whole_word_as<double>(word.substr(1, word.size() - 2));
    return real && !std::isfinite(*real) ? real : std::nullopt;
  }
  if (const std::optional<double> real = whole_word_as<double>(word)) return real;
  if (const std::optional<bool> truth = truth_in(word)) return *truth;
  // from_chars also refuses what is too small for a double. For a long double, libstdc++ reads on to a null
  // character.
  const std::optional<long double> tiny = whole_word_as<long double>(std::string(word));
  return tiny && std::abs(*tiny) < 1 ? std::optional(static_cast<double>(*tiny)) : std::nullopt;
}

template <class T>
std::optional<T> element_in(std::string_view word) {
  constexpr double kLargestExactInteger = 0x1p53;
  if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
    if (const std::optional<T> integer = whole_word_as<T>(word)) return integer;
  }
  const std::optional<double> real = real_in(word);
  if (!real) return std::nullopt;
  const T element = convert_element<T>(*real);
  const auto kept = convert_element<double>(element);
  const bool fits = std::is_integral_v<T> ? kept == *real && std::abs(kept) <= kLargestExactInteger
                                          : std::isinf(kept) == std::isinf(*real);
  return fits ? std::optional(element) : std::nullopt;
}

}  // namespace

JsonElements::JsonElements(std::string_view text) : text_(text), shape_(NestingSurvey(text).shape) {}

DType JsonElements::natural_dtype() const {
  bool all_bools = true;
  bool all_signed = true;
  bool all_unsigned = true;
  ElementTokens tokens(text_);
  for (std::string_view word = tokens.next_word(); !word.empty(); word = tokens.next_word()) {
    if (truth_in(word)) continue;
    if (!real_in(word))
      fail_argument("expected a number, found {}", word == "null" ? "null" : quote_token(word));
    all_bools = false;
    all_signed &= whole_word_as<int64_t>(word).has_value();
    all_unsigned &= whole_word_as<uint64_t>(word).has_value();
  }
  if (element_count(shape_) == 0) return DType::F64;
  return all_bools ? DType::Bool : all_signed ? DType::I64 : all_unsigned ? DType::U64 : DType::F64;
}

std::string JsonElements::describe_misfit(int64_t position, std::string_view word, DType dtype) {
  return format("element {} is {}, which {} cannot hold", position, escape(word), dtype);
}

Tensor JsonElements::read(const TensorType& type, DescribeMisfit describe) const {
  const int64_t count = element_count(shape_);
  if (count != type.size())
    fail_argument("shape {} needs {} elements, but there are {}", type.shape, type.size(), count);
  // An empty array cannot show the extents within it.
  const bool nests_alike =
      count > 0 ? shape_ == type.shape : std::ranges::mismatch(shape_, type.shape).in1 == shape_.end();
  if (shape_.size() > 1 && !nests_alike)
    fail_argument("the data must be flat or nest as the shape {} does, but nest as {}", type.shape, shape_);

  Tensor tensor = Tensor::uninitialized(type);
  visit_dtype(type.dtype, [&]<class T>() {
    ElementTokens tokens(text_);
    T* const elements = tensor.mutable_values<T>().data();
    for (int64_t i = 0; i < count; ++i) {
      const std::string_view word = tokens.next_word();
      const std::optional<T> element = element_in<T>(word);
      if (!element) fail_argument("{}", describe(i, word.substr(0, kLongestShownToken), type.dtype));
      elements[i] = *element;
    }
  });
  return tensor;
}

}  // namespace graphrun
