#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "tools/serve/health.h"
#include "tools/serve/http_message.h"
#include "tools/serve/settings.h"

namespace graphrun::serve {

/// Serves any number of connections on a few threads. It must outlive whatever holds one of its clients.
class HttpServer {
 public:
  HttpServer(const HttpSettings& settings, Health& health);
  ~HttpServer();

  /// Returns the URL. From now on, SIGTERM and SIGINT stop the server, and SIGINT after that ends the
  /// process.
  std::string listen();

  /// Serves until it is stopped, and then drains. Returns the number of connections that outlasted the drain.
  /// The handler is not called afterwards, nor is anything that clients have been given to encode.
  size_t run(HttpHandler handler);

  /// From any thread.
  void stop();

 private:
  class Implementation;
  const std::unique_ptr<Implementation> implementation_;
};

}  // namespace graphrun::serve
