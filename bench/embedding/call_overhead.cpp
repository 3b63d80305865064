// A warm call through the C API on a graph of one op and four elements, which is nearly all overhead.
#include <benchmark/benchmark.h>

#include <graphrun/graphrun.hpp>

namespace {

void warm_call(benchmark::State& state, const char* device, bool into_callers_buffer) try {
  graphrun::Graph g;
  g.output("y", g.op("relu", {g.placeholder("x", GRAPHRUN_F32, graphrun::Shape{4})}));
  graphrun::Options options;
  options.device = device;
  graphrun::Context context{graphrun::Model(g, options)};

  const int64_t shape[] = {4};
  const float values[] = {-1, 2, -3, 4};
  alignas(16) float buffer[4];
  const graphrun_tensor x = {"x", GRAPHRUN_F32, GRAPHRUN_HOST, 1, shape, values};
  graphrun_output y = {"y", GRAPHRUN_HOST, into_callers_buffer ? buffer : nullptr, sizeof buffer};
  graphrun::check(graphrun_warm_up(context.get(), &x, 1, &y, 1));
  for (auto _ : state) graphrun::check(graphrun_run(context.get(), &x, 1, &y, 1));
  if (y.result.data == nullptr || static_cast<const float*>(y.result.data)[3] != 4) {
    state.SkipWithError("the answer is wrong");
  }
} catch (const graphrun::Error& error) {
  state.SkipWithError(error.what());
}

BENCHMARK_CAPTURE(warm_call, cpu_allocated, "cpu", false);
BENCHMARK_CAPTURE(warm_call, cpu_callers_buffer, "cpu", true);
BENCHMARK_CAPTURE(warm_call, cuda_callers_buffer, "cuda", true);

}  // namespace
