// Random graphs, compiled as a model would be, against the interpreter. docs/correctness.md lists the
// environment variables that make a long run of them.
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <csignal>
#include <cstdlib>
#include <functional>
#include <thread>

#include "graph/error.h"
#include "ir/estimate.h"
#include "ir/interpreter.h"
#include "ir/passes/passes.h"
#include "ir/raising.h"
#include "ir/text.h"
#include "runtime/plan/plan.h"
#include "runtime/verification/verification.h"
#include "tests/ops/op_case.h"
#include "tests/random_graphs/random_graph.h"
#include "tests/random_graphs/varying_graph.h"
#include "tests/support/devices.h"
#include "tests/support/environment.h"
#include "tests/support/recording.h"

namespace graphrun::test {
namespace {

constexpr int kMostFailuresShown = 8;

/// Each result starts out as this byte, and so do the bytes after it, which must stay so.
constexpr std::byte kUnwritten{1};
constexpr int64_t kFenceBytes = 256;

uint64_t setting(const char* name, uint64_t fallback) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoull(text) : fallback;
}

thread_local std::string crash_notice;

void name_seed_on_crash() {
  for (const int number : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT}) {
    std::signal(number, [](int caught) {
      std::ignore = ::write(STDERR_FILENO, crash_notice.data(), crash_notice.size());
      std::signal(caught, SIG_DFL);
      std::raise(caught);
    });
  }
}

std::vector<Tensor> run_executable(Device& device, const std::shared_ptr<const Executable>& executable,
                                   const RandomGraph& graph) {
  const std::unique_ptr<Stream> stream = device.create_stream();
  std::vector<Tensor> contents = graph.arguments;
  for (const ir::Id result : graph.function.results)
    contents.push_back(Tensor::full({DType::U8, {graph.function[result].type.byte_size() + kFenceBytes}},
                                    static_cast<int>(kUnwritten)));
  std::vector<std::shared_ptr<std::byte>> memory;
  std::vector<void*> addresses;
  for (const Tensor& tensor : contents) {
    addresses.push_back(memory.emplace_back(stream->allocate(tensor.byte_size())).get());
    stream->copy(addresses.back(), tensor.data(), tensor.byte_size(), Transfer::ToDevice);
  }
  stream->launch(executable, addresses);
  std::vector<Tensor> results;
  for (size_t i = graph.arguments.size(); i < contents.size(); ++i) {
    Tensor& bytes = contents[i];
    stream->copy(bytes.mutable_data(), addresses[i], bytes.size(), Transfer::ToHost);
    stream->synchronize();
    if (std::count(bytes.data() + bytes.size() - kFenceBytes, bytes.data() + bytes.size(), kUnwritten) !=
        kFenceBytes)
      fail_internal("a kernel wrote past the end of result {}", results.size());
    results.push_back(
        Tensor::copy_of(graph.function[graph.function.results[results.size()]].type, bytes.data()));
  }
  return results;
}

/// Empty if the device agrees with the interpreter.
std::string find_fault(const RandomGraph& graph, Device& device,
                       const std::shared_ptr<const Executable>& executable) {
  const std::vector<Tensor> actual = run_executable(device, executable, graph);
  const std::vector<ir::Estimate> expected =
      ir::estimate(graph.function, graph.arguments, {.rescaled = true});
  for (size_t i = 0; i < actual.size(); ++i) {
    const std::optional<std::string> departure = ir::find_departure(actual[i], expected[i]);
    if (!departure) continue;
    std::string text = format("result {}: {}\n", i, *departure);
    for (const Step& step : executable->plan()->steps) text += to_text(step.kernel);
    return text;
  }
  return "";
}

std::string find_fault(const RandomGraph& graph, const std::string& device_name) {
  try {
    const std::shared_ptr<Device> device = open_device(device_name, graph.options);
    return find_fault(graph, *device, device->compile(graph.function));
  } catch (const std::exception& error) {
    return format("{}\n", error.what());
  }
}

