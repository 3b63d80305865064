#include "tools/serve/server.h"

#include <algorithm>
#include <future>
#include <graphrun/graphrun.hpp>

#include "tools/serve/http_server.h"
#include "tools/serve/refusal.h"
#include "tools/serve/routes.h"
#include "tools/serve/served_model.h"
#include "tools/serve/stop_signal.h"

namespace graphrun::serve {
namespace {

void load_models(const Settings& settings, Models& models) {
  for (const std::string& path : settings.model_paths) {
    const std::string name = model_name_for(path);
    if (!models.try_emplace(name, path, settings).second) {
      fail_to_start("two models would be named " + in_quotes(name) + "; rename one of the files");
    }
  }
  for (const auto& given : settings.warm_up_shapes) {
    if (std::ranges::none_of(models,
                             [&](const auto& named) { return named.second.has_input(given.first); })) {
      fail_to_start("--shape: no model has an input " + in_quotes(given.first));
    }
  }
}

void warm_up_models(const Settings& settings, Models& models, StopSignal& stop) {
  try {
    for (auto& [name, model] : models) model.warm_up(stop);
    if (!stop.is_raised()) settings.note("ready");
  } catch (...) {
    stop.raise();
    throw;
  }
}

}  // namespace

std::optional<StartFailure> run_server(const Settings& settings) try {
  Models models;
  load_models(settings, models);
  StopSignal stop;
  Routes routes(models, stop);
  HttpServer server(settings.http, stop, [&](const HttpRequest& request) { return routes.answer(request); });
  settings.note("listening on " + server.url());

  // Health checks are answered meanwhile.
  std::future<void> warm_up = std::async(std::launch::async, [&] { warm_up_models(settings, models, stop); });
  server.run();
  warm_up.get();
  return std::nullopt;
} catch (const Error& error) {
  return StartFailure{error.kind(), error.what()};
}

}  // namespace graphrun::serve
