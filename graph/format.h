// Text formatting. Any type with a to_string overload can be an argument of format().
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace graphrun {

/// "[2,3,4]"
std::string to_string(const std::vector<int64_t>& values);

std::string join(const std::vector<std::string>& parts, std::string_view separator);

/// Replaces control characters and invalid UTF-8, so that text from a file is safe on a terminal.
std::string escape(std::string_view text);

/// A name from a model or a user, escaped and in single quotes.
std::string quote(std::string_view name);

namespace detail {

template <class T>
concept HasToString = !std::is_arithmetic_v<T> && requires(const T& value) { to_string(value); };

template <class T>
decltype(auto) printable(const T& value) {
  if constexpr (HasToString<T>) {
    return to_string(value);
  } else {
    return value;
  }
}

template <class... Args>
std::string format_printable(fmt::string_view pattern, const Args&... args) {
  return fmt::vformat(pattern, fmt::make_format_args(args...));
}

}  // namespace detail

template <class... Args>
using FormatString = fmt::format_string<decltype(detail::printable(std::declval<const Args&>()))...>;

// An object rather than a function, so that argument-dependent lookup never finds std::format.
inline constexpr struct {
  template <class... Args>
  std::string operator()(FormatString<Args...> pattern, const Args&... args) const {
    return detail::format_printable(pattern, detail::printable(args)...);
  }
} format;

}  // namespace graphrun
