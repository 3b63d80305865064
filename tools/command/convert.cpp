#include <algorithm>
#include <cmath>
#include <filesystem>

#include "graph/error.h"
#include "ir/ops/registry.h"
#include "ir/weight_quantization.h"
#include "serialization/model_io.h"
#include "tools/command/client.h"
#include "tools/command/console.h"
#include "tools/command/request.h"
#include "tools/command/subcommands.h"

namespace graphrun::command {
namespace {

std::vector<NamedTensor> results_of(const graphrun_model& model, const std::string& path,
                                    const Request& request) {
  Caller caller(model, path, request);
  caller.run();
  std::vector<NamedTensor> results = caller.results();
  for (NamedTensor& result : results) result.tensor = result.tensor.copy();  // the caller holds them
  return results;
}

std::string movement(const Tensor& before, const Tensor& after) {
  if (before.shape() != after.shape()) return format("changed from {} to {}", before.type(), after.type());
  const std::vector<double> from = before.to_reals();
  const std::vector<double> to = after.to_reals();
  int64_t changed = 0;
  double largest = 0;
  double squares = 0;
  double squared_changes = 0;
  for (size_t i = 0; i < from.size(); ++i) {
    if (std::isfinite(from[i])) squares += from[i] * from[i];
    if (from[i] == to[i] || (std::isnan(from[i]) && std::isnan(to[i]))) continue;
    ++changed;
    largest = std::max(largest, std::abs(to[i] - from[i]));
    squared_changes += (to[i] - from[i]) * (to[i] - from[i]);
  }
  if (changed == 0) return "did not move";
  if (!is_float(before.dtype())) return format("changed in {} of {} elements", changed, from.size());
  return format("moved by {:.2g}% of its norm, and by at most {:.3g}",
                100 * std::sqrt(squared_changes / squares), largest);
}

void write_quantized(Graph& graph, const Arguments& arguments) {
  const std::string& path = arguments.operands[1];
  // Before anything is written, since the new file may take the place of the old one.
  const ModelHandle original = load_model(arguments);
  const Request request = make_request(*original, arguments);
  const std::vector<NamedTensor> before = results_of(*original, arguments.model(), request);

  const ir::QuantizedWeights totals = ir::quantize_weights(graph, arguments.weight_bits);
  write_model(graph, path);
  const auto megabytes = [](auto bytes) { return static_cast<double>(bytes) / 1e6; };
  print("{} weights went from {:.2f} MB to {:.2f} MB, and the file has {:.2f} MB\n", totals.count,
        megabytes(totals.bytes_before), megabytes(totals.bytes_after),
        megabytes(std::filesystem::file_size(path)));

  Arguments of_result = arguments;
  of_result.operands = {path};
  of_result.no_normalizer = of_result.revert_labels = false;  // they are part of its graph now
  const std::vector<NamedTensor> after = results_of(*load_model(of_result), path, request);
  for (size_t i = 0; i < before.size(); ++i)
    print("{}: {}\n", escape(before[i].name), movement(before[i].tensor, after[i].tensor));
}

}  // namespace

ExitCode convert_model(const Arguments& arguments) {
  Graph graph = read_graph(arguments);
  arguments.weight_bits == 0 ? write_model(graph, arguments.operands[1]) : write_quantized(graph, arguments);
  if (const std::vector<std::string> unsupported = ir::find_unsupported(graph.body); !unsupported.empty()) {
    note("warning: keep the original, since outputs that need these cannot be computed from {}: {}",
         escape(arguments.operands[1]), join(unsupported, "; "));
  }
  return kSuccess;
}

}  // namespace graphrun::command
