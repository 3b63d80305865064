#include <optional>

#include "graph/error.h"
#include "ir/raising.h"
#include "runtime/verification/verification.h"
#include "serialization/json.h"
#include "serialization/model_io.h"
#include "serialization/tensor_io.h"
#include "tools/command/console.h"
#include "tools/command/request.h"
#include "tools/command/subcommands.h"

namespace graphrun::command {
namespace {

void save_reproducer(const Departure& departure, const std::string& name) {
  const Graph graph = ir::raise_to_graph(departure.function);
  std::vector<NamedTensor> inputs;
  for (const ValueId id : graph.body.parameters)
    inputs.push_back({graph.values[id].name, departure.arguments[inputs.size()]});
  write_model(graph, name + ".fb");
  write_npz(name + ".npz", inputs);
  note("to reproduce it, with the same engine options: graphrun verify {0}.fb --inputs {0}.npz",
       escape(name));
}

void print_sighting(std::string_view what, const std::optional<Sighting>& sighting) {
  if (!sighting) return;
  const auto& [launch, node, cause] = *sighting;
  const bool is_given = cause == "input" || cause == "constant";
  print("first {}: in kernel {}, from {}\n", what, launch,
        is_given ? format("{} {}", cause, quote(node)) : format("{} in node {}", cause, quote(node)));
}

void print_verification(const Verification& verification) {
  if (const std::optional<Departure>& departure = verification.departure) {
    Texts nodes;
    for (const std::string& node : departure->nodes) nodes.push_back(quote(node));
    print("kernel {} ({}) departs from the interpreter\n  nodes: {}\n  {}\n", departure->launch,
          departure->kernel, join(nodes, ", "), departure->difference);
  } else if (verification.launches == 0) {
    print("no kernel ran: the outputs were computed while compiling\n");
  } else {
    print("every kernel agrees with the interpreter: {} launched, {} elements compared",
          verification.launches, verification.elements - verification.undecided);
    if (verification.undecided > 0) print(", {} more left to rounding", verification.undecided);
    print("\n");
  }
  print_sighting("infinity", verification.first_infinity);
  print_sighting("NaN", verification.first_nan);
}

std::string sighting_as_json(const std::optional<Sighting>& sighting) {
  if (!sighting) return "null";
  return json::object({{"kernel", std::to_string(sighting->launch)},
                       {"node", json::text(sighting->node)},
                       {"cause", json::text(sighting->cause)}});
}

std::string departure_as_json(const std::optional<Departure>& departure) {
  if (!departure) return "null";
  return json::object({{"kernel", std::to_string(departure->launch)},
                       {"nodes", json::texts(departure->nodes)},
                       {"difference", json::text(departure->difference)}});
}

void print_verification_as_json(const graphrun_model& model, const Verification& verification) {
  print("{}\n", json::object({{"device", json::text(graphrun_model_device(&model))},
                              {"kernels", std::to_string(verification.launches)},
                              {"elements", std::to_string(verification.elements)},
                              {"undecided", std::to_string(verification.undecided)},
                              {"departure", departure_as_json(verification.departure)},
                              {"first_infinity", sighting_as_json(verification.first_infinity)},
                              {"first_nan", sighting_as_json(verification.first_nan)}}));
}

}  // namespace

ExitCode verify_model(const Arguments& arguments) {
  const ModelHandle model = load_model(arguments);
  const Request request = make_request(*model, arguments);
  const Verification verification = with_context(escape(arguments.model()), [&] {
    return verify_kernels(model->engine, request.inputs, request.outputs);
  });
  arguments.json ? print_verification_as_json(*model, verification) : print_verification(verification);
  if (!verification.departure) return kSuccess;
  if (!arguments.reproducer.empty()) save_reproducer(*verification.departure, arguments.reproducer);
  return kResultsDiffer;
}

}  // namespace graphrun::command
