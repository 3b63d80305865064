// What the CPU's benchmarks share. All run on one thread, and use that thread's processor time.
#pragma once

#include <benchmark/benchmark.h>

#include <functional>
#include <vector>

#include "graph/builder.h"
#include "runtime/execution/executor.h"

namespace graphrun::bench {

Tensor random_floats(const Shape& shape);

/// A graph with one result, compiled and warm, with random inputs and a buffer for the result.
class Workload {
 public:
  Workload(const std::vector<Shape>& inputs, const std::function<Var(GraphBuilder&, const Vars&)>& build,
           bool fuse = true);

  void run() { executor_->run(inputs_, {&output_, 1}); }

 private:
  std::vector<Tensor> tensors_;
  std::vector<Input> inputs_;
  Output output_;
  std::unique_ptr<Executor> executor_;
};

/// Median seconds of each.
struct Comparison {
  double subject = 0;
  double yardstick = 0;
  double least_subject = 0;  // of the fastest turns, in which other tenants of the core disturb least
  double least_yardstick = 0;
};

/// Runs the two in turn, so that both meet the same clock speed and the same neighbours. The benchmark's own
/// time is that of `subject`.
Comparison time_in_turn(benchmark::State& state, const std::function<void()>& subject,
                        const std::function<void()>& yardstick);

}  // namespace graphrun::bench
