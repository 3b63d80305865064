#include "serialization/json.h"

#include <charconv>
#include <cmath>
#include <iterator>
#include <nlohmann/json.hpp>
#include <type_traits>

#include "graph/format.h"

namespace graphrun::json {
namespace {

template <class T>
void append_element(T value, std::string& list) {
  char digits[32];
  if constexpr (std::is_same_v<T, bool>) {
    list += boolean(value);
  } else if constexpr (HalfElement<T>) {
    append_element(value.widen(), list);
  } else if constexpr (std::is_integral_v<T>) {
    list.append(digits, std::to_chars(digits, std::end(digits), value).ptr);
  } else if (std::isfinite(value)) {
    const std::string_view shortest(digits, std::to_chars(digits, std::end(digits), value).ptr);
    list += shortest;
    // Read as an integer, a large value might overflow, and -0 would lose its sign.
    if (shortest.find_first_of(".e") == std::string_view::npos) list += ".0";
  } else {
    list += std::isnan(value) ? "\"NaN\"" : value > 0 ? "\"Infinity\"" : "\"-Infinity\"";
  }
}

}  // namespace

std::string text(std::string_view value) {
  return nlohmann::json(value).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string number(double value) {
  std::string digits;
  append_element(value, digits);
  return digits;
}

std::string boolean(bool value) { return value ? "true" : "false"; }

std::string array(const std::vector<std::string>& values) { return "[" + join(values, ",") + "]"; }

std::string texts(const std::vector<std::string>& values) {
  std::vector<std::string> quoted;
  for (const std::string& value : values) quoted.push_back(text(value));
  return array(quoted);
}

std::string object(const Members& members) {
  std::vector<std::string> pairs;
  for (const auto& [name, value] : members) pairs.push_back(text(name) + ":" + value);
  return "{" + join(pairs, ",") + "}";
}

std::string elements(const Tensor& tensor) {
  std::string list;
  append_elements(tensor, list, list.max_size());
  return list;
}

void append_elements(const Tensor& tensor, std::string& text, size_t most_bytes) {
  text += '[';
  visit_dtype(tensor.dtype(), [&]<class T>() {
    for (const T element : tensor.values<T>()) {
      if (text.size() > most_bytes) return;
      if (text.back() != '[') text += ',';
      append_element(element, text);
    }
  });
  text += ']';
}

}  // namespace graphrun::json
