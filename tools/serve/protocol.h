// The messages of the Open Inference Protocol, version 2, with Triton's extensions.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tools/serve/http_message.h"
#include "tools/serve/metrics.h"
#include "tools/serve/request.h"
#include "tools/serve/settings.h"

namespace graphrun::serve {

/// Each model has just this one.
inline constexpr char kModelVersion[] = "1";

/// "FP32"
std::string datatype_name(DType dtype);

/// How a client wants to be answered.
struct ResponseForm {
  std::optional<std::string> id;
  Names outputs;
  bool is_binary = false;  // for outputs that are not named below
  std::map<std::string, bool> output_is_binary;

  bool wants_binary(const std::string& output) const {
    return output_is_binary.contains(output) ? output_is_binary.at(output) : is_binary;
  }
};

struct Inference {
  Tensors inputs;
  ResponseForm form;
  std::optional<SequenceStep> step;
};

// Decoding fails with what is wrong. Whether the tensors suit the model is left to the library.

/// For a model without state, the parameters of a sequence are ignored.
Inference decode_inference(const HttpRequest& request, bool model_has_state);

/// A raw request has no JSON: its body is the model's one input.
bool is_raw(const HttpRequest& request);
Inference decode_raw_inference(const HttpRequest& request, const ModelMetadata& model);

/// Fails if a call to load a model brings a file or a configuration of its own.
void check_load_request(const HttpRequest& request);
bool asks_only_for_ready_models(const HttpRequest& request);

/// Fails if the answer would be longer than `most_bytes`.
HttpResponse encode_inference(const std::string& model, const Tensors& results, const ResponseForm& form,
                              size_t most_bytes);

enum class ModelState { Loading, Ready, Unloaded };

HttpResponse encode_model_metadata(const ModelMetadata& model);
HttpResponse encode_model_config(const ModelMetadata& model, const Settings& settings);
HttpResponse encode_statistics(const MetricsByModel& models);
HttpResponse encode_repository_index(const std::map<std::string, ModelState>& models);
HttpResponse encode_server_metadata();
HttpResponse encode_health(const char* question, bool answer);
HttpResponse encode_model_health(const std::string& model, bool is_ready);
HttpResponse encode_refusal(const Refusal& refusal);

}  // namespace graphrun::serve
