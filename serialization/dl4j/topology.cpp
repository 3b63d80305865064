#include "serialization/dl4j/topology.h"

#include <algorithm>
#include <map>
#include <set>

#include "graph/error.h"

namespace graphrun::dl4j {
namespace {

using Members = std::map<std::string, const Config*>;

Members members_of(const Config* object) {
  Members members;
  if (object == nullptr) return members;
  for (const Config& member : object->items()) members.emplace(member.key(), &member);
  return members;
}

const Config& member_named(const Members& members, const std::string& name) {
  const auto found = members.find(name);
  if (found == members.end()) fail_file("there is no vertex {}", quote(name));
  return *found->second;
}

Topology read_layer_stack(const Config& network) {
  Topology topology{.inputs = {"input"}};
  const Members preprocessors = members_of(network.find("inputPreProcessors"));
  const std::vector<Config>& layers = network["confs"].items();
  std::set<std::string> taken{"", "input", "input_mask"};
  std::string previous = "input";
  for (size_t index = 0; index < layers.size(); ++index) {
    const Config& layer = layers[index]["layer"];
    // Layers need no names here, nor different ones.
    std::string name = layer.text("layerName", "");
    if (taken.contains(name) || (name == "output" && index + 1 < layers.size()))
      name = format("layer{}", index);
    while (!taken.insert(name).second) name += '_';
    const auto preprocessor = preprocessors.find(std::to_string(index));
    topology.steps.push_back(
        {name, {previous}, &layer, preprocessor == preprocessors.end() ? nullptr : preprocessor->second});
    previous = name;
  }
  topology.outputs = {previous};
  return topology;
}

/// The order in which a java.util.HashSet gives back these distinct numbers.
void sort_as_java_set(std::vector<size_t>& numbers) {
  size_t buckets = 16;
  while (4 * numbers.size() > 3 * buckets) buckets *= 2;
  std::ranges::stable_sort(numbers, {}, [&](size_t number) { return number % buckets; });
}

/// The order that Deeplearning4j works out when the file states none. The parameters follow it, so no other
/// topological order will do.
Texts default_order(const Config& network, Texts names, const Members& wiring) {
  const size_t input_count = names.size();
  for (const Config& vertex : network["vertices"].items()) names.push_back(vertex.key());
  std::map<std::string, size_t> numbers;
  for (size_t number = 0; number < names.size(); ++number) numbers.emplace(names[number], number);

  std::vector<std::vector<size_t>> readers(names.size());
  std::vector<size_t> unmet(names.size());
  std::vector<size_t> queue;
  for (size_t number = 0; number < names.size(); ++number) {
    const Texts sources = number < input_count ? Texts{} : member_named(wiring, names[number]).as_texts();
    for (const std::string& source : std::set(sources.begin(), sources.end())) {
      if (!numbers.contains(source)) fail_file("there is no vertex {}", quote(source));
      readers[numbers[source]].push_back(number);
      ++unmet[number];
    }
    if (sources.empty()) queue.push_back(number);
  }
  Texts order;
  for (size_t next = 0; next < queue.size(); ++next) {
    order.push_back(names[queue[next]]);
    sort_as_java_set(readers[queue[next]]);
    for (const size_t reader : readers[queue[next]]) {
      if (--unmet[reader] == 0) queue.push_back(reader);
    }
  }
  return order;
}

Topology read_computation_graph(const Config& network) {
  Topology topology{.is_graph = true,
                    .inputs = network["networkInputs"].as_texts(),
                    .outputs = network["networkOutputs"].as_texts()};
  const Members vertices = members_of(&network["vertices"]);
  const Members wiring = members_of(&network["vertexInputs"]);
  const std::set<std::string> inputs(topology.inputs.begin(), topology.inputs.end());
  if (inputs.empty() || inputs.contains("") || vertices.contains(""))
    fail_file("an input or a name is missing");
  std::set<std::string> defined = inputs;
  const auto expect_defined = [&](const Texts& names, const std::string& reader) {
    for (const std::string& name : names) {
      if (!defined.contains(name))
        fail_file("{} reads {}, which does not come before it", reader, quote(name));
    }
  };
  const Config* stated = network.find("topologicalOrderStr");
  for (const std::string& name :
       stated != nullptr ? stated->as_texts() : default_order(network, topology.inputs, wiring)) {
    if (inputs.contains(name)) continue;
    topology.steps.push_back({name, member_named(wiring, name).as_texts(), &member_named(vertices, name)});
    expect_defined(topology.steps.back().inputs, "vertex " + quote(name));
    if (!defined.insert(name).second) fail_file("vertex {} comes twice", quote(name));
  }
  if (topology.steps.size() != vertices.size())
    fail_file("some vertices are in a cycle, or missing from the order");
  expect_defined(topology.outputs, "the network's output");
  return topology;
}

}  // namespace

Topology read_topology(const Config& network) {
  if (network.has("confs")) return read_layer_stack(network);
  if (network.has("vertices")) return read_computation_graph(network);
  fail_file("it describes neither a MultiLayerNetwork nor a ComputationGraph");
}

}  // namespace graphrun::dl4j
