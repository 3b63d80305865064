// What a model file or a request can make a process do.
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <future>
#include <iterator>
#include <string>
#include <thread>

#include "tests/api/fixture.h"
#include "tests/support/environment.h"

namespace graphrun::api_test {
namespace {

namespace fs = std::filesystem;

class Limits : public OnDevice {
 protected:
  static Tensors shape_input(const Shape& shape) {
    return {{"shape", Tensor::of({std::ssize(shape)}, shape)}};
  }

  static Var ones_of_given_shape(Graph& g) {
    return g.op("broadcast", {g.constant(Tensor::of({}, Floats{1})), g.placeholder("shape", GRAPHRUN_I64)});
  }

  /// A small result of large values, all of which are constant once the shape is known.
  Model running_total_model() const {
    Graph g;
    g.output("y", g.op("reduce_max", {g.op("cumsum", {ones_of_given_shape(g), g.integers({1})})}));
    return Model(g, options);
  }

  Model products_model(int products) const {
    Graph g;
    const Var ones = ones_of_given_shape(g);
    Var product = ones;
    for (int i = 0; i < products; ++i) product = g.op("tanh", {matmul(product, ones)});
    g.output("y", g.op("reduce_max", {product}));
    return Model(g, options);
  }
};
GRAPHRUN_ON_CPU_AND_CUDA(Limits);

TEST_P(Limits, TheMemoryLimitHoldsForValuesThatAreConstant) {
  options.memory_limit = 16 << 20;
  Context context(running_total_model());
  EXPECT_TRUE(
      fails_with(GRAPHRUN_OUT_OF_MEMORY, "memory limit", [&] { context.run(shape_input({4000, 4000})); }));
  EXPECT_EQ(context.run(shape_input({30, 40})).at("y").to_vector<float>(), Floats{40});
}

TEST_P(Limits, LargeConstantsAreComputedByKernels) {
  options.memory_limit = 24 << 20;  // the interpreter would need 40 MB, since it sums in f64
  EXPECT_EQ(Context(running_total_model()).run(shape_input({2000, 1000})).at("y").to_vector<float>(),
            Floats{1000});
}

TEST_P(Limits, AShapeMayComeFromAConstantThatIsLeftToKernels) {
  options.memory_limit = 24 << 20;
  Graph g;
  const Var totals = g.op("cumsum", {ones_of_given_shape(g), g.integers({1})});
  g.output("y", g.op("nonzero", {g.op("reduce_max", {totals, g.integers({1})})}));
  EXPECT_EQ(Context(Model(g, options)).run(shape_input({2000, 1000})).at("y").shape, (Shape{2000, 1}));
}

TEST_P(Limits, TheMemoryLimitHoldsForOutputsAndWhatIsFolded) {
  options.memory_limit = 1 << 20;
  Graph ones;
  ones.output("y", ones_of_given_shape(ones));
  EXPECT_TRUE(fails_with(GRAPHRUN_OUT_OF_MEMORY, "memory limit",
                         [&] { Context(Model(ones, options)).run(shape_input({1000, 1000})); }));
  EXPECT_TRUE(fails_with(GRAPHRUN_OUT_OF_MEMORY, "memory limit",
                         [&] { Context(running_total_model()).run(shape_input({1000, 1000})); }));
}

TEST_P(Limits, TheMemoryLimitHoldsForLibraryWorkspaces) {
  options.memory_limit = 8 << 20;
  const auto ones = [](const Shape& shape) {
    return Tensor::of(shape, Floats(shape[0] * shape[1] * shape[2] * shape[3], 1));
  };
  Graph g;
  // Not 3 x 3, whose sums Winograd's method would round.
  g.output("y", g.op("conv", {g.placeholder("x", GRAPHRUN_F32), g.constant(ones({72, 32, 3, 2}))}));
  EXPECT_EQ(Context(Model(g, options)).run({{"x", ones({2, 32, 15, 13})}}).at("y").to_vector<float>(),
            Floats(size_t{2} * 72 * 13 * 12, 32 * 3 * 2));
}

using LimitsOnCpu = Limits;
INSTANTIATE_TEST_SUITE_P(, LimitsOnCpu, ::testing::Values("cpu"),
                         [](const auto& info) { return info.param; });

TEST_P(LimitsOnCpu, ABagReadsItsTableInPlaceUnderAMemoryLimit) {
  constexpr int64_t kRows = 100'000;
  constexpr int64_t kWidth = 32;
  constexpr int64_t kLength = 100;
  options.memory_limit = 8 << 20;
  Graph g;
  const Var table = g.constant(Tensor::of({kRows, kWidth}, Floats(kRows * kWidth, 1)));
  const Var rows = g.op("gather", {table, g.placeholder("ids", GRAPHRUN_I64)});
  g.output("y", g.op("reduce_sum", {rows, g.constant(Tensor::of<int64_t>({1}, {1}))}));
  const Tensor ids = Tensor::of({4, kLength}, std::vector<int64_t>(4 * kLength, kRows - 1));
  EXPECT_EQ(Context(Model(g, options)).run({{"ids", ids}}).at("y").to_vector<float>(),
            Floats(4 * kWidth, kLength));
}

TEST_P(LimitsOnCpu, NarrowGroupsStoreNoResultForEachChannelUnderAMemoryLimit) {
  constexpr int64_t kSide = 100;
  constexpr int64_t kChannels = 128;
  constexpr int64_t kFilters = 16;
  constexpr int64_t kDepth = 3 * 3 * kChannels / 8;
  options.memory_limit = 8 << 20;
  Graph g;
  const Var weights = g.constant(Tensor::of({kFilters, kChannels / 8, 3, 3}, Floats(kFilters * kDepth, 1)));
  g.output("y",
           g.op("conv", {g.placeholder("x", GRAPHRUN_F32), weights}, {{"groups", 8}, {"channels_last", 1}}));
  const Tensor x = Tensor::of({1, kSide, kSide, kChannels}, Floats(kSide * kSide * kChannels, 1));
  EXPECT_EQ(Context(Model(g, options)).run({{"x", x}}).at("y").to_vector<float>(),
            Floats((kSide - 2) * (kSide - 2) * kFilters, kDepth));
}

TEST_P(LimitsOnCpu, ALongWindowStoresNoMaximaOfRunsUnderAMemoryLimit) {
  constexpr int64_t kLength = 1 << 19;
  constexpr int64_t kTaps = 201;
  options.memory_limit = 2 << 20;
  Graph g;
  g.output("y", g.op("max_pool", {g.placeholder("x", GRAPHRUN_F32)},
                     {{"window", std::vector<int64_t>{kTaps}}, {"strides", std::vector<int64_t>{2}}}));
  const Tensor x = Tensor::of({1, 1, kLength}, Floats(kLength, 1));
  EXPECT_EQ(Context(Model(g, options)).run({{"x", x}}).at("y").to_vector<float>(),
            Floats((kLength - kTaps) / 2 + 1, 1));
}

/// Cancels at the given call, and counts them.
struct Patience {
  int calls_allowed;
  int calls = 0;

