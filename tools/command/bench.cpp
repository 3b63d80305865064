#include <deque>
#include <future>

#include "runtime/compile_count.h"
#include "serialization/atomic_file.h"
#include "serialization/json.h"
#include "tools/command/console.h"
#include "tools/command/profile.h"
#include "tools/command/request.h"
#include "tools/command/stream.h"
#include "tools/command/subcommands.h"
#include "tools/command/timing.h"

namespace graphrun::command {
namespace {

/// Runs go on until both the least number and the time are reached, or the greatest number.
struct Budget {
  int64_t least_runs;
  int64_t most_runs;
  double microseconds;
};

constexpr Budget kWarmUpBudget{3, 1000, 100'000};
constexpr Budget kDefaultBudget{10, 1'000'000, 1'000'000};

struct Timings {
  double load = 0;  // all in microseconds
  double compile = 0;
  double first_run = 0;  // without compiling
  std::vector<double> runs;
  double all_runs = 0;
  int64_t launches = 0;
  int64_t plans = 0;
  int64_t compiled_kernels = 0;
};

std::vector<double> time_runs(Caller& caller, Budget budget) {
  std::vector<double> samples;
  for (const Stopwatch all; std::ssize(samples) < budget.most_runs;) {
    if (std::ssize(samples) >= budget.least_runs && all.microseconds() >= budget.microseconds) break;
    const Stopwatch one;
    caller.run();
    samples.push_back(one.microseconds());
  }
  return samples;
}

std::vector<double> time_runs_at_once(std::deque<Caller>& callers, Budget budget) {
  std::vector<std::future<std::vector<double>>> others;
  for (size_t i = 1; i < callers.size(); ++i) {
    others.push_back(std::async(std::launch::async, time_runs, std::ref(callers[i]), budget));
  }
  std::vector<double> samples = time_runs(callers[0], budget);
  for (auto& other : others) {
    const std::vector<double> more = other.get();
    samples.insert(samples.end(), more.begin(), more.end());
  }
  return samples;
}

double runs_per_second(const Timings& timings) { return 1e6 * timings.runs.size() / timings.all_runs; }

void print_timings(Timings& timings, int callers) {
  const auto row = [](const char* label, double time) { print("{:<12}{}\n", label, duration_text(time)); };
  row("load", timings.load);
  row("compile", timings.compile);
  row("first run", timings.first_run);
  row("p50", percentile(timings.runs, 50));
  row("p90", percentile(timings.runs, 90));
  row("p99", percentile(timings.runs, 99));
  print("{:<12}{} by {} caller{}, {:.1f} a second\n", "runs", timings.runs.size(), callers,
        callers == 1 ? "" : "s", runs_per_second(timings));
  print("{:<12}{}\n", "kernels", timings.launches);
  print("{:<12}{}\n{:<12}{} kernels\n", "plans", timings.plans, "compiled", timings.compiled_kernels);
}

json::Members timings_json(Timings& timings, int callers, const graphrun_model& model) {
  return {{"device", json::text(graphrun_model_device(&model))},
          {"load_ms", json::number(timings.load / 1000)},
          {"compile_ms", json::number(timings.compile / 1000)},
          {"first_run_ms", json::number(timings.first_run / 1000)},
          {"p50_us", json::number(percentile(timings.runs, 50))},
          {"p90_us", json::number(percentile(timings.runs, 90))},
          {"p99_us", json::number(percentile(timings.runs, 99))},
          {"runs", std::to_string(timings.runs.size())},
          {"callers", std::to_string(callers)},
          {"runs_per_second", json::number(runs_per_second(timings))},
          {"kernels", std::to_string(timings.launches)},
          {"plans", std::to_string(timings.plans)},
          {"kernels_compiled", std::to_string(timings.compiled_kernels)}};
}

}  // namespace

ExitCode bench_model(const Arguments& arguments) {
  Timings timings;
  const Stopwatch loading;
  const ModelHandle model = load_model(arguments);
  timings.load = loading.microseconds();

  const Request request = make_request(*model, arguments);
  ShapesByInput ranges = shapes_in(model->engine->graph(), arguments);
  std::erase_if(ranges, [](const auto& named) { return named.second.least == named.second.most; });
  if (!ranges.empty()) {
    bench_stream(*model, request, ranges, arguments);
    return kSuccess;
  }

  std::deque<Caller> callers;
  for (int i = 0; i < arguments.callers; ++i) {
    callers.emplace_back(*model, arguments.model(), request, GRAPHRUN_DEVICE);
  }

  const int64_t plans_before = model->engine->planner().statistics().plans;  // those that moved the inputs
  const double compiled_before = model->engine->planner().statistics().seconds;
  const Stopwatch first;
  callers[0].run();
  timings.compile = 1e6 * (model->engine->planner().statistics().seconds - compiled_before);
  timings.first_run = first.microseconds() - timings.compile;

  time_runs_at_once(callers, kWarmUpBudget);
  const Stopwatch running;
  const Budget counted{arguments.runs, arguments.runs, 0};
  timings.runs = time_runs_at_once(callers, arguments.runs > 0 ? counted : kDefaultBudget);
  timings.all_runs = running.microseconds();
  timings.plans = model->engine->planner().statistics().plans - plans_before;
  timings.compiled_kernels = compiled_kernel_count;
  timings.launches = count_launches(callers[0]);

  Profile profile;
  if (arguments.profile || !arguments.trace.empty()) {
    profile = measure_profile(callers[0]);
    Roofline roofline(arguments, graphrun_model_device(model.get()));
    compare_with_roofline(profile, roofline);
  }
  if (!arguments.trace.empty()) {
    write_file(arguments.trace, profile_trace(profile, graphrun_model_device_description(model.get())));
  }

  if (arguments.json) {
    json::Members members = timings_json(timings, arguments.callers, *model);
    if (arguments.profile) members.emplace_back("profile", profile_json(profile));
    print("{}\n", json::object(members));
  } else {
    print_timings(timings, arguments.callers);
    if (arguments.profile) print("\n{}", profile_table(profile));
  }
  return kSuccess;
}

}  // namespace graphrun::command
