// The messages of the Open Inference Protocol, version 2, with its binary tensor extension.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tools/serve/http_message.h"
#include "tools/serve/request.h"

namespace graphrun::serve {

/// Each model has just this one.
inline constexpr char kModelVersion[] = "1";

/// How a client wants to be answered.
struct ResponseForm {
  std::optional<std::string> id;
  bool is_binary = false;  // for outputs that are not named below
  std::map<std::string, bool> output_is_binary;
};

/// Throws a Refusal that names what is wrong. Whether the tensors suit the model is left to the library.
std::pair<Request, ResponseForm> decode_inference(const HttpRequest& request);

HttpResponse encode_inference(const std::string& model, const Names& outputs, const Tensors& results,
                              const ResponseForm& form);

struct TensorMetadata {
  std::string name;
  std::optional<graphrun_dtype> dtype;
  Shape shape;
};

struct ModelMetadata {
  std::string name;
  std::vector<TensorMetadata> inputs;
  std::vector<TensorMetadata> outputs;
};

HttpResponse encode_model_metadata(const ModelMetadata& model);
HttpResponse encode_server_metadata();
HttpResponse encode_health(const char* question, bool answer);
HttpResponse encode_model_health(const std::string& model, bool is_ready);
HttpResponse encode_refusal(const Refusal& refusal);

}  // namespace graphrun::serve
