#pragma once

#include <future>
#include <list>
#include <string>

#include "tools/serve/descriptor.h"
#include "tools/serve/http_message.h"
#include "tools/serve/settings.h"
#include "tools/serve/stop_signal.h"

namespace graphrun::serve {

/// Gives each connection a thread, so that bodies are read, parsed and written in parallel and a handler may
/// block.
class HttpServer {
 public:
  /// Starts listening.
  HttpServer(HttpSettings settings, const StopSignal& stop, HttpHandler handler);

  std::string url() const;

  /// Returns when the stop signal has been raised and every connection has ended.
  void run();

 private:
  bool accept_connection();

  const HttpSettings settings_;
  const StopSignal& stop_;
  const HttpHandler handler_;
  Descriptor listener_;
  std::list<std::future<void>> served_;
  std::list<std::future<void>> turned_away_;
};

}  // namespace graphrun::serve