/// Runs one plan with several sizes, and counts those other than the first that it serves.
std::string find_fault(const VaryingGraph& varying, const std::string& device_name,
                       std::atomic<int>& other_sizes) {
  Integers symbols = varying.examples;
  try {
    const std::shared_ptr<Device> device = open_device(device_name, varying.graph.options);
    const std::shared_ptr<const Executable> executable = device->compile(varying.graph.function);
    const ir::Guards guards = varying.scope->guards();
    for (const int64_t change : {0, 1, 9, -1, -100}) {
      for (size_t i = 0; i < symbols.size(); ++i)
        symbols[i] = std::max<int64_t>(varying.examples[i] + change * static_cast<int64_t>(i + 1), 2);
      Integers sizes;
      if (!guards.admit(symbols, sizes)) continue;
      const std::string fault = find_fault(
          varying.at(sizes), *device, executable->plan()->sizes_vary ? executable->bind(sizes) : executable);
      if (!fault.empty()) fail_internal("{}", fault);
      other_sizes += symbols != varying.examples ? 1 : 0;
    }
  } catch (const ir::Replan&) {
    return "";  // the static graphs cover what is then planned
  } catch (const std::exception& error) {
    return format("with {} for {}: {}\n{}", symbols, varying.examples, error.what(),
                  ir::to_text(varying.graph.function));
  }
  return "";
}

/// The fault as it shows in the earliest value that has one by itself, or else in the whole graph.
std::string describe_fault(const RandomGraph& graph, const std::string& fault, const std::string& device) {
  for (ir::Id id = 0; id < graph.function.size(); ++id) {
    RandomGraph part = graph;
    part.function.results = {id};
    if (category(part.function[id].primitive) == ir::Category::Effect) continue;
    part.function = ir::remove_dead_code(std::move(part.function));
    if (const std::string own = find_fault(part, device); !own.empty())
      return own + ir::to_text(part.function);
  }
  return fault + ir::to_text(graph.function);
}

/// No op gives a running maximum or minimum.
bool can_be_raised(const RandomGraph& graph) {
  return std::ranges::none_of(graph.function.instructions, [](const ir::Instruction& instruction) {
    return name_of(instruction) == "scan.max" || name_of(instruction) == "scan.min";
  });
}

std::vector<NamedTensor> named_arguments(const RandomGraph& graph) {
  std::vector<NamedTensor> inputs;
  for (const Tensor& argument : graph.arguments) inputs.push_back({format("x{}", inputs.size()), argument});
  return inputs;
}

/// A narrower precision changes the results of f32 products, so there each kernel is checked on its own
/// inputs.
std::string find_fault_at(Precision precision, const RandomGraph& graph, const std::string& device) {
  const auto is_product = [](const ir::Instruction& instruction) {
    return instruction.type.dtype == DType::F32 &&
           (instruction.primitive == ir::Primitive::MatMul || instruction.primitive == ir::Primitive::Conv);
  };
  if (!can_be_raised(graph) || std::ranges::none_of(graph.function.instructions, is_product)) return "";
  try {
    const auto engine = std::make_shared<Engine>(ir::raise_to_graph(graph.function),
                                                 open_device(device, {.precision = precision, .threads = 1}));
    const std::optional<Departure> departure = verify_kernels(engine, named_arguments(graph)).departure;
    return departure ? format("at a narrow precision: {}\n{}", departure->difference,
                              ir::to_text(departure->function))
                     : "";
  } catch (const std::exception& error) {
    return format("at a narrow precision: {}\n", error.what());
  }
}

class RandomGraphs : public DeviceTest {
 protected:
  /// Returns the number of seeds.
  static uint64_t expect_no_faults(const std::function<std::string(uint64_t)>& fault_of) {
    const uint64_t first = setting("GRAPHRUN_RANDOM_SEED", 0);
    const uint64_t count = setting("GRAPHRUN_RANDOM_COUNT", GetParam() == "cpu" ? 150 : 20);
    const ScopedVariable no_disk_cache("GRAPHRUN_CACHE_DIR", "/dev/null");
    name_seed_on_crash();
    std::atomic<uint64_t> next = first;
    std::atomic<int> failures = 0;
    const auto work = [&] {
      for (uint64_t seed = next++; seed < first + count && failures < kMostFailuresShown; seed = next++) {
        crash_notice = format("crashed at seed {}\n", seed);
        const std::string fault = fault_of(seed);
        if (fault.empty()) continue;
        ++failures;
        ADD_FAILURE() << "seed " << seed << ": " << fault;
      }
    };
    std::vector<std::jthread> threads(
        setting("GRAPHRUN_RANDOM_THREADS", std::thread::hardware_concurrency()));
    for (std::jthread& thread : threads) thread = std::jthread(work);
    return count;
  }
};

TEST_P(RandomGraphs, AgreeWithTheInterpreter) {
  expect_no_faults([device = GetParam()](uint64_t seed) {
    const RandomGraph graph = random_graph(seed);
    constexpr Precision kNarrow[] = {Precision::F16, Precision::BF16, Precision::TF32};
    const std::string fault = find_fault(graph, device);
    return fault.empty() ? find_fault_at(kNarrow[seed % 3], graph, device)
                         : describe_fault(graph, fault, device);
  });
}

