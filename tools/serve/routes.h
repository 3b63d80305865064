#pragma once

#include <span>
#include <string>

#include "tools/serve/http_message.h"
#include "tools/serve/served_model.h"
#include "tools/serve/stop_signal.h"

namespace graphrun::serve {

/// The server's URLs.
class Routes {
 public:
  Routes(Models& models, const StopSignal& stop) : models_(models), stop_(stop) {}

  /// Every failure becomes the protocol's error.
  HttpResponse answer(const HttpRequest& request) const;

 private:
  HttpResponse route(const HttpRequest& request) const;
  HttpResponse route_to_model(const HttpRequest& request, std::span<const std::string> path) const;
  HttpResponse metrics() const;

  Models& models_;
  const StopSignal& stop_;
};

}  // namespace graphrun::serve
