#include "graph/error.h"
#include "tools/command/console.h"
#include "tools/command/request.h"
#include "tools/command/subcommands.h"
#include "tools/serve/server.h"

namespace graphrun::command {

ExitCode serve_models(const Arguments& arguments) {
  serve::Settings settings{.model_paths = arguments.operands,
                           .options = arguments.options(),
                           .outputs = arguments.outputs,
                           .http = arguments.http,
                           .queue = arguments.queue,
                           .sequences = arguments.sequences,
                           .note = [](const std::string& line) { write_note(escape(line)); }};
  for (const std::string& text : arguments.shapes) {
    const size_t sign = text.rfind('=');
    if (sign == std::string::npos) fail_argument("--shape: expected NAME=VALUE, found {}", quote(text));
    settings.warm_up_shapes[text.substr(0, sign)] =
        with_context("--shape", [&] { return parse_shape_bounds(text.substr(sign + 1)); });
  }
  serve::run_server(settings);
  return kSuccess;
}

}  // namespace graphrun::command
