// Three memory-bound graphs, written as separate ops: fused against unfused, and against a plain copy.
#include <cstring>

#include "bench/cpu/harness.h"

namespace graphrun::bench {
namespace {

struct Chain {
  std::vector<Shape> inputs;
  Var (*build)(GraphBuilder&, const Vars&);
};

Chain gelu_chain() {
  return {{{1024, 4096}, {4096}, {1024, 4096}}, [](GraphBuilder&, const Vars& x) {
            const Var h = x[0] + x[1];
            return 0.5 * h * (1 + tanh(0.7978845608 * (h + 0.044715 * h * h * h))) + x[2];
          }};
}

Chain layernorm_chain() {
  return {{{4096, 1024}, {4096, 1024}, {1024}, {1024}}, [](GraphBuilder&, const Vars& x) {
            const Var sum = x[0] + x[1];
            const Var centred = sum - reduce_mean(sum, {-1}, true);
            return centred / sqrt(reduce_mean(centred * centred, {-1}, true) + 1e-5) * x[2] + x[3];
          }};
}

Chain softmax_chain() {
  return {{{1, 16, 512, 512}, {1, 1, 1, 512}}, [](GraphBuilder&, const Vars& x) {
            const Var scores = x[0] * 0.125 + x[1];
            const Var weights = exp(scores - reduce_max(scores, {-1}, true));
            return weights / reduce_sum(weights, {-1}, true);
          }};
}

void against_unfused(benchmark::State& state, const Chain& chain) {
  Workload fused(chain.inputs, chain.build);
  Workload unfused(chain.inputs, chain.build, false);
  const Comparison seconds = time_in_turn(state, [&] { fused.run(); }, [&] { unfused.run(); });
  state.counters["times_faster"] = seconds.yardstick / seconds.subject;
}

/// The copy reads and writes as many bytes in all as the kernel must.
void against_copy(benchmark::State& state, const Chain& chain) {
  Workload fused(chain.inputs, chain.build);
  int64_t elements = element_count(chain.inputs[0]);
  for (const Shape& shape : chain.inputs) elements += element_count(shape);
  const Tensor source = random_floats({elements / 2});
  Tensor target = Tensor::full(source.type(), 0);
  const Comparison seconds = time_in_turn(
      state, [&] { fused.run(); },
      [&] { std::memcpy(target.mutable_data(), source.data(), source.byte_size()); });
  state.counters["gigabytes_per_second"] =
      2 * static_cast<double>(source.byte_size()) / seconds.subject / 1e9;
  state.counters["percent_of_copy"] = 100 * seconds.yardstick / seconds.subject;
}

void in_microseconds(benchmark::internal::Benchmark* family) {
  family->UseManualTime()->Unit(benchmark::kMicrosecond);
}

BENCHMARK_CAPTURE(against_unfused, gelu_chain, gelu_chain())->Apply(in_microseconds);
BENCHMARK_CAPTURE(against_unfused, layernorm, layernorm_chain())->Apply(in_microseconds);
BENCHMARK_CAPTURE(against_unfused, softmax, softmax_chain())->Apply(in_microseconds);
BENCHMARK_CAPTURE(against_copy, gelu_chain, gelu_chain())->Apply(in_microseconds);
BENCHMARK_CAPTURE(against_copy, layernorm, layernorm_chain())->Apply(in_microseconds);
BENCHMARK_CAPTURE(against_copy, softmax, softmax_chain())->Apply(in_microseconds);

}  // namespace
}  // namespace graphrun::bench
