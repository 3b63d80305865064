#include "runtime/execution/engine.h"

#include <algorithm>
#include <chrono>

#include "graph/error.h"
#include "ir/ops/registry.h"

namespace graphrun {
namespace {

constexpr size_t kCachedPrograms = 16;
constexpr size_t kCachedStages = 256;

uint64_t next_routine_id() {
  static std::atomic<uint64_t> next = 0;
  return next++;
}

std::string names_of(const Graph& graph, const std::vector<ValueId>& ids) {
  Texts names;
  for (const ValueId id : ids) names.push_back(quote(graph.values[id].name));
  return names.empty() ? "none" : join(names, ", ");
}

}  // namespace

Routine::Routine(const Graph& graph, const Region& region)
    : region(region),
      id(next_routine_id()),
      liveness(graph, region),
      locals(region.parameters.begin(), region.parameters.end()) {
  for (size_t position = 0; position < region.nodes.size(); ++position) {
    const Node& node = region.nodes[position];
    locals.insert(node.outputs.begin(), node.outputs.end());
    for (const Region& nested : node.regions)
      inner[position].push_back(std::make_unique<Routine>(graph, nested));
  }
}

Engine::Engine(Graph graph, std::shared_ptr<Device> device)
    : graph_(std::move(graph)),
      device_(std::move(device)),
      programs_(kCachedPrograms),
      stages_(kCachedStages) {
  for (ValueId id = 0; id < std::ssize(graph_.values); ++id) {
    if (!graph_.values[id].name.empty()) named_.emplace(graph_.values[id].name, id);
  }
}

ValueId Engine::find_input(std::string_view name) const {
  const auto found = named_.find(name);
  if (found != named_.end() && graph_.values[found->second].kind == ValueKind::Placeholder)
    return found->second;
  fail_argument("there is no input {}; the model's inputs are: {}", quote(name),
                names_of(graph_, graph_.body.parameters));
}

ValueId Engine::find_output(std::string_view name) const {
  if (const auto found = named_.find(name); found != named_.end()) return found->second;
  fail_argument("there is no value {}; the model's outputs are: {}", quote(name),
                names_of(graph_, graph_.body.results));
}

std::shared_ptr<const Program> Engine::program(const std::vector<ValueId>& outputs) {
  return programs_.get(hash_bytes(outputs.data(), outputs.size() * sizeof(ValueId)), [&] {
    auto program = std::make_shared<const Program>(graph_, prune(graph_.body, outputs));
    for (const ValueId id : outputs) {
      if (graph_.values.at(id).kind == ValueKind::Computed && !program->routine.locals.contains(id)) {
        fail_argument("{} exists only inside a loop or a branch", quote(graph_.values[id].name));
      }
    }
    ir::check_ops(program->body);
    return program;
  });
}

std::shared_ptr<const CompiledStage> Engine::stage(Hash key, const Routine& routine, size_t begin,
                                                   const std::function<ir::Binding(ValueId)>& binding_of,
                                                   std::span<const Tensor> answers) {
  return stages_.get(key, [&] {
    const auto started = std::chrono::steady_clock::now();
    auto compiled = std::make_shared<CompiledStage>();
    ir::Stage& stage = compiled->stage =
        ir::lower_stage(graph_, routine.region, routine.liveness, begin, binding_of, answers);
    for (const ValueId id : routine.liveness.live_at(begin)) {
      if (routine.locals.contains(id) && !routine.liveness.is_needed_from(id, stage.end))
        compiled->expiring.push_back(id);
    }
    for (const ir::Id result : stage.function.results)
      compiled->results.push_back(stage.function[result].type);
    if (stage.function.size() > 0) compiled->executable = device_->compile(std::move(stage.function));
    compile_seconds_ += std::chrono::duration<double>(std::chrono::steady_clock::now() - started).count();
    return compiled;
  });
}

}  // namespace graphrun
