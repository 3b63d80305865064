#include <algorithm>
#include <chrono>

#include "graph/error.h"
#include "serialization/json.h"
#include "tools/serve/protocol.h"

namespace graphrun::serve {
namespace {

json::Members describe_tensor(const TensorMetadata& tensor) {
  return {{"datatype", json::text(tensor.dtype ? datatype_name(*tensor.dtype) : "")},
          {"name", json::text(tensor.name)},
          {"shape", to_string(tensor.shape)}};
}

/// The text of an object that is left open for one more member, whose value is to follow.
std::string text_up_to_member(const json::Members& members, const char* key) {
  std::string text = json::object(members);
  text.back() = ',';
  return text + json::text(key) + ':';
}

std::string describe_tensors(const std::vector<TensorMetadata>& tensors) {
  Names descriptions;
  for (const TensorMetadata& tensor : tensors) descriptions.push_back(json::object(describe_tensor(tensor)));
  return json::array(descriptions);
}

/// In a configuration, the axis of the batch goes without saying.
std::string configure_tensors(const std::vector<TensorMetadata>& tensors, bool has_batch) {
  Names descriptions;
  for (const TensorMetadata& tensor : tensors) {
    json::Members members = {
        {"name", json::text(tensor.name)},
        {"data_type", json::text("TYPE_" + (tensor.dtype ? datatype_name(*tensor.dtype) : "INVALID"))},
        {"dims", to_string(Shape(tensor.shape.begin() + (has_batch ? 1 : 0), tensor.shape.end()))}};
    if (tensor.is_optional) members.emplace_back("optional", "true");
    descriptions.push_back(json::object(members));
  }
  return json::array(descriptions);
}

bool all_have_an_axis(const std::vector<TensorMetadata>& tensors) {
  return std::ranges::none_of(tensors, [](const TensorMetadata& tensor) { return tensor.shape.empty(); });
}

std::string count_and_time(int64_t count, Clock::duration time) {
  return json::object(
      {{"count", std::to_string(count)}, {"ns", std::to_string(std::chrono::nanoseconds(time).count())}});
}

std::string statistics_of(const std::string& model, const ModelMetrics& metrics) {
  const int64_t successes = metrics.requests.at(Status::Ok);
  int64_t failures = -successes;
  for (const auto& [status, count] : metrics.requests) failures += count;
  const auto last_request =
      std::chrono::floor<std::chrono::milliseconds>(metrics.last_request.time_since_epoch());
  const json::Members times = {{"success", count_and_time(successes, metrics.success_time)},
                               {"fail", count_and_time(failures, metrics.failure_time)},
                               {"queue", count_and_time(successes, metrics.times.queued)},
                               {"compute_input", count_and_time(successes, metrics.times.decoding)},
                               {"compute_infer", count_and_time(successes, metrics.times.running)},
                               {"compute_output", count_and_time(successes, metrics.times.encoding)},
                               {"cache_hit", count_and_time(0, {})},
                               {"cache_miss", count_and_time(0, {})}};
  return json::object({{"name", json::text(model)},
                       {"version", json::text(kModelVersion)},
                       {"last_inference", std::to_string(last_request.count())},
                       {"inference_count", std::to_string(metrics.rows)},
                       {"execution_count", std::to_string(metrics.run_seconds.count)},
                       {"inference_stats", json::object(times)}});
}

const char* state_name(ModelState state) {
  switch (state) {
    case ModelState::Loading: return "LOADING";
    case ModelState::Ready: return "READY";
    case ModelState::Unloaded: break;
  }
  return "UNAVAILABLE";
}

// The protocol gives "false" as a status in the 400s.
Status health_status(bool answer) { return answer ? Status::Ok : Status::BadRequest; }

}  // namespace

std::string datatype_name(DType dtype) {
  const int64_t bits = 8 * size_of(dtype);
  switch (traits_of(dtype).kind) {
    case DTypeInfo::Kind::Bool: return "BOOL";
    case DTypeInfo::Kind::Signed: return "INT" + std::to_string(bits);
    case DTypeInfo::Kind::Unsigned: return "UINT" + std::to_string(bits);
    case DTypeInfo::Kind::Float: break;
  }
  switch (as_float(dtype)) {
    case FloatType::F16: return "FP16";
    case FloatType::BF16: return "BF16";
    case FloatType::F32: return "FP32";
    case FloatType::F64: break;
  }
  return "FP64";
}

HttpResponse encode_inference(const std::string& model, const Tensors& results, const ResponseForm& form,
                              size_t most_bytes) {
  json::Members heading = {{"model_name", json::text(model)}, {"model_version", json::text(kModelVersion)}};
  if (form.id) heading.emplace_back("id", json::text(*form.id));
  HttpResponse response{.body = text_up_to_member(heading, "outputs") + '['};
  std::string& body = response.body;
  size_t binary_bytes = 0;
  for (const std::string& name : form.outputs) {
    const Tensor& result = results.at(name);
    json::Members description = describe_tensor({name, result.dtype(), result.shape()});
    if (body.back() != '[') body += ',';
    if (form.wants_binary(name)) {
      description.emplace_back("parameters",
                               json::object({{"binary_data_size", std::to_string(result.byte_size())}}));
      body += json::object(description);
      binary_bytes += result.byte_size();
      response.binary_tensors.push_back(result);
      response.content_type = "application/octet-stream";
    } else {
      body += text_up_to_member(description, "data");
      json::append_elements(result, body, most_bytes);
      body += '}';
    }
  }
  body += "]}";
  if (body.size() + binary_bytes > most_bytes)
    fail_argument("the answer is over the limit of {} bytes", most_bytes);
  return response;
}

HttpResponse encode_model_metadata(const ModelMetadata& model) {
  return {.body = json::object({{"name", json::text(model.name)},
                                {"versions", json::texts({kModelVersion})},
                                {"platform", json::text("graphrun")},
                                {"inputs", describe_tensors(model.inputs)},
                                {"outputs", describe_tensors(model.outputs)}})};
}

HttpResponse encode_model_config(const ModelMetadata& model, const Settings& settings) {
  const QueueSettings& queue = settings.queue;
  const bool has_batch = queue.max_batch > 1 && !model.needs_sequences && all_have_an_axis(model.inputs) &&
                         all_have_an_axis(model.outputs);
  json::Members config = {
      {"name", json::text(model.name)},
      {"platform", json::text("graphrun")},
      {"backend", json::text("graphrun")},
      {"max_batch_size", std::to_string(has_batch ? queue.max_batch : 0)},
      {"input", configure_tensors(model.inputs, has_batch)},
      {"output", configure_tensors(model.outputs, has_batch)},
      {"instance_group", json::array({json::object({{"count", std::to_string(queue.workers)}})})}};
  if (has_batch) {
    const auto delay = static_cast<int64_t>(1000 * queue.max_delay_ms);
    config.emplace_back("dynamic_batching",
                        json::object({{"max_queue_delay_microseconds", std::to_string(delay)}}));
  }
  if (model.needs_sequences) {
    const std::string idle_time = format("{:.0f}", 1e6 * settings.sequences.idle_seconds);
    config.emplace_back("sequence_batching", json::object({{"max_sequence_idle_microseconds", idle_time}}));
  }
  return {.body = json::object(config)};
}

HttpResponse encode_statistics(const MetricsByModel& models) {
  Names entries;
  for (const auto& [name, metrics] : models) entries.push_back(statistics_of(name, metrics));
  return {.body = json::object({{"model_stats", json::array(entries)}})};
}

HttpResponse encode_repository_index(const std::map<std::string, ModelState>& models) {
  Names entries;
  for (const auto& [name, state] : models) {
    entries.push_back(json::object({{"name", json::text(name)},
                                    {"version", json::text(kModelVersion)},
                                    {"state", json::text(state_name(state))}}));
  }
  return {.body = json::array(entries)};
}

HttpResponse encode_server_metadata() {
  const Names extensions = {"binary_tensor_data", "model_configuration", "model_repository", "sequence",
                            "statistics"};
  return {.body = json::object({{"name", json::text("graphrun")},
                                {"version", json::text(graphrun_version())},
                                {"extensions", json::texts(extensions)}})};
}

HttpResponse encode_health(const char* question, bool answer) {
  return {health_status(answer), json::object({{question, json::boolean(answer)}})};
}

HttpResponse encode_model_health(const std::string& model, bool is_ready) {
  return {health_status(is_ready),
          json::object({{"name", json::text(model)}, {"ready", json::boolean(is_ready)}})};
}

HttpResponse encode_refusal(const Refusal& refusal) {
  return {refusal.status, json::object({{"error", json::text(refusal.message)}})};
}

}  // namespace graphrun::serve
