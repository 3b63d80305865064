#include <optional>
#include <string>
#include <string_view>

#include "graph/error.h"
#include "serialization/json_document.h"
#include "serialization/tensor_io.h"

namespace graphrun {
namespace {

DType dtype_in_json(const nlohmann::json& name) {
  if (!name.is_string()) fail_argument("'dtype' must be a string");
  const std::optional<DType> dtype = parse_dtype(name.get_ref<const std::string&>());
  if (!dtype)
    fail_argument("{} is not a dtype such as 'f32', 'i64' or 'bool'", quote(name.get<std::string>()));
  return *dtype;
}

Shape shape_in_json(const nlohmann::json& extents) {
  const std::string text = extents.dump();
  const JsonElements elements(text);
  return elements.read({DType::I64, elements.shape()}).to_integers();
}

Tensor parse_described_tensor(std::string_view text) {
  JsonDocument document(text);
  const nlohmann::json& root = document.root();
  for (const auto& member : root.items()) {
    if (member.key() != "dtype" && member.key() != "shape" && member.key() != "data")
      fail_argument("expected the key 'dtype', 'shape' or 'data', found {}", quote(member.key()));
  }
  if (!root.contains("data")) fail_argument("the object has no 'data'");
  if (root["data"].is_number() && root["data"] != 0) fail_argument("'data' is given twice");
  const JsonElements elements = document.take_elements(root["data"]);
  return elements.read({root.contains("dtype") ? dtype_in_json(root["dtype"]) : elements.natural_dtype(),
                        root.contains("shape") ? shape_in_json(root["shape"]) : elements.shape()});
}

}  // namespace

Tensor parse_json_tensor(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  if (const size_t start = text.find_first_not_of(" \t\r\n");
      start != std::string_view::npos && text[start] == '{')
    return parse_described_tensor(text);
  const JsonElements elements(text);
  return elements.read({elements.natural_dtype(), elements.shape()});
}

}  // namespace graphrun
