#include "tools/command/stream.h"

#include <numeric>
#include <random>
#include <utility>
#include <vector>

#include "graph/error.h"
#include "runtime/compile_count.h"
#include "runtime/execution/shape_range.h"
#include "serialization/json.h"
#include "tools/command/console.h"
#include "tools/command/timing.h"

namespace graphrun::command {
namespace {

/// The opening requests are timed apart, since they bear what any model costs to start.
constexpr int64_t kOpeningRequests = 10;
constexpr int64_t kDefaultRequests = 200;

/// The same requests at each pass, and on each machine.
class RequestStream {
 public:
  RequestStream(Caller& caller, const Request& request, const ShapesByInput& ranges) : caller_(caller) {
    for (const auto& [name, tensor] : request.inputs) {
      if (!ranges.contains(name)) continue;
      inputs_.emplace_back(name, tensor.dtype());
      least_.push_back(ranges.at(name).least);
      most_.push_back(ranges.at(name).most);
    }
  }

  /// The microseconds of each request, without those of making its inputs.
  std::vector<double> time_pass(int64_t requests) {
    const ShapeRange range(least_, most_);
    std::mt19937_64 random;
    const auto draw = [&](int64_t least, int64_t most) {
      return least + static_cast<int64_t>(random() % (most - least + 1));
    };
    std::vector<double> times;
    while (std::ssize(times) < requests) {
      const std::vector<Shape> shapes = range.shapes_at(range.random_point(draw));
      for (size_t i = 0; i < inputs_.size(); ++i) {
        const auto& [name, dtype] = inputs_[i];
        caller_.set_input(name, generate_input(name, {dtype, shapes[i]}));
      }
      const Stopwatch one;
      caller_.run();
      times.push_back(one.microseconds());
    }
    return times;
  }

 private:
  Caller& caller_;
  std::vector<std::pair<std::string, DType>> inputs_;
  std::vector<Shape> least_;
  std::vector<Shape> most_;
};

double total_time(const std::vector<double>& times) {
  return std::accumulate(times.begin(), times.end(), 0.0);
}

std::vector<double> after_opening(const std::vector<double>& times) {
  return {times.begin() + kOpeningRequests, times.end()};
}

}  // namespace

void bench_stream(const graphrun_model& model, const Request& request, const ShapesByInput& ranges,
                  const Arguments& arguments) {
  if (arguments.callers > 1 || arguments.profile || !arguments.trace.empty())
    fail_argument("--callers, --profile and --trace are for one shape, not for a range");
  Caller caller(model, arguments.model(), request);
  RequestStream stream(caller, request, ranges);
  const int64_t requests = arguments.runs > 0 ? arguments.runs : kDefaultRequests;
  const std::vector<double> all_times = stream.time_pass(kOpeningRequests + requests);
  std::vector<double> times = after_opening(all_times);
  const double first_pass = total_time(times);
  const double opening = total_time(all_times) - first_pass;
  const double second_pass = total_time(after_opening(stream.time_pass(kOpeningRequests + requests)));
  const int64_t plans = model.engine->planner().statistics().plans;
  const int64_t compiled = compiled_kernel_count;

  if (arguments.json) {
    print("{}\n", json::object({{"device", json::text(graphrun_model_device(&model))},
                                {"opening_ms", json::number(opening / 1000)},
                                {"first_pass_ms", json::number(first_pass / 1000)},
                                {"second_pass_ms", json::number(second_pass / 1000)},
                                {"p50_us", json::number(percentile(times, 50))},
                                {"p90_us", json::number(percentile(times, 90))},
                                {"p99_us", json::number(percentile(times, 99))},
                                {"runs", std::to_string(requests)},
                                {"plans", std::to_string(plans)},
                                {"kernels_compiled", std::to_string(compiled)}}));
    return;
  }
  print("{:<12}{} for {} requests\n", "opening", duration_text(opening), kOpeningRequests);
  print("{:<12}{} for the next {}\n", "first pass", duration_text(first_pass), requests);
  print("{:<12}{} for the same\n", "second pass", duration_text(second_pass));
  for (const int percent : {50, 90, 99})
    print("p{:<11}{}\n", percent, duration_text(percentile(times, percent)));
  print("{:<12}{}\n{:<12}{} kernels\n", "plans", plans, "compiled", compiled);
}

}  // namespace graphrun::command
