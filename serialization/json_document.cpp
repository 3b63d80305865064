#include "serialization/json_document.h"

#include <algorithm>
#include <string>
#include <utility>

#include "graph/error.h"

namespace graphrun {
namespace {

constexpr std::string_view kJsonSpace = " \t\r\n";

/// Each of these takes something from the front of `text`, or all that is left of it.
std::string_view take_front(std::string_view& text, size_t count) {
  const std::string_view front = text.substr(0, count);
  text.remove_prefix(front.size());
  return front;
}

std::string_view take_space(std::string_view& text) {
  return take_front(text, text.find_first_not_of(kJsonSpace));
}

std::string_view take_string(std::string_view& text) {
  size_t end = 1;
  while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
  return take_front(text, end + 1);
}

/// A string, or else one character.
std::string_view take_token(std::string_view& text) {
  return text.starts_with('"') ? take_string(text) : take_front(text, 1);
}

bool is_bracket_or_quote(char c) { return c == '[' || c == ']' || c == '"'; }

std::string_view take_elements_text(std::string_view& text) {
  if (text.starts_with('"')) return take_string(text);
  if (!text.starts_with('[')) return take_front(text, text.find_first_of(",}"));
  const char* const start = text.data();
  int64_t depth = 0;
  do {
    const std::string_view token = take_token(text);
    depth += token == "[" ? 1 : token == "]" ? -1 : 0;
    if (depth > 0) take_front(text, std::ranges::find_if(text, is_bracket_or_quote) - text.begin());
  } while (depth > 0 && !text.empty());
  return {start, text.data()};
}

/// `text` with the value of each "data" moved to `elements`, and its position there in its place.
std::string without_elements(std::string_view text, std::vector<std::string_view>& elements) {
  std::string rest;
  const auto keep = [&](std::string_view piece) {
    if (rest.size() + piece.size() > JsonDocument::kMostBytes)
      fail_argument("besides the tensors' data, the JSON is over the limit of {} bytes",
                    JsonDocument::kMostBytes);
    rest += piece;
  };
  std::string_view previous;
  for (int64_t depth = 0;;) {
    keep(take_space(text).substr(0, 1));
    if (text.empty()) return rest;
    const std::string_view token = take_token(text);
    keep(token);
    depth += token == "[" || token == "{" ? 1 : token == "]" || token == "}" ? -1 : 0;
    if (depth > JsonDocument::kDeepestNesting)
      fail_argument("the JSON nests deeper than {}", JsonDocument::kDeepestNesting);
    if (std::exchange(previous, token) != "\"data\"" || token != ":") continue;
    take_space(text);
    if (text.starts_with("null") || text.starts_with('{')) continue;
    keep(std::to_string(elements.size()));
    elements.push_back(take_elements_text(text));
  }
}

}  // namespace

JsonDocument::JsonDocument(std::string_view text) {
  try {
    root_ = nlohmann::json::parse(without_elements(text, elements_));
  } catch (const nlohmann::json::exception& error) {
    // "[json.exception.parse_error.101] parse error at line 1, column 9: syntax ...", of the shortened text
    const std::string_view message = error.what();
    const size_t colon = message.find(": ");
    const size_t start = colon != std::string_view::npos ? colon + 2 : message.find(' ') + 1;
    fail_argument("not valid JSON: {}", escape(message.substr(start, 200)));
  }
}

JsonElements JsonDocument::take_elements(const nlohmann::json& data) {
  if (!data.is_number_unsigned() || data.get<size_t>() >= elements_.size())
    fail_argument("'data' must be a number or an array");
  return JsonElements(std::exchange(elements_[data.get<size_t>()], {}));
}

}  // namespace graphrun
