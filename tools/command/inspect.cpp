#include <map>
#include <optional>

#include "graph/error.h"
#include "graph/text.h"
#include "ir/ops/registry.h"
#include "ir/text.h"
#include "runtime/plan/plan.h"
#include "serialization/json.h"
#include "tools/command/console.h"
#include "tools/command/fixed_sizes.h"
#include "tools/command/request.h"
#include "tools/command/subcommands.h"

namespace graphrun::command {
namespace {

struct Summary {
  Summary(const Graph& graph, const Arguments& arguments) : unsupported(ir::find_unsupported(graph.body)) {
    if (unsupported.empty()) fixing_sizes = find_ops_that_fix_sizes(graph, arguments);
    for (const ValueId id : graph.body.parameters) inputs.push_back(&graph.values[id]);
    for (const ValueId id : graph.body.results) outputs.push_back(graph.values[id].name);
    for (const ValueInfo& value : graph.values) {
      if (!value.data) continue;
      weights += value.data->size();
      weight_bytes += value.data->byte_size();
    }
    count_ops(graph.body);
  }

  void count_ops(const Region& region) {
    nodes += std::ssize(region.nodes);
    for (const Node& node : region.nodes) {
      ++ops[node.op];
      for (const Region& inner : node.regions) count_ops(inner);
    }
  }

  std::vector<const ValueInfo*> inputs;
  Texts outputs;
  Texts unsupported;
  std::optional<Texts> fixing_sizes;
  std::map<std::string, int64_t> ops;
  int64_t nodes = 0;
  int64_t weights = 0;
  int64_t weight_bytes = 0;
};

void print_summary(const Graph& graph, const Summary& summary) {
  for (const std::string& line : graph.notes) print("{}\n", escape(line));
  print("inputs:\n");
  for (const ValueInfo* input : summary.inputs) {
    print("  {}: {}{}\n", escape(input->name), declared_type(*input), input->data ? " (has a default)" : "");
  }
  print("outputs:\n");
  for (const std::string& name : summary.outputs) print("  {}\n", escape(name));
  print("weights: {} values, {}\n", summary.weights, bytes_text(summary.weight_bytes));
  print("nodes: {}\n", summary.nodes);
  for (const auto& [op, count] : summary.ops) print("  {:>6}  {}\n", count, escape(op));
  print("unsupported:{}\n", summary.unsupported.empty() ? " nothing" : "");
  for (const std::string& line : summary.unsupported) print("  {}\n", line);
  if (!summary.unsupported.empty()) return;
  if (!summary.fixing_sizes)
    return print("needs a plan for each size: not known; give a --shape that the model takes\n");
  print("needs a plan for each size:{}\n", summary.fixing_sizes->empty() ? " nothing" : "");
  for (const std::string& line : *summary.fixing_sizes) print("  {}\n", escape(line));
}

void print_summary_as_json(const Graph& graph, const Summary& summary) {
  json::Members inputs;
  for (const ValueInfo* input : summary.inputs) {
    inputs.emplace_back(input->name,
                        json::object({{"dtype", json::text(to_string(input->dtype))},
                                      {"shape", input->shape ? to_string(*input->shape) : "null"},
                                      {"has_default", input->data ? "true" : "false"}}));
  }
  json::Members ops;
  for (const auto& [op, count] : summary.ops) ops.emplace_back(op, std::to_string(count));
  print("{}\n",
        json::object({{"notes", json::texts(graph.notes)},
                      {"inputs", json::object(inputs)},
                      {"outputs", json::texts(summary.outputs)},
                      {"weights", std::to_string(summary.weights)},
                      {"weight_bytes", std::to_string(summary.weight_bytes)},
                      {"ops", json::object(ops)},
                      {"unsupported", json::texts(summary.unsupported)},
                      {"fixing_sizes", summary.fixing_sizes ? json::texts(*summary.fixing_sizes) : "null"}}));
}

void print_compiled_level(const std::string& level, const Executable& executable) {
  const Plan* plan = executable.plan();
  if (plan == nullptr) fail_argument("this device compiles nothing; choose cpu or cuda");
  if (level == "ir") return write_result(ir::to_text(plan->function));
  if (level == "plan") return write_result(to_text(*plan));
  for (size_t i = 0; i < plan->steps.size(); ++i) {
    const Step& step = plan->steps[i];
    print("// step {}: {}\n{}\n", i, escape(join(step.origins, ", ")), codegen::to_text(step.kernel));
  }
  print("// generated source\n{}\n", executable.source());
}

// Later stages depend on the values that earlier ones compute, so the model has to run.
void print_compiled_stages(const Arguments& arguments) {
  int stages = 0;
  const ModelHandle model = load_watched_model(arguments, [&](const Executable& executable) {
    if (stages++ > 0) print("\n// stage {}\n", stages);
    print_compiled_level(arguments.stage, executable);
  });
  Caller(*model, arguments.model(), make_request(*model, arguments)).run();
  for (const std::string& culprit : model->engine->planner().statistics().fixing_sizes)
    note("needs a plan for each size: {}", escape(culprit));
  if (stages == 0) note("the outputs are constants or inputs, so there is nothing to compile");
}

}  // namespace

ExitCode inspect_model(const Arguments& arguments) {
  if (arguments.json && (arguments.dot || !arguments.stage.empty())) {
    fail_argument("--json is for the summary, not for --stage or --dot");
  }
  if (!arguments.stage.empty() && arguments.stage != "graph") {
    print_compiled_stages(arguments);
    return kSuccess;
  }
  Graph graph = read_graph(arguments);
  if (!arguments.outputs.empty()) {
    std::vector<ValueId> outputs;
    for (const std::string& name : arguments.outputs) {
      if (!graph.find(name))
        fail_argument("{}: there is no value {}", escape(arguments.model()), quote(name));
      outputs.push_back(*graph.find(name));
    }
    graph.body = prune(graph.body, std::move(outputs));
  }
  if (arguments.dot) {
    write_result(to_dot(graph));
  } else if (arguments.stage == "graph") {
    write_result(to_text(graph));
  } else {
    const Summary summary(graph, arguments);
    arguments.json ? print_summary_as_json(graph, summary) : print_summary(graph, summary);
  }
  return kSuccess;
}

}  // namespace graphrun::command
