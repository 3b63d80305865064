#include "tools/serve/protocol.h"

#include <algorithm>
#include <charconv>
#include <string_view>

#include "tools/serve/json_values.h"

namespace graphrun::serve {
namespace {

// In the order of graphrun_dtype.
constexpr std::string_view kDatatypes[] = {"BOOL",   "INT8",   "INT16", "INT32", "INT64", "UINT8", "UINT16",
                                           "UINT32", "UINT64", "FP16",  "BF16",  "FP32",  "FP64"};
static_assert(std::size(kDatatypes) == GRAPHRUN_F64 + 1);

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
  if (!(value.*kind.matches)()) refuse(what + " must be " + kind.name);
  return value;
}

/// Null if the member is absent, or is JSON's null.
const Json* find_member(const Json& object, const char* key, JsonKind kind) {
  const auto found = object.find(key);
  return found == object.end() || found->is_null() ? nullptr : &expect_kind(*found, kind, in_quotes(key));
}

const Json& required_member(const Json& object, const char* key, JsonKind kind) {
  const Json* member = find_member(object, key, kind);
  if (member == nullptr) refuse(in_quotes(key) + " is missing");
  return *member;
}

const Json* find_parameter(const Json& object, const char* key, JsonKind kind) {
  const Json* parameters = find_member(object, "parameters", kJsonObject);
  return parameters != nullptr ? find_member(*parameters, key, kind) : nullptr;
}

/// Unknown parameters are ignored, but these would change what a tensor means.
void refuse_other_extensions(const Json& tensor) {
  if (find_parameter(tensor, "shared_memory_region", kJsonString)) refuse("shared memory is not supported");
  if (find_parameter(tensor, "classification", kJsonCount)) refuse("classification is not supported");
}

/// Calls body(name, tensor) for each of the inputs or outputs. A refusal gains the tensor's name.
template <class Body>
void for_each_tensor(const Json& tensors, const std::string& role, Body body) {
  for (const Json& tensor : tensors) {
    expect_kind(tensor, kJsonObject, "each " + role);
    const auto name = required_member(tensor, "name", kJsonString).get<std::string>();
    try {
      if (name.find('\0') != std::string::npos) refuse("its name holds a null character");
      refuse_other_extensions(tensor);
      body(name, tensor);
    } catch (const Refusal& refusal) {
      refuse(role + " " + in_quotes(name.substr(0, name.find('\0'))) + ": " + refusal.what());
    }
  }
}

graphrun_dtype decode_datatype(const Json& input) {
  const auto name = required_member(input, "datatype", kJsonString).get<std::string>();
  const auto* found = std::ranges::find(kDatatypes, name);
  if (found == std::end(kDatatypes)) refuse("the datatype " + in_quotes(name) + " is not supported");
  return static_cast<graphrun_dtype>(found - kDatatypes);
}

Shape decode_shape(const Json& input) {
  Shape shape;
  double elements = 1;
  for (const Json& extent : required_member(input, "shape", kJsonArray)) {
    elements *= std::max(1.0, expect_kind(extent, kJsonCount, "each extent of its shape").get<double>());
    if (elements > kMostElements) refuse("its shape is too large");
    shape.push_back(extent.get<int64_t>());
  }
  return shape;
}

/// Takes the tensor's bytes from the front of `binary`.
Tensor take_binary_tensor(graphrun_dtype dtype, const Shape& shape, size_t size, std::string_view& binary) {
  if (const size_t needed = Tensor{dtype, shape}.byte_size(); needed != size) {
    refuse("its shape needs " + std::to_string(needed) + " bytes, but 'binary_data_size' is " +
           std::to_string(size));
  }
  if (size > binary.size()) {
    refuse("it needs " + std::to_string(size) + " bytes, but the body has " + std::to_string(binary.size()) +
           " left");
  }
  const std::string_view bytes = binary.substr(0, size);
  binary.remove_prefix(size);
  if (dtype == GRAPHRUN_BOOL && std::ranges::any_of(bytes, [](unsigned char byte) { return byte > 1; })) {
    refuse("each BOOL must be the byte 0 or 1");
  }
  auto [tensor, memory] = allocate_tensor(dtype, shape);
  bytes.copy(memory, size);
  return tensor;
}

Tensor decode_input(const Json& input, std::string_view& binary) {
  const graphrun_dtype dtype = decode_datatype(input);
  const Shape shape = decode_shape(input);
  const Json* size = find_parameter(input, "binary_data_size", kJsonCount);
  if (size == nullptr) return tensor_from_json(dtype, shape, required_member(input, "data", kJsonArray));
  if (find_member(input, "data", kJsonArray)) refuse("it has both 'data' and 'binary_data_size'");
  return take_binary_tensor(dtype, shape, size->get<size_t>(), binary);
}

size_t json_length_of(const HttpRequest& request) {
  if (!request.json_length) return request.body.size();
  size_t length = 0;
  const auto [end, error] = std::from_chars(request.json_length->begin(), request.json_length->end(), length);
  if (error != std::errc() || end != request.json_length->end() || length > request.body.size()) {
    refuse(std::string(kJsonLengthField) + " must be a number no larger than the body's length, but is " +
           in_quotes(*request.json_length));
  }
  return length;
}

Json describe_tensor(const TensorMetadata& tensor) {
  return {{"name", tensor.name},
          {"datatype", tensor.dtype ? kDatatypes[*tensor.dtype] : ""},
          {"shape", tensor.shape}};
}

/// The text of an object that is left open for one more member, whose value is to follow.
std::string text_up_to_member(const Json& object, const char* key) {
  std::string text = json_text(object);
  text.back() = ',';
  return text + '"' + key + "\":";
}

// The protocol gives "false" as a status in the 400s.
Status health_status(bool answer) { return answer ? Status::Ok : Status::BadRequest; }

}  // namespace

