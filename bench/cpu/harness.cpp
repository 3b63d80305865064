#include "bench/cpu/harness.h"

#include <algorithm>
#include <ctime>

#include "graph/format.h"
#include "graph/random.h"

namespace graphrun::bench {
namespace {

double thread_seconds(const std::function<void()>& work) {
  timespec start{};
  timespec end{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
  work();
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &end);
  return static_cast<double>(end.tv_sec - start.tv_sec) +
         1e-9 * static_cast<double>(end.tv_nsec - start.tv_nsec);
}

double median_of(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

}  // namespace

Tensor random_floats(const Shape& shape) {
  return random_tensor({DType::F32, shape}, element_count(shape), -1, 1);
}

Workload::Workload(const std::vector<Shape>& inputs,
                   const std::function<Var(GraphBuilder&, const Vars&)>& build, bool fuse) {
  GraphBuilder g;
  Vars placeholders;
  for (const Shape& shape : inputs) {
    placeholders.push_back(g.placeholder(format("x{}", placeholders.size()), DType::F32, shape));
    tensors_.push_back(random_floats(shape));
    inputs_.push_back({placeholders.back().id, tensors_.back().type(), tensors_.back().data()});
  }
  const Var result = g.name("y", build(g, placeholders));
  output_.value = result.id;
  executor_ = std::make_unique<Executor>(
      std::make_shared<Engine>(g.finish(), open_device("cpu", {.threads = 1, .fuse = fuse})));
  run();
  tensors_.push_back(Tensor::uninitialized(output_.type));
  output_ = {
      .value = result.id, .buffer = tensors_.back().mutable_data(), .capacity = tensors_.back().byte_size()};
  run();
}

Comparison time_in_turn(benchmark::State& state, const std::function<void()>& subject,
                        const std::function<void()>& yardstick) {
  std::vector<double> subject_times;
  std::vector<double> yardstick_times;
  while (state.KeepRunning()) {
    yardstick_times.push_back(thread_seconds(yardstick));
    subject_times.push_back(thread_seconds(subject));
    state.SetIterationTime(subject_times.back());
  }
  return {median_of(subject_times), median_of(yardstick_times), std::ranges::min(subject_times),
          std::ranges::min(yardstick_times)};
}

}  // namespace graphrun::bench

BENCHMARK_MAIN();
