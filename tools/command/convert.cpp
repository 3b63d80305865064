#include "ir/ops/registry.h"
#include "serialization/model_io.h"
#include "tools/command/client.h"
#include "tools/command/console.h"
#include "tools/command/subcommands.h"

namespace graphrun::command {

ExitCode convert_model(const Arguments& arguments) {
  const Graph graph = read_graph(arguments);
  write_model(graph, arguments.operands[1]);
  if (const std::vector<std::string> unsupported = ir::find_unsupported(graph.body); !unsupported.empty()) {
    note("warning: keep the original, since outputs that need these cannot be computed from {}: {}",
         escape(arguments.operands[1]), join(unsupported, "; "));
  }
  return kSuccess;
}

}  // namespace graphrun::command
