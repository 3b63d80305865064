#pragma once

#include <memory>
#include <span>
#include <string>

#include "tools/serve/health.h"
#include "tools/serve/http_message.h"
#include "tools/serve/repository.h"

namespace graphrun::serve {

/// The server's URLs.
class Routes {
 public:
  Routes(Repository& repository, const Settings& settings, Health& health)
      : repository_(repository), settings_(settings), health_(health) {}

  /// Every failure becomes the protocol's error.
  void handle(const HttpRequest& request, const std::shared_ptr<HttpClient>& client) const;

 private:
  struct Call;
  using Path = std::span<const std::string>;

  void route(const Call& call, Path path) const;
  void route_to_model(const Call& call, Path path) const;
  void route_to_repository(const Call& call, Path path) const;
  void change_model(const Call& call, const std::string& name, void (ServedModel::*change)(),
                    const char* done) const;

  ServedModel& find_model(const std::string& name) const;
  bool takes_requests() const { return !health_.is_stopping && !health_.device_is_lost; }
  bool is_ready() const;
  MetricsByModel metrics() const;

  Repository& repository_;
  const Settings& settings_;
  Health& health_;
};

}  // namespace graphrun::serve
