#include "tools/command/json.h"

#include <cmath>

#include "graph/format.h"

namespace graphrun::command::json {
namespace {

std::string element_text(Scalar value, DType dtype) {
  if (dtype == DType::Bool) return value.as<bool>() ? "true" : "false";
  if (!is_float(dtype)) return to_string(value);
  if (dtype == DType::F64 || !std::isfinite(value.as<double>())) return number(value.as<double>());
  const std::string digits = format("{}", value.as<float>());
  return digits == "-0" ? "-0.0" : digits;
}

}  // namespace

std::string text(std::string_view value) {
  std::string quoted = "\"";
  for (const char c : escape(value)) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c;
  }
  return quoted + '"';
}

std::string number(double value) {
  if (std::isnan(value)) return text("NaN");
  if (std::isinf(value)) return text(value > 0 ? "Infinity" : "-Infinity");
  return value == 0 && std::signbit(value) ? "-0.0" : format("{}", value);
}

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
  std::string list = "[";
  for (int64_t i = 0; i < tensor.size(); ++i) {
    if (i > 0) list += ',';
    list += element_text(tensor.at(i), tensor.dtype());
  }
  return list + "]";
}

}  // namespace graphrun::command::json
