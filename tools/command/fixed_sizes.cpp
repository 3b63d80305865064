#include "tools/command/fixed_sizes.h"

#include <algorithm>
#include <chrono>
#include <memory>
#include <set>
#include <vector>

#include "graph/error.h"
#include "runtime/dry_device.h"
#include "runtime/execution/executor.h"
#include "tools/command/request.h"

namespace graphrun::command {
namespace {

/// Sizes of 1 would be planned as constants. Most models take the first length, and images the second.
constexpr int64_t kGuessedBatch = 2;
constexpr int64_t kGuessedLengths[] = {16, 256};
constexpr int64_t kMostGuessedElements = 1 << 25;
constexpr int kGuessedCount = 16;  // for a size that follows the data

/// For a loop whose condition is a constant.
constexpr std::chrono::seconds kLongestDryRun{20};

bool has_open_extent(const ValueInfo& input) {
  return !input.shape || input.shape_is_hint || std::ranges::count(*input.shape, kUnknownDim) > 0;
}

Shape guess_shape(const ValueInfo& input, int64_t length) {
  if (!input.shape) fail_argument("the rank is unknown");
  Shape shape = *input.shape;
  if (!shape.empty() && shape[0] == kUnknownDim) shape[0] = kGuessedBatch;
  std::ranges::replace(shape, kUnknownDim, length);
  if (element_count(shape) > kMostGuessedElements) fail_argument("the guess is too large");
  return shape;
}

Texts dry_run(const Graph& graph, const ShapesByInput& given, int64_t length) {
  std::vector<NamedTensor> inputs;
  for (const ValueId id : graph.body.parameters) {
    const ValueInfo& input = graph.values[id];
    const bool is_given = given.contains(input.name);
    if (input.data && !is_given) continue;
    const Shape shape = is_given ? given.at(input.name).most : guess_shape(input, length);
    inputs.push_back({input.name, Tensor::full({input.dtype, shape}, 0)});
  }
  Executor executor(std::make_shared<Engine>(graph, open_dry_device({}, kGuessedCount)));
  executor.control().wants_to_stop = [deadline = std::chrono::steady_clock::now() + kLongestDryRun] {
    return std::chrono::steady_clock::now() > deadline;
  };
  executor.run(inputs);
  const std::set<std::string> culprits = executor.engine().planner().statistics().fixing_sizes;
  return {culprits.begin(), culprits.end()};
}

}  // namespace

std::optional<Texts> find_ops_that_fix_sizes(const Graph& graph, const Arguments& arguments) {
  const ShapesByInput given = shapes_in(graph, arguments);
  if (std::ranges::none_of(graph.body.parameters,
                           [&](ValueId id) { return has_open_extent(graph.values[id]); }))
    return Texts();
  for (const int64_t length : kGuessedLengths) {
    try {
      return dry_run(graph, given, length);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::Cancelled) break;
    }
  }
  return std::nullopt;
}

}  // namespace graphrun::command
