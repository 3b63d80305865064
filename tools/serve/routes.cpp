#include "tools/serve/routes.h"

#include <algorithm>
#include <charconv>
#include <initializer_list>
#include <string_view>
#include <utility>
#include <vector>

#include "tools/serve/inference.h"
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

void reply(HttpClient& client, HttpResponse response) {
  client.answer(0, [response = std::move(response)] { return response; });
}

}  // namespace

struct Routes::Call {
  const HttpRequest& request;
  const std::shared_ptr<HttpClient>& client;

  /// Whether the path is this one. If it is, any other method than `method` is refused.
  bool is(std::string_view method, Path path, std::initializer_list<std::string_view> route) const {
    if (!std::ranges::equal(path, route)) return false;
    if (request.method != method && !(method == "GET" && request.method == "HEAD"))
      refuse(Status::MethodNotAllowed, "{} takes only {}", quote(request.target), method);
    return true;
  }

  void answer(HttpResponse response) const { reply(*client, std::move(response)); }

  [[noreturn]] void refuse_target() const {
    refuse(Status::NotFound, "there is nothing at {}", quote(request.target));
  }
};

void Routes::handle(const HttpRequest& request, const std::shared_ptr<HttpClient>& client) const {
  try {
    route({request, client}, path_of(request.target));
  } catch (...) {
    reply(*client, encode_refusal(current_refusal()));
  }
}

void Routes::route(const Call& call, Path path) const {
  if (!repository_.models().contains("stats") && call.is("GET", path, {"v2", "models", "stats"}))
    return call.answer(encode_statistics(metrics()));
  if (path.size() > 2 && path[0] == "v2" && path[1] == "models") return route_to_model(call, path.subspan(2));
  if (path.size() > 2 && path[0] == "v2" && path[1] == "repository")
    return route_to_repository(call, path.subspan(2));
  if (call.is("GET", path, {"v2"})) return call.answer(encode_server_metadata());
  if (call.is("GET", path, {"v2", "health", "live"}))
    return call.answer(encode_health("live", !health_.device_is_lost));
  if (call.is("GET", path, {"v2", "health", "ready"})) return call.answer(encode_health("ready", is_ready()));
  if (call.is("GET", path, {"metrics"}))
    return call.answer({.body = prometheus_text(metrics()), .content_type = "text/plain; version=0.0.4"});
  call.refuse_target();
}

/// `path` starts with the model's name.
void Routes::route_to_model(const Call& call, Path path) const {
  ServedModel& model = find_model(path[0]);
  path = path.subspan(1);
  if (path.size() >= 2 && path[0] == "versions") {
    if (path[1] != kModelVersion)
      refuse(Status::NotFound, "there is no version {}, only {}", quote(path[1]), quote(kModelVersion));
    path = path.subspan(2);
  }
  if (call.is("POST", path, {"infer"}))
    return start_inference(model, call.request, call.client, settings_, health_);
  if (call.is("GET", path, {})) return call.answer(encode_model_metadata(model.metadata()));
  if (call.is("GET", path, {"config"})) return call.answer(encode_model_config(model.metadata(), settings_));
  if (call.is("GET", path, {"stats"}))
    return call.answer(encode_statistics({{model.name(), model.metrics()}}));
  if (call.is("GET", path, {"ready"}))
    return call.answer(
        encode_model_health(model.name(), model.state() == ModelState::Ready && takes_requests()));
  call.refuse_target();
}

void Routes::route_to_repository(const Call& call, Path path) const {
  if (call.is("POST", path, {"index"})) {
    const bool only_ready = asks_only_for_ready_models(call.request);
    std::map<std::string, ModelState> states;
    for (const auto& [name, model] : repository_.models()) {
      if (const ModelState state = model.state(); state == ModelState::Ready || !only_ready)
        states[name] = state;
    }
    return call.answer(encode_repository_index(states));
  }
  if (path.size() != 3) call.refuse_target();
  const std::string& name = path[1];
  if (call.is("POST", path, {"models", name, "unload"}))
    return change_model(call, name, &ServedModel::unload, "unloaded");
  if (!call.is("POST", path, {"models", name, "load"})) call.refuse_target();
  check_load_request(call.request);
  change_model(call, name, &ServedModel::reload, "reloaded");
}

void Routes::change_model(const Call& call, const std::string& name, void (ServedModel::*change)(),
                          const char* done) const {
  if (!settings_.http.allows_reload)
    refuse(Status::Forbidden, "the server was started without --allow-reload");
  // The task may outlive this object.
  repository_.post([&model = find_model(name), &settings = settings_, &health = health_, client = call.client,
                    change, done] {
    try {
      (model.*change)();
      settings.note(format("{} {}", model.name(), done));
      reply(*client, {.body = "{}"});
    } catch (...) {
      const Refusal refusal =
          health.is_stopping ? Refusal{Status::Unavailable, "the server is stopping"} : current_refusal();
      if (refusal.device_is_lost) health.device_is_lost = true;
      settings.note(format("warning: {} was not {}: {}", model.name(), done, refusal.message));
      reply(*client, encode_refusal(refusal));
    }
  });
}

ServedModel& Routes::find_model(const std::string& name) const {
  const auto found = repository_.models().find(name);
  if (found == repository_.models().end()) refuse(Status::NotFound, "there is no model {}", quote(name));
  return found->second;
}

/// A model that has been unloaded does not count, since the others are still wanted.
bool Routes::is_ready() const {
  const auto is_loading = [](const auto& named) { return named.second.state() == ModelState::Loading; };
  return takes_requests() && std::ranges::none_of(repository_.models(), is_loading);
}

MetricsByModel Routes::metrics() const {
  MetricsByModel by_model;
  for (const auto& [name, model] : repository_.models()) by_model[name] = model.metrics();
  return by_model;
}

}  // namespace graphrun::serve
