#include <algorithm>
#include <optional>

#include "graph/error.h"
#include "serialization/json.h"
#include "serialization/tensor_io.h"
#include "tools/command/console.h"
#include "tools/command/request.h"
#include "tools/command/subcommands.h"
#include "tools/command/tolerance.h"

namespace graphrun::command {
namespace {

struct Outcome {
  NamedTensor output;
  bool compared = false;
  std::optional<std::string> difference;
};

Outcome compare_with_expected(const NamedTensor& output, const std::vector<NamedTensor>& expected,
                              const Arguments& arguments) {
  const auto wanted = std::ranges::find(expected, output.name, &NamedTensor::name);
  if (wanted == expected.end()) return {output};
  const DType dtype = output.tensor.dtype();
  const DType stored = wanted->tensor.dtype();
  const bool widen =
      size_of(dtype) < size_of(stored) && is_float(dtype) == is_float(stored) && stands_in_for(stored, dtype);
  const Tensor actual = widen ? output.tensor.cast(stored) : output.tensor;
  return {output, true, find_difference(actual, wanted->tensor, tolerance_for(dtype, arguments))};
}

void print_outcomes(const std::vector<Outcome>& outcomes) {
  constexpr int64_t kPreviewed = 10;
  for (const auto& [output, compared, difference] : outcomes) {
    print("{}: {} {}\n", escape(output.name), output.tensor.type(), preview(output.tensor, kPreviewed));
    if (compared) print("  {}\n", difference ? "differs: " + *difference : "matches");
  }
}

void print_outcomes_as_json(const graphrun_model& model, const std::vector<Outcome>& outcomes) {
  json::Members outputs;
  for (const auto& [output, compared, difference] : outcomes) {
    json::Members members = {{"dtype", json::text(to_string(output.tensor.dtype()))},
                             {"shape", to_string(output.tensor.shape())},
                             {"data", json::elements(output.tensor)}};
    if (compared) members.emplace_back("matches", difference ? "false" : "true");
    if (difference) members.emplace_back("difference", json::text(*difference));
    outputs.emplace_back(output.name, json::object(members));
  }
  print("{}\n", json::object({{"device", json::text(graphrun_model_device(&model))},
                              {"outputs", json::object(outputs)}}));
}

}  // namespace

ExitCode run_model(const Arguments& arguments) {
  if (arguments.expect.empty() && (arguments.rtol || arguments.atol)) {
    fail_argument("--rtol and --atol need --expect");
  }
  const ModelHandle model = load_model(arguments);
  std::vector<NamedTensor> expected;
  if (!arguments.expect.empty()) expected = read_npz(arguments.expect);
  std::vector<std::string> expected_names;
  for (const NamedTensor& entry : expected) expected_names.push_back(entry.name);

  Caller caller(*model, arguments.model(), make_request(*model, arguments, expected_names));
  caller.run();
  const std::vector<NamedTensor> results = caller.results();

  std::vector<Outcome> outcomes;
  for (const NamedTensor& result : results)
    outcomes.push_back(compare_with_expected(result, expected, arguments));
  if (!arguments.expect.empty() && std::ranges::none_of(outcomes, &Outcome::compared)) {
    fail_argument("{}: it holds none of the outputs", escape(arguments.expect));
  }
  if (!arguments.save.empty())
    (names_csv_file(arguments.save) ? write_csv : write_npz)(arguments.save, results);
  arguments.json ? print_outcomes_as_json(*model, outcomes) : print_outcomes(outcomes);
  const auto differs = [](const Outcome& outcome) { return outcome.difference.has_value(); };
  return std::ranges::any_of(outcomes, differs) ? kResultsDiffer : kSuccess;
}

}  // namespace graphrun::command