  static int callback(void* self) {
    auto& patience = *static_cast<Patience*>(self);
    return ++patience.calls >= patience.calls_allowed ? 1 : 0;
  }
};

TEST_P(LimitsOnCpu, ARunIsCancelledWithinAKernel) {
  for (const int threads : {1, 2}) {
    options.threads = threads;
    Graph g;
    const Var x = g.placeholder("x", GRAPHRUN_F32);
    g.output("y", g.op("reduce_sum", {g.op("sin", {x * g.placeholder("z", GRAPHRUN_F32)}), g.integers({1})}));
    Context context{Model(g, options)};
    const auto run = [&](int64_t length) {  // one kernel, of length squared sines
      const Floats values(length, 1);
      return context.run({{"x", Tensor::of({length, 1}, values)}, {"z", Tensor::of({1, length}, values)}});
    };
    Patience patience{10};
    context.set_cancel_callback(Patience::callback, &patience);
    EXPECT_TRUE(fails_with(GRAPHRUN_CANCELLED, "cancelled", [&] { run(500'000); }));
    EXPECT_EQ(patience.calls, 10);
    context.set_cancel_callback(nullptr, nullptr);
    EXPECT_NEAR(run(2).at("y").to_vector<float>()[0], 1.68294, 1e-5);
  }
}

TEST_P(LimitsOnCpu, ARunIsCancelledWhileItCompiles) {
  Context context(products_model(5000));
  Patience patience{1};
  context.set_cancel_callback(Patience::callback, &patience);
  EXPECT_TRUE(fails_with(GRAPHRUN_CANCELLED, "cancelled", [&] { context.run(shape_input({1100, 1100})); }));
}

// ThreadSanitizer does not let the child of a process with threads start any.
#if defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define GRAPHRUN_UNDER_TSAN
#endif
#endif
#ifndef GRAPHRUN_UNDER_TSAN
TEST_P(LimitsOnCpu, AChildForkedWhileOthersCompileWorksWithItsThreads) {
  const test::ScopedVariable no_cache("GRAPHRUN_CACHE_DIR", "/dev/null/none");
  options.threads = 2;
  Graph g;
  g.output("y", g.op("reduce_sum", {g.placeholder("x", GRAPHRUN_F32) * 2, g.integers({1})}));
  const Model model(g, options);
  const auto answers_rightly = [&](int64_t columns) {
    constexpr int64_t kRows = 2000;
    const Tensor x = Tensor::of({kRows, columns}, Floats(kRows * columns, 1));
    return Context(model).run({{"x", x}}).at("y").to_vector<float>() ==
           Floats(kRows, 2.0F * static_cast<float>(columns));
  };

  constexpr int64_t kFirstColumns = 200;
  ASSERT_TRUE(answers_rightly(kFirstColumns));
  std::atomic<int64_t> compiling = kFirstColumns;
  std::atomic<bool> is_done = false;
  std::future<void> compiler = std::async(std::launch::async, [&] {
    while (!is_done && compiling < 2 * kFirstColumns) EXPECT_TRUE(answers_rightly(++compiling));
  });
  for (int turn = 0; turn < 20; ++turn) {
    const pid_t child = ::fork();
    if (child == 0) {
      ::alarm(30);
      const bool is_right = answers_rightly(compiling);  // the very shape that the parent was compiling
      const auto threads = std::distance(fs::directory_iterator("/proc/self/task"), fs::directory_iterator());
      std::_Exit(!is_right ? 1 : threads != 2 ? 2 : 0);
    }
    int status = -1;
    ::waitpid(child, &status, 0);
    EXPECT_EQ(status, 0) << "turn " << turn;
  }
  is_done = true;
}
#endif

class ModelFile : public OnDevice {
 protected:
  static constexpr int64_t kSide = 128;

  void TearDown() override { fs::remove(path); }

  /// y = x w, and z = x + the same weights, which a kernel reads where they lie.
  static std::string contents_with(float weight, const fs::path& scratch) {
    Graph g;
    const Var x = g.placeholder("x", GRAPHRUN_F32);
    const Var w = g.variable("w", Tensor::of({kSide, kSide}, Floats(kSide * kSide, weight)));
    g.output("y", matmul(x, w));
    g.output("z", x + w);
    g.save(scratch);
    std::ifstream file(scratch, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
  }

  static float last_of(const Model& model, const std::string& output) {
    const Tensor x = Tensor::of({1, kSide}, Floats(kSide, 1));
    return Context(model).run({{"x", x}}, {output}).at(output).to_vector<float>().back();
  }

  void overwrite(const std::string& contents) const { std::ofstream(path, std::ios::binary) << contents; }

  void expect_answers_to_stay() {
    const std::string other = contents_with(5, path);
    contents_with(2, path);
    const Model model(path.string(), options);
    const Model not_yet_run(path.string(), options);
    EXPECT_EQ(last_of(model, "z"), 3);
    for (const std::string& contents : {other, std::string("short")}) {
      overwrite(contents);
      EXPECT_EQ(last_of(model, "z"), 3);
      EXPECT_EQ(last_of(model, "y"), 2 * kSide);
    }
    EXPECT_EQ(last_of(not_yet_run, "y"), 2 * kSide);
  }

  const fs::path path =
      fs::temp_directory_path() / ("graphrun-replaced-" + std::to_string(::getpid()) + ".fb");
};
GRAPHRUN_ON_CPU_AND_CUDA(ModelFile);

TEST_P(ModelFile, MayBeOverwrittenOrCutShort) { expect_answers_to_stay(); }

TEST_P(ModelFile, MayBeOverwrittenWhereThereIsNoTemporaryFolder) {
  if (GetParam() != "cpu") GTEST_SKIP() << "a GPU's compiler may need the folder";
  const test::ScopedVariable no_folder("TMPDIR", "/nonexistent");
  expect_answers_to_stay();
}

TEST_P(ModelFile, IsMappedInPlaceOnlyIfThatIsAskedFor) {
  contents_with(2, path);
  for (const bool maps : {false, true}) {
    options.map_files = maps ? 1 : 0;
    const Model model(path.string(), options);
    std::ifstream mappings("/proc/self/maps");
    const std::string text(std::istreambuf_iterator<char>(mappings), {});
    EXPECT_EQ(text.find(path.filename()) != std::string::npos, maps);
    EXPECT_EQ(last_of(model, "z"), 3);
  }
}

}  // namespace
}  // namespace graphrun::api_test