std::pair<Request, ResponseForm> decode_inference(const HttpRequest& http_request) {
  const size_t json_length = json_length_of(http_request);
  const Json json = parse_json(http_request.body.substr(0, json_length));
  expect_kind(json, kJsonObject, "the request");
  std::string_view binary = http_request.body.substr(json_length);

  Request request;
  for_each_tensor(required_member(json, "inputs", kJsonArray), "input",
                  [&](const std::string& name, const Json& input) {
                    if (!request.inputs.emplace(name, decode_input(input, binary)).second)
                      refuse("it is given twice");
                  });
  if (!binary.empty()) refuse("the body has " + std::to_string(binary.size()) + " bytes that no input takes");

  ResponseForm form;
  if (const Json* id = find_member(json, "id", kJsonString)) form.id = id->get<std::string>();
  if (const Json* flag = find_parameter(json, "binary_data_output", kJsonFlag))
    form.is_binary = flag->get<bool>();
  if (const Json* outputs = find_member(json, "outputs", kJsonArray)) {
    for_each_tensor(*outputs, "output", [&](const std::string& name, const Json& output) {
      const Json* flag = find_parameter(output, "binary_data", kJsonFlag);
      const bool is_binary = flag != nullptr ? flag->get<bool>() : form.is_binary;
      if (!form.output_is_binary.emplace(name, is_binary).second) refuse("it is asked for twice");
      request.outputs.push_back(name);
    });
  }
  return {std::move(request), std::move(form)};
}

// Elements are written straight into the text: as Json values they would take many times the memory, and
// floats would be printed with the digits of doubles.
HttpResponse encode_inference(const std::string& model, const Names& outputs, const Tensors& results,
                              const ResponseForm& form) {
  Json heading = {{"model_name", model}, {"model_version", kModelVersion}};
  if (form.id) heading["id"] = *form.id;
  HttpResponse response{.body = text_up_to_member(heading, "outputs") + '['};
  std::string& body = response.body;

  std::vector<const Tensor*> binary_results;
  for (const std::string& name : outputs) {
    const Tensor& result = results.at(name);
    Json description = describe_tensor({name, result.dtype, result.shape});
    if (body.back() != '[') body += ',';
    if (form.output_is_binary.contains(name) ? form.output_is_binary.at(name) : form.is_binary) {
      description["parameters"]["binary_data_size"] = result.byte_size();
      body += json_text(description);
      binary_results.push_back(&result);
    } else {
      body += text_up_to_member(description, "data");
      append_json_elements(result, body);
      body += '}';
    }
  }
  body += "]}";

  if (!binary_results.empty()) {
    response.content_type = "application/octet-stream";
    response.json_length = body.size();
  }
  for (const Tensor* result : binary_results)
    body.append(static_cast<const char*>(result->data), result->byte_size());
  return response;
}

HttpResponse encode_model_metadata(const ModelMetadata& model) {
  const auto describe_all = [](const std::vector<TensorMetadata>& tensors) {
    Json descriptions = Json::array();
    for (const TensorMetadata& tensor : tensors) descriptions.push_back(describe_tensor(tensor));
    return descriptions;
  };
  return {.body = json_text({{"name", model.name},
                             {"versions", Json::array({kModelVersion})},
                             {"platform", "graphrun"},
                             {"inputs", describe_all(model.inputs)},
                             {"outputs", describe_all(model.outputs)}})};
}

HttpResponse encode_server_metadata() {
  return {.body = json_text({{"name", "graphrun"},
                             {"version", graphrun_version()},
                             {"extensions", Json::array({"binary_tensor_data"})}})};
}

HttpResponse encode_health(const char* question, bool answer) {
  return {health_status(answer), json_text({{question, answer}})};
}

HttpResponse encode_model_health(const std::string& model, bool is_ready) {
  return {health_status(is_ready), json_text({{"name", model}, {"ready", is_ready}})};
}

HttpResponse encode_refusal(const Refusal& refusal) {
  return {refusal.status(), json_text({{"error", refusal.what()}})};
}

}  // namespace graphrun::serve
