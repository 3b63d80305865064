#include "tools/serve/routes.h"

#include <algorithm>
#include <charconv>
#include <initializer_list>
#include <utility>
#include <vector>

#include "tools/serve/protocol.h"

namespace graphrun::serve {
namespace {

/// The segments of the target's path, with percent-escapes decoded.
std::vector<std::string> path_of(std::string_view target) {
  std::vector<std::string> path;
  target = target.substr(0, target.find('?'));
  if (target.ends_with('/')) target.remove_suffix(1);
  if (!target.starts_with('/')) return path;
  for (const char* next = target.begin(); next != target.end(); ++next) {
    unsigned char escaped = 0;
    if (*next == '/') {
      path.emplace_back();
    } else if (*next == '%' && target.end() - next > 2 &&
               std::from_chars(next + 1, next + 3, escaped, 16).ptr == next + 3) {
      path.back() += static_cast<char>(escaped);
      next += 2;
    } else {
      path.back() += *next;
    }
  }
  return path;
}

/// Whether the path is this one. If it is, any other method than `method` is refused.
bool is_route(const HttpRequest& request, std::string_view method, std::span<const std::string> path,
              std::initializer_list<std::string_view> route) {
  if (!std::ranges::equal(path, route)) return false;
  if (request.method != method && !(method == "GET" && request.method == "HEAD")) {
    throw Refusal(Status::MethodNotAllowed, in_quotes(request.target) + " takes only " + std::string(method));
  }
  return true;
}

[[noreturn]] void refuse_target(const HttpRequest& request) {
  throw Refusal(Status::NotFound, "there is nothing at " + in_quotes(request.target));
}

Refusal refusal_for(const Error& error) {
  switch (error.kind()) {
    case GRAPHRUN_INVALID_ARGUMENT:
    case GRAPHRUN_UNSUPPORTED:
    case GRAPHRUN_RUN_FAILED: return {Status::BadRequest, error.what()};
    case GRAPHRUN_CANCELLED: return {Status::RunTimeout, "the run was stopped at the server's time limit"};
    default: return {Status::InternalError, error.what()};
  }
}

template <class Body>
HttpResponse response_or_error(Body body) {
  try {
    return body();
  } catch (const Refusal& refusal) {
    return encode_refusal(refusal);
  } catch (const Error& error) {
    return encode_refusal(refusal_for(error));
  } catch (const std::exception& error) {
    return encode_refusal({Status::InternalError, error.what()});
  }
}

HttpResponse infer(ServedModel& model, const HttpRequest& http_request) {
  const Clock::time_point arrival = Clock::now();
  HttpResponse response = response_or_error([&] {
    auto [request, form] = decode_inference(http_request);
    const Names outputs = request.outputs.empty() ? model.outputs() : request.outputs;
    return encode_inference(model.name(), outputs, model.infer(std::move(request)), form);
  });
  model.count_request(response.status, Clock::now() - arrival);
  return response;
}

}  // namespace

HttpResponse Routes::answer(const HttpRequest& request) const {
  return response_or_error([&] { return route(request); });
}

HttpResponse Routes::route(const HttpRequest& request) const {
  const std::vector<std::string> path = path_of(request.target);
  if (path.size() > 2 && path[0] == "v2" && path[1] == "models") {
    return route_to_model(request, std::span(path).subspan(2));
  }
  if (is_route(request, "GET", path, {"v2"})) return encode_server_metadata();
  if (is_route(request, "GET", path, {"v2", "health", "live"})) return encode_health("live", true);
  if (is_route(request, "GET", path, {"v2", "health", "ready"})) {
    const bool all_ready =
        std::ranges::all_of(models_, [](const auto& named) { return named.second.is_ready(); });
    return encode_health("ready", all_ready && !stop_.is_raised());
  }
  if (is_route(request, "GET", path, {"metrics"})) return metrics();
  refuse_target(request);
}

/// `path` starts with the model's name.
HttpResponse Routes::route_to_model(const HttpRequest& request, std::span<const std::string> path) const {
  const auto found = models_.find(path[0]);
  if (found == models_.end()) throw Refusal(Status::NotFound, "there is no model " + in_quotes(path[0]));
  ServedModel& model = found->second;
  path = path.subspan(1);
  if (path.size() >= 2 && path[0] == "versions") {
    if (path[1] != kModelVersion) {
      throw Refusal(Status::NotFound,
                    "there is no version " + in_quotes(path[1]) + ", only " + in_quotes(kModelVersion));
    }
    path = path.subspan(2);
  }
  if (is_route(request, "POST", path, {"infer"})) return infer(model, request);
  if (is_route(request, "GET", path, {})) return encode_model_metadata(model.metadata());
  if (is_route(request, "GET", path, {"ready"})) {
    return encode_model_health(model.name(), model.is_ready() && !stop_.is_raised());
  }
  refuse_target(request);
}

HttpResponse Routes::metrics() const {
  std::map<std::string, ModelMetrics> by_model;
  for (const auto& [name, model] : models_) by_model[name] = model.metrics();
  return {.body = prometheus_text(by_model), .content_type = "text/plain; version=0.0.4"};
}

}  // namespace graphrun::serve
