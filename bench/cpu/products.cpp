// Matmul and convolution at the layer shapes of common models, against the multiply-add peak of the ISA in
// use.
#include <array>
#include <string>

#include "bench/cpu/harness.h"
#include "codegen/cpu/llvm/compiler.h"
#include "codegen/cpu/llvm/loader.h"

namespace graphrun::bench {
namespace {

namespace cpu = codegen::cpu;

/// Independent multiply-adds on registers alone.
class PeakLoop {
 public:
  PeakLoop() : code_(cpu::Compilation(isa_, emit).object_code()) {}

  void run() {
    const float* numbers = numbers_.values<float>().data();
    code_.entry()(&numbers);
  }

  double operations() const { return 2.0 * kRounds * kChains * isa_.float_lanes(); }

 private:
  static constexpr int kChains = 12;  // more than latency times ports, on any core
  static constexpr int64_t kRounds = 100000;

  static void emit(cpu::Builder& builder) {
    const int lanes = builder.isa().float_lanes();
    const cpu::Pointer numbers = builder.pointer_argument(0, DType::F32);
    const cpu::Value term = load(numbers + kChains * lanes, lanes);
    std::vector<cpu::Variable> chains;
    chains.reserve(kChains);
    for (int i = 0; i < kChains; ++i) chains.emplace_back(load(numbers + i * lanes, lanes));
    builder.loop(0, kRounds, 1, [&](cpu::Value /*round*/) {
      for (const cpu::Variable& chain : chains) chain.set(multiply_add(chain.get(), -0.999, term));
    });
    for (int i = 0; i < kChains; ++i) store(numbers + i * lanes, chains[i].get());
  }

  cpu::Isa isa_ = cpu::host_isa();
  Tensor numbers_ = random_floats({kChains + 1, 16});
  cpu::LoadedCode code_;
};

/// Winograd's method does less than the direct arithmetic that is counted, and so can pass 100%.
void report_against_peak(benchmark::State& state, Workload workload, int64_t multiply_adds) {
  static PeakLoop peak;
  const Comparison seconds = time_in_turn(state, [&] { workload.run(); }, [&] { peak.run(); });
  const double rate = 2 * static_cast<double>(multiply_adds) / seconds.subject;
  state.counters["gflops"] = rate / 1e9;
  state.counters["percent_of_peak"] = 100 * rate / (peak.operations() / seconds.yardstick);
  state.counters["percent_at_best"] = 100 * (2 * static_cast<double>(multiply_adds) / seconds.least_subject) /
                                      (peak.operations() / seconds.least_yardstick);
}

void dense_layer(benchmark::State& state) {
  const int64_t m = state.range(0);
  const int64_t k = state.range(1);
  const int64_t n = state.range(2);
  const auto build = [&](GraphBuilder& g, const Vars& x) {
    return matmul(x[0], g.constant(random_floats({k, n}))) + g.constant(random_floats({n}));
  };
  report_against_peak(state, {{{m, k}}, build}, m * k * n);
}

void convolution(benchmark::State& state, bool is_depthwise) {
  const int64_t side = state.range(0);
  const int64_t channels = state.range(1);
  const int64_t filters = state.range(2);
  const int64_t window = state.range(3);
  const int64_t stride = state.range(4);
  const Shape weights{filters, is_depthwise ? 1 : channels, window, window};
  const auto build = [&](GraphBuilder& g, const Vars& x) {
    return relu(g.op("conv", {x[0], g.constant(random_floats(weights)), g.constant(random_floats({filters}))},
                     {{"channels_last", true},
                      {"strides", Integers(2, stride)},
                      {"pads", Integers(4, window / 2)},
                      {"groups", channels / weights[1]}}));
  };
  report_against_peak(state, {{{1, side, side, channels}}, build},
                      side / stride * (side / stride) * element_count(weights));
}

void attention_layer(benchmark::State& state) {
  const Shape shape{state.range(0), state.range(1), state.range(2)};
  const auto build = [](GraphBuilder&, const Vars& x) {
    return matmul(softmax(matmul(x[0], transpose(x[1], {0, 2, 1})) * 0.125), x[2]);
  };
  report_against_peak(state, {{shape, shape, shape}, build}, 2 * element_count(shape) * shape[1]);
}

auto at_sizes(const std::vector<std::string>& names, const std::vector<Integers>& sizes,
              benchmark::internal::Benchmark* family) {
  for (const Integers& size : sizes) family->Args(size);
  return family->ArgNames(names)->UseManualTime()->Unit(benchmark::kMicrosecond);
}

const std::vector<std::string> kConvolutionSizes = {"side", "in", "out", "window", "stride"};

// clang-format off
[[maybe_unused]] const std::array kFamilies = {
    // BERT-base at batch 1 and 8, MiniLM, and a classifier.
    at_sizes({"m", "k", "n"},
             {{128, 768, 768}, {128, 768, 3072}, {128, 3072, 768}, {1024, 768, 3072}, {1024, 3072, 768},
              {128, 384, 1536}, {128, 1536, 384}, {1, 2048, 1000}},
             benchmark::RegisterBenchmark("matmul", dense_layer)),
    // ResNet-50, then MobileNetV2.
    at_sizes(kConvolutionSizes,
             {{224, 3, 64, 7, 2}, {56, 64, 64, 3, 1}, {56, 64, 256, 1, 1}, {56, 256, 64, 1, 1}, {56, 128, 128, 3, 2},
              {28, 128, 128, 3, 1}, {28, 128, 512, 1, 1}, {28, 512, 128, 1, 1}, {14, 256, 256, 3, 1},
              {14, 256, 1024, 1, 1}, {14, 1024, 256, 1, 1}, {7, 512, 512, 3, 1}, {7, 512, 2048, 1, 1},
              {7, 2048, 512, 1, 1}, {224, 3, 32, 3, 2}, {112, 16, 96, 1, 1}, {56, 144, 24, 1, 1}, {14, 96, 576, 1, 1}},
             benchmark::RegisterBenchmark("conv", convolution, false)),
    at_sizes(kConvolutionSizes,
             {{112, 32, 32, 3, 1}, {112, 96, 96, 3, 2}, {56, 144, 144, 3, 1}, {14, 576, 576, 3, 1}},
             benchmark::RegisterBenchmark("depthwise", convolution, true)),
    at_sizes({"heads", "tokens", "depth"}, {{12, 128, 64}, {12, 128, 32}, {12, 512, 64}},
             benchmark::RegisterBenchmark("attention", attention_layer)),
};
// clang-format on

}  // namespace
}  // namespace graphrun::bench
