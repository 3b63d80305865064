#include <algorithm>
#include <charconv>
#include <string_view>

#include "graph/error.h"
#include "serialization/json_document.h"
#include "tools/serve/protocol.h"

namespace graphrun::serve {
namespace {

using Json = nlohmann::json;

// Far more than a body can hold, and few enough that sizes in bytes cannot overflow.
constexpr double kMostElements = 1e15;

struct JsonKind {
  bool (Json::*matches)() const noexcept;
  const char* name;
};
constexpr JsonKind kJsonObject{&Json::is_object, "an object"};
constexpr JsonKind kJsonArray{&Json::is_array, "an array"};
constexpr JsonKind kJsonString{&Json::is_string, "a string"};
constexpr JsonKind kJsonFlag{&Json::is_boolean, "true or false"};
constexpr JsonKind kJsonCount{&Json::is_number_unsigned, "a whole number, zero or more"};

const Json& expect_kind(const Json& value, JsonKind kind, const std::string& what) {
  if (!(value.*kind.matches)()) fail_argument("{} must be {}", what, kind.name);
  return value;
}

/// Null if the member is absent, or is JSON's null.
const Json* find_member(const Json& object, const char* key, JsonKind kind) {
  const auto found = object.find(key);
  return found == object.end() || found->is_null() ? nullptr : &expect_kind(*found, kind, quote(key));
}

const Json& required_member(const Json& object, const char* key, JsonKind kind) {
  const Json* member = find_member(object, key, kind);
  if (member == nullptr) fail_argument("{} is missing", quote(key));
  return *member;
}

const Json* find_parameter(const Json& object, const char* key, JsonKind kind) {
  const Json* parameters = find_member(object, "parameters", kJsonObject);
  return parameters != nullptr ? find_member(*parameters, key, kind) : nullptr;
}

/// Unknown parameters are ignored, but these would change what a tensor means.
void refuse_other_extensions(const Json& tensor) {
  if (find_parameter(tensor, "shared_memory_region", kJsonString))
    fail_argument("shared memory is not supported");
  if (find_parameter(tensor, "classification", kJsonCount)) fail_argument("classification is not supported");
}

/// Calls body(name, tensor) for each of the inputs or outputs. An error gains the tensor's name.
template <class Body>
void for_each_tensor(const Json& tensors, const std::string& role, Body body) {
  for (const Json& tensor : tensors) {
    expect_kind(tensor, kJsonObject, "each " + role);
    const auto name = required_member(tensor, "name", kJsonString).get<std::string>();
    with_context(role + " " + quote(name), [&] {
      if (name.find('\0') != std::string::npos) fail_argument("its name holds a null character");
      refuse_other_extensions(tensor);
      body(name, tensor);
    });
  }
}

DType decode_datatype(const Json& input) {
  const auto name = required_member(input, "datatype", kJsonString).get<std::string>();
  const DType* found = std::ranges::find(kAllDTypes, name, datatype_name);
  if (found == std::end(kAllDTypes)) fail_argument("the datatype {} is not supported", quote(name));
  return *found;
}

Shape decode_shape(const Json& input) {
  Shape shape;
  double elements = 1;
  for (const Json& extent : required_member(input, "shape", kJsonArray)) {
    elements *= std::max(1.0, expect_kind(extent, kJsonCount, "each extent of its shape").get<double>());
    if (elements > kMostElements) fail_argument("its shape is too large");
    shape.push_back(extent.get<int64_t>());
  }
  return shape;
}

Tensor decode_binary_tensor(const TensorType& type, std::string_view bytes) {
  if (type.dtype == DType::Bool && std::ranges::any_of(bytes, [](unsigned char byte) { return byte > 1; }))
    fail_argument("each BOOL must be the byte 0 or 1");
  return Tensor::copy_of(type, bytes.data());
}

/// Clients match these messages, which leave out the library's own names for dtypes.
Tensor decode_json_tensor(const TensorType& type, const JsonElements& elements) {
  if (const int64_t count = element_count(elements.shape()); count != type.size())
    fail_argument("its shape needs {} elements, but there are {}", type.size(), count);
  return elements.read(type, [](int64_t position, std::string_view word, DType) {
    return format("element {} does not fit its datatype: {}", position, quote(word));
  });
}

/// A tensor in binary is taken from the front of `binary`.
Tensor decode_input(const Json& input, JsonDocument& document, std::string_view& binary) {
  const TensorType type{decode_datatype(input), decode_shape(input)};
  const bool has_data = input.contains("data") && !input["data"].is_null();
  const Json* given_size = find_parameter(input, "binary_data_size", kJsonCount);
  if (given_size == nullptr) {
    if (!has_data) fail_argument("'data' is missing");
    return decode_json_tensor(type, document.take_elements(input["data"]));
  }
  if (has_data) fail_argument("it has both 'data' and 'binary_data_size'");
  const auto size = given_size->get<size_t>();
  if (size != type.byte_size())
    fail_argument("its shape needs {} bytes, but 'binary_data_size' is {}", type.byte_size(), size);
  if (size > binary.size()) fail_argument("it needs {} bytes, but the body has {} left", size, binary.size());
  const std::string_view bytes = binary.substr(0, size);
  binary.remove_prefix(size);
  return decode_binary_tensor(type, bytes);
}

ResponseForm decode_form(const Json& request) {
  ResponseForm form;
  if (const Json* id = find_member(request, "id", kJsonString)) form.id = id->get<std::string>();
  if (const Json* flag = find_parameter(request, "binary_data_output", kJsonFlag))
    form.is_binary = flag->get<bool>();
  if (const Json* outputs = find_member(request, "outputs", kJsonArray)) {
    for_each_tensor(*outputs, "output", [&](const std::string& name, const Json& output) {
      const Json* flag = find_parameter(output, "binary_data", kJsonFlag);
      const bool is_binary = flag != nullptr ? flag->get<bool>() : form.is_binary;
      if (!form.output_is_binary.emplace(name, is_binary).second) fail_argument("it is asked for twice");
      form.outputs.push_back(name);
    });
  }
  return form;
}

/// An id of 0 or "" means no sequence.
std::optional<SequenceStep> decode_step(const Json& request) {
  const Json* parameters = find_member(request, "parameters", kJsonObject);
  const Json id = parameters != nullptr ? parameters->value("sequence_id", Json()) : Json();
  if (id.is_null() || id == 0 || (id.is_string() && id.get_ref<const std::string&>().empty()))
    return std::nullopt;
  if (!id.is_number_unsigned() && !id.is_string())
    fail_argument("'sequence_id' must be a whole number or a string");
  const auto is_set = [&](const char* key) {
    const Json* flag = find_parameter(request, key, kJsonFlag);
    return flag != nullptr && flag->get<bool>();
  };
  return SequenceStep{id.dump(), is_set("sequence_start"), is_set("sequence_end")};
}

size_t json_length_of(const HttpRequest& request) {
  if (!request.json_length) return request.body.size();
  const std::string_view text = *request.json_length;
  size_t length = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), length);
  if (error != std::errc() || end != text.end() || length > request.body.size()) {
    fail_argument("{} must be a number no larger than the body's length, but is {}", kJsonLengthField,
                  quote(text));
  }
  return length;
}

