#include "tools/serve/json_values.h"

#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "tools/serve/refusal.h"
#include "tools/serve/request.h"

namespace graphrun::serve {
namespace {

constexpr int kDeepestJson = 40;  // a tensor of the highest rank, inside a request

constexpr std::pair<std::string_view, double> kNonFinite[] = {
    {"NaN", std::numeric_limits<double>::quiet_NaN()},
    {"Infinity", std::numeric_limits<double>::infinity()},
    {"-Infinity", -std::numeric_limits<double>::infinity()}};

/// The upper half of a float.
class BrainFloat {
 public:
  explicit BrainFloat(double value) {
    const auto wide = std::bit_cast<uint32_t>(static_cast<float>(value));
    bits_ = (wide + 0x7FFF + ((wide >> 16) & 1)) >> 16;  // to nearest, ties to even
  }
  explicit operator float() const { return std::bit_cast<float>(uint32_t{bits_} << 16); }

 private:
  uint16_t bits_;
};

/// The type in which a float of type T is examined and printed.
template <class T>
using WideFloat = std::conditional_t<std::is_same_v<T, double>, double, float>;

/// Calls `body` with a null pointer to the element type.
template <class Body>
void with_element_type(graphrun_dtype dtype, Body body) {
  switch (dtype) {
    case GRAPHRUN_BOOL: return body(static_cast<bool*>(nullptr));
    case GRAPHRUN_I8: return body(static_cast<int8_t*>(nullptr));
    case GRAPHRUN_I16: return body(static_cast<int16_t*>(nullptr));
    case GRAPHRUN_I32: return body(static_cast<int32_t*>(nullptr));
    case GRAPHRUN_I64: return body(static_cast<int64_t*>(nullptr));
    case GRAPHRUN_U8: return body(static_cast<uint8_t*>(nullptr));
    case GRAPHRUN_U16: return body(static_cast<uint16_t*>(nullptr));
    case GRAPHRUN_U32: return body(static_cast<uint32_t*>(nullptr));
    case GRAPHRUN_U64: return body(static_cast<uint64_t*>(nullptr));
    case GRAPHRUN_F16: return body(static_cast<_Float16*>(nullptr));
    case GRAPHRUN_BF16: return body(static_cast<BrainFloat*>(nullptr));
    case GRAPHRUN_F32: return body(static_cast<float*>(nullptr));
    case GRAPHRUN_F64: return body(static_cast<double*>(nullptr));
  }
}

std::optional<double> real_in(const Json& value) {
  if (value.is_number()) return value.get<double>();
  for (const auto& [word, real] : kNonFinite) {
    if (value.is_string() && value.get_ref<const std::string&>() == word) return real;
  }
  return std::nullopt;
}

template <class T>
std::optional<T> element_in(const Json& value) {
  if constexpr (std::is_same_v<T, bool>) {
    if (value.is_boolean()) return value.get<bool>();
    if (element_in<uint8_t>(value).value_or(2) < 2) return value.get<int>() == 1;
  } else if constexpr (std::is_integral_v<T>) {
    if (value.is_number_unsigned() ? std::in_range<T>(value.get<uint64_t>())
                                   : value.is_number_integer() && std::in_range<T>(value.get<int64_t>())) {
      return static_cast<T>(value.get<int64_t>());
    }
  } else if (const std::optional<double> real = real_in(value)) {
    const auto rounded = static_cast<T>(*real);
    if (std::isfinite(static_cast<WideFloat<T>>(rounded)) == std::isfinite(*real)) return rounded;
  }
  return std::nullopt;
}

template <class T>
void append_element(T value, std::string& text) {
  char digits[32];
  if constexpr (std::is_same_v<T, bool>) {
    text += value ? "true" : "false";
  } else if constexpr (std::is_integral_v<T>) {
    text.append(digits, std::to_chars(digits, std::end(digits), value).ptr);
  } else if (const auto real = static_cast<WideFloat<T>>(value); std::isfinite(real)) {
    const std::string_view shortest(digits, std::to_chars(digits, std::end(digits), real).ptr);
    text += shortest;
    // Read as an integer, a large value might overflow, and -0 would lose its sign.
    if (shortest.find_first_of(".e") == std::string_view::npos) text += ".0";
  } else {
    text += std::isnan(real) ? "\"NaN\"" : real > 0 ? "\"Infinity\"" : "\"-Infinity\"";
  }
}

void collect_leaves(const Json& value, std::vector<const Json*>& leaves) {
  if (!value.is_array()) return leaves.push_back(&value);
  for (const Json& item : value) collect_leaves(item, leaves);
}

/// Quotes the bare non-finite numbers that Python's clients write. It also bounds the depth, and with that
/// every recursion over the parsed value.
std::string standard_json(std::string_view text) {
  std::string standard;
  size_t copied = 0;
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      for (++i; i < text.size() && text[i] != '"'; ++i) i += text[i] == '\\' ? 1 : 0;
    } else if (c == '[' || c == '{') {
      if (++depth > kDeepestJson) refuse("the JSON nests deeper than " + std::to_string(kDeepestJson));
    } else if (c == ']' || c == '}') {
      --depth;
    } else if (c == 'N' || c == 'I' || c == '-') {
      for (const auto& [word, real] : kNonFinite) {
        if (!text.substr(i).starts_with(word)) continue;
        standard.append(text.substr(copied, i - copied)).append("\"").append(word).append("\"");
        copied = i + word.size();
        i = copied - 1;
        break;
      }
    }
  }
  return standard.append(text.substr(copied));
}

}  // namespace

Json parse_json(std::string_view text) {
  try {
    return Json::parse(standard_json(text));
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();  // "[json.exception.parse_error.101] parse error at ..."
    refuse("not valid JSON: " + std::string(message.substr(message.find(' ') + 1, 200)));
  }
}

std::string json_text(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Tensor tensor_from_json(graphrun_dtype dtype, const Shape& shape, const Json& data) {
  std::vector<const Json*> leaves;
  collect_leaves(data, leaves);
  if (const size_t needed = Tensor{dtype, shape}.size(); needed != leaves.size()) {
    refuse("its shape needs " + std::to_string(needed) + " elements, but there are " +
           std::to_string(leaves.size()));
  }
  const std::pair<Tensor, char*> allocated = allocate_tensor(dtype, shape);
  with_element_type(dtype, [&]<class T>(T*) {
    for (size_t i = 0; i < leaves.size(); ++i) {
      const std::optional<T> element = element_in<T>(*leaves[i]);
      if (!element) {
        refuse("element " + std::to_string(i) +
               " does not fit its datatype: " + in_quotes(json_text(*leaves[i])));
      }
      std::memcpy(allocated.second + i * sizeof(T), &*element, sizeof(T));
    }
  });
  return allocated.first;
}

void append_json_elements(const Tensor& tensor, std::string& text) {
  text += '[';
  with_element_type(tensor.dtype, [&]<class T>(T*) {
    for (const T element : std::span(static_cast<const T*>(tensor.data), tensor.size())) {
      if (text.back() != '[') text += ',';
      append_element(element, text);
    }
  });
  text += ']';
}

}  // namespace graphrun::serve
