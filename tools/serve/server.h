// An Open Inference Protocol server. A request goes this way, and its answer comes back along it:
//
//   http_connection ─► routes ─► inference ─► scheduler ─► loaded_model ─► runner
//   └──── the sockets' threads, or the ───┘   └────── the model's workers ──────┘
//         codecs' for large messages
#pragma once

#include "tools/serve/settings.h"

namespace graphrun::serve {

/// Serves until SIGTERM or SIGINT, and then drains. Fails if it cannot start.
void run_server(const Settings& settings);

}  // namespace graphrun::serve
