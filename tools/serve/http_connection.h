// HTTP/1.1 on one non-blocking socket. Boost.Beast reads and writes the messages.
#pragma once

#include <cstdint>

#include "tools/serve/descriptor.h"
#include "tools/serve/http_message.h"
#include "tools/serve/stop_signal.h"

namespace graphrun::serve {

/// Answers requests until the client leaves or falls silent. Once `stop` is raised, the next answer is the
/// last.
void serve_connection(Descriptor socket, int64_t max_body, const StopSignal& stop,
                      const HttpHandler& handler);

void refuse_connection(Descriptor socket, const Refusal& refusal);

}  // namespace graphrun::serve