/// The length of the body settles one open extent. If there are two and the first is a batch, that is 1.
TensorType type_of_raw_input(const TensorMetadata& input, int64_t bytes) {
  const TensorType declared{*input.dtype, input.shape};
  TensorType type = declared;
  const auto open_extents = [&] { return std::ranges::count(type.shape, kUnknownDim); };
  if (open_extents() > 1 && type.shape[0] == kUnknownDim) type.shape[0] = 1;
  if (open_extents() > 1) fail_argument("the length of a raw request cannot tell the shape of {}", declared);
  if (const auto open = std::ranges::find(type.shape, kUnknownDim); open != type.shape.end()) {
    *open = 1;
    *open = bytes / std::max<int64_t>(type.byte_size(), 1);
  }
  if (type.byte_size() != bytes) fail_argument("{} bytes do not make a tensor of {}", bytes, declared);
  return type;
}

Json decode_optional_object(const HttpRequest& request) {
  if (request.body.empty()) return Json::object();
  return expect_kind(JsonDocument(request.body).root(), kJsonObject, "the request");
}

}  // namespace

Inference decode_inference(const HttpRequest& request, bool model_has_state) {
  const std::string_view body = request.body;
  const size_t json_length = json_length_of(request);
  JsonDocument document(body.substr(0, json_length));
  const Json& json = expect_kind(document.root(), kJsonObject, "the request");
  std::string_view binary = body.substr(json_length);

  Inference inference;
  for_each_tensor(required_member(json, "inputs", kJsonArray), "input",
                  [&](const std::string& name, const Json& input) {
                    if (!inference.inputs.emplace(name, decode_input(input, document, binary)).second)
                      fail_argument("it is given twice");
                  });
  if (!binary.empty()) fail_argument("the body has {} bytes that no input takes", binary.size());
  inference.form = decode_form(json);
  if (model_has_state) inference.step = decode_step(json);
  return inference;
}

bool is_raw(const HttpRequest& request) { return request.json_length == "0"; }

Inference decode_raw_inference(const HttpRequest& request, const ModelMetadata& model) {
  std::vector<TensorMetadata> inputs = model.inputs;
  if (inputs.size() > 1) std::erase_if(inputs, [](const TensorMetadata& input) { return input.is_optional; });
  if (inputs.size() != 1)
    fail_argument("a raw request gives one input, but the model needs {}", inputs.size());
  const Tensor tensor = with_context("input " + quote(inputs[0].name), [&] {
    return decode_binary_tensor(type_of_raw_input(inputs[0], std::ssize(request.body)), request.body);
  });
  return {{{inputs[0].name, tensor}}, {.is_binary = true}};
}

void check_load_request(const HttpRequest& request) {
  const Json json = decode_optional_object(request);
  if (const Json* parameters = find_member(json, "parameters", kJsonObject);
      parameters && !parameters->empty())
    fail_argument("loading takes no parameters: it reads the file that the server was started with");
}

bool asks_only_for_ready_models(const HttpRequest& request) {
  const Json json = decode_optional_object(request);
  const Json* flag = find_member(json, "ready", kJsonFlag);
  return flag != nullptr && flag->get<bool>();
}

}  // namespace graphrun::serve