TEST_P(RandomGraphs, AgreeWhenTheirSizesVary) {
  std::atomic<int> graphs = 0;
  std::atomic<int> other_sizes = 0;
  const uint64_t seeds = expect_no_faults([&, device = GetParam()](uint64_t seed) {
    const std::optional<VaryingGraph> varying = with_varying_sizes(random_graph(seed), seed);
    graphs += varying ? 1 : 0;
    return varying ? find_fault(*varying, device, other_sizes) : "";
  });
  RecordProperty("graphs", graphs);
  RecordProperty("other_sizes", other_sizes);
  EXPECT_GE(other_sizes, seeds);
}

INSTANTIATE_TEST_SUITE_P(, RandomGraphs, ::testing::Values("cpu", "cuda"),
                         [](const auto& info) { return info.param; });

// The passes alone, with all of them on. Nothing is compiled, so this covers more graphs than a device can.
TEST(RandomGraphsOptimized, KeepTheirMeaning) {
  const uint64_t first = setting("GRAPHRUN_RANDOM_SEED", 1'000'000);
  for (uint64_t seed = first; seed < first + setting("GRAPHRUN_RANDOM_COUNT", 400); ++seed) {
    const RandomGraph graph = random_graph(seed);
    const ir::Function optimized = ir::optimize(
        graph.function,
        {.fuses_attention = [](std::span<const TensorType>) { return true; }, .packs_conv_taps = true});
    const std::vector<Tensor> actual = ir::interpret(optimized, graph.arguments);
    const std::vector<ir::Estimate> expected =
        ir::estimate(graph.function, graph.arguments, {.rescaled = true});
    for (size_t i = 0; i < expected.size(); ++i) {
      ASSERT_EQ(ir::find_departure(actual.at(i), expected[i]).value_or(""), "")
          << "seed " << seed << "\n"
          << ir::to_text(graph.function) << "became\n"
          << ir::to_text(optimized);
    }
  }
}

// What `graphrun verify` saves of a kernel must mean the same as the kernel.
TEST(RandomGraphsAsModels, KeepTheirMeaning) {
  for (uint64_t seed = 0; seed < setting("GRAPHRUN_RANDOM_COUNT", 150); ++seed) {
    const RandomGraph graph = random_graph(seed);
    if (!can_be_raised(graph)) continue;
    const std::vector<NamedTensor> actual =
        run_graph(ir::raise_to_graph(graph.function), "reference", named_arguments(graph));
    const std::vector<ir::Estimate> expected = ir::estimate(graph.function, graph.arguments, {});
    for (size_t i = 0; i < expected.size(); ++i)
      EXPECT_EQ(ir::find_departure(actual.at(i).tensor, expected[i]).value_or(""), "") << "seed " << seed;
  }
}

TEST(RandomGraphsAsModels, KeepTheTurnBetweenTwoFourierSteps) {
  for (const bool inverse : {false, true}) {
    const OpCase op = op_case("", "dft", {noise({2, 2400, 2})}, {}, {{"inverse", inverse}}, {});
    const ir::Function function = first_stage_of(op.graph(), op.named_inputs());
    ASSERT_NE(ir::to_text(function).find("turns=true"), std::string::npos) << ir::to_text(function);
    const Tensor actual =
        run_graph(ir::raise_to_graph(function), "reference", {{"x0", op.inputs[0]}}).at(0).tensor;
    EXPECT_EQ(ir::find_departure(actual, ir::estimate(function, op.inputs, {}).at(0)).value_or(""), "");
  }
}

// Bounds that left most elements open would let anything pass.
TEST(RandomGraphBounds, PinDownMostResults) {
  double tight_share = 0;
  int results = 0;
  for (uint64_t seed = 0; seed < 100; ++seed) {
    const RandomGraph graph = random_graph(seed);
    for (const ir::Estimate& result : ir::estimate(graph.function, graph.arguments, {.rescaled = true})) {
      const int64_t size = result.value.size();
      const double share = is_half(result.value.dtype()) ? 5e-2 : 1e-4;
      for (int64_t i = 0; i < size; ++i) {
        const double magnitude = std::fmax(std::abs(result.value.at(i).as<double>()), 1);
        if (std::isfinite(result.slack_at(i)) && result.slack_at(i) <= share * magnitude)
          tight_share += 1.0 / static_cast<double>(size);
      }
      results += size > 0 ? 1 : 0;
    }
  }
  RecordProperty("tight_share", format("{:.3f}", tight_share / results));
  EXPECT_GT(tight_share / results, 0.9);
}

}  // namespace
}  // namespace graphrun::test
