// An Open Inference Protocol server.
//
//   connection threads (http_server) ─► routes ─► protocol ─► served_model ─► scheduler ─► worker threads
#pragma once

#include <graphrun/graphrun.h>

#include <optional>
#include <string>

#include "tools/serve/settings.h"

namespace graphrun::serve {

struct StartFailure {
  graphrun_error_kind kind;
  std::string message;
};

/// Serves until SIGTERM or SIGINT, and then until every accepted request has been answered.
std::optional<StartFailure> run_server(const Settings& settings);

}  // namespace graphrun::serve
