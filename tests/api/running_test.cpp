#include <sys/mman.h>

#include <cstring>
#include <optional>
#include <utility>

#include "tests/api/fixture.h"

namespace graphrun::api_test {
namespace {

Floats product_of(const Floats& left, const Floats& right, size_t depth) {
  const size_t columns = right.size() / depth;
  Floats product(left.size() / depth * columns);
  for (size_t i = 0; i < product.size(); ++i) {
    for (size_t k = 0; k < depth; ++k)
      product[i] += left[i / columns * depth + k] * right[k * columns + i % columns];
  }
  return product;
}

class Running : public OnDevice {};

// On a GPU both lengths run one kernel, and the second needs more shared memory.
TEST_P(Running, AttendsToManyKeysAfterFew) {
  for (const int64_t head : {64, 128}) {
    Graph g;
    const Var x = g.placeholder("x", GRAPHRUN_F32, Shape{1, GRAPHRUN_UNKNOWN_DIM, head});
    const Var narrow = g.op("cast", {x}, {{"to", "f16"}});
    const Var attended = g.op("attention", {narrow, narrow, narrow}, {{"heads", 1}, {"kv_heads", 1}});
    g.output("y", g.op("cast", {attended}, {{"to", "f32"}}));
    Context context(Model(g, options));
    for (const int64_t length : {8, 256, 16}) {
      const Floats ones(length * head, 1);
      EXPECT_EQ(context.run({{"x", Tensor::of({1, length, head}, ones)}}).at("y").to_vector<float>(), ones);
    }
  }
}

// On Hopper the larger batches share a kernel for tensor cores, and the small one has another.
TEST_P(Running, MultipliesWholeNumbersExactlyAtAnyBatch) {
  constexpr int64_t kDepth = 36;
  constexpr int64_t kColumns = 250;
  const auto whole_numbers = [](int64_t count, int64_t period) {
    Floats values(count);
    for (int64_t i = 0; i < count; ++i) values[i] = static_cast<float>(i * 7 % period - 100);
    return values;
  };
  const Floats weights = whole_numbers(kDepth * kColumns, 211);
  Graph g;
  const Var x = g.placeholder("x", GRAPHRUN_F32, Shape{GRAPHRUN_UNKNOWN_DIM, kDepth});
  g.output("y", g.op("matmul", {x, g.constant(Tensor::of({kDepth, kColumns}, weights))}));
  Context context(Model(g, options));
  for (const int64_t rows : {9, 2500, 2301}) {
    const Floats inputs = whole_numbers(rows * kDepth, 1009);
    const Floats expected = product_of(inputs, weights, kDepth);
    EXPECT_EQ(context.run({{"x", Tensor::of({rows, kDepth}, inputs)}}).at("y").to_vector<float>(), expected)
        << rows;
  }
}

// On Hopper the first shape has tiles of its own, and later ones share theirs.
TEST_P(Running, MultipliesHalvesExactlyAtAnyBatch) {
  constexpr int64_t kDepth = 72;
  constexpr int64_t kColumns = 136;
  const auto small_numbers = [](int64_t count, int64_t period) {
    Floats values(count);
    for (int64_t i = 0; i < count; ++i) values[i] = static_cast<float>(i * 7 % period % 9 - 4);
    return values;
  };
  const Floats weights = small_numbers(kDepth * kColumns, 211);
  Graph g;
  const auto as = [&](const char* dtype, Var x) { return g.op("cast", {x}, {{"to", dtype}}); };
  const Var x = g.placeholder("x", GRAPHRUN_F32, Shape{GRAPHRUN_UNKNOWN_DIM, kDepth});
  const Var right = as("f16", g.constant(Tensor::of({kDepth, kColumns}, weights)));
  g.output("y", as("f32", g.op("matmul", {as("f16", x), right})));
  Context context(Model(g, options));
  for (const int64_t rows : {3000, 9, 2900, 8001, 130}) {
    const Floats inputs = small_numbers(rows * kDepth, 1009);
    const Floats expected = product_of(inputs, weights, kDepth);
    EXPECT_EQ(context.run({{"x", Tensor::of({rows, kDepth}, inputs)}}).at("y").to_vector<float>(), expected)
        << rows;
  }
}

GRAPHRUN_ON_CPU_AND_CUDA(Running);

Floats floats_of(const graphrun_tensor& result) {
  return Tensor{result.dtype, Shape(result.shape, result.shape + result.rank), result.data}
      .to_vector<float>();
}

/// Copies to the device, into `destination` or else into new memory.
Tensor to_device(Context& context, const Floats& values, const Tensor* destination = nullptr) {
  if (destination == nullptr) return context.run({{"x", pairs(values)}}, {"x"}, GRAPHRUN_DEVICE).at("x");
  std::vector<graphrun_output> outputs = {
      {"x", GRAPHRUN_DEVICE, const_cast<void*>(destination->data), destination->byte_size()}};
  context.run_into({{"x", pairs(values)}}, outputs);
  return *destination;
}

Floats to_host(Context& context, const Tensor& tensor) {
  return context.run({{"x", tensor}}, {"x"}).at("x").to_vector<float>();
}

TEST_P(Running, AZeroedOutputIsTheDefaultOne) {
  Context context(affine_model());
  const Tensor input = pairs({1, 2});
  const graphrun_tensor x = input.get("x");
  graphrun_output y{};
  check(graphrun_run(context.get(), &x, 1, &y, 1));
  EXPECT_STREQ(y.result.name, "y");
  EXPECT_EQ(floats_of(y.result), (Floats{3, 5}));
}

TEST_P(Running, KeptResultsOutliveLaterRunsTheContextAndTheModel) {
  std::optional<Context> context(affine_model());
  const Tensors first = context->run({{"x", pairs({1, 2})}}, {"y", "doubled"});
  const Tensors second = context->run({{"x", pairs({3, 4})}});
  context->trim();
  context.reset();
  EXPECT_EQ(first.at("y").to_vector<float>(), (Floats{3, 5}));
  EXPECT_EQ(first.at("doubled").to_vector<float>(), (Floats{2, 4}));
  EXPECT_EQ(second.at("y").to_vector<float>(), (Floats{7, 9}));
}

TEST_P(Running, AResultCanBeTheNextInput) {
  for (const graphrun_memory memory : {GRAPHRUN_HOST, GRAPHRUN_DEVICE}) {
    Context context(affine_model());
    const Tensor start = pairs({0, 1});
    graphrun_output y{.memory = memory, .result = start.get("x")};
    for (int turn = 0; turn < 4; ++turn) {
      graphrun_tensor x = y.result;
      x.name = "x";
      if (turn == 3) y.memory = GRAPHRUN_HOST;
      check(graphrun_run(context.get(), &x, 1, &y, 1));
    }
    EXPECT_EQ(floats_of(y.result), (Floats{15, 31}));
  }
}

TEST_P(Running, WritesToTheCallersBufferAndNoFurther) {
  Context context(affine_model());
  Floats buffer(4, -1);
  std::vector<graphrun_output> outputs = {{"y", GRAPHRUN_HOST, &buffer[1], 2 * sizeof(float)}};
  context.run_into({{"x", pairs({1, 2})}}, outputs);
  EXPECT_TRUE(fails_with(GRAPHRUN_INVALID_ARGUMENT, "needs 16 bytes, but its buffer has 8",
                         [&] { context.run_into({{"x", pairs({5, 6, 7, 8})}}, outputs); }));
  EXPECT_EQ(buffer, (Floats{-1, 3, 5, -1}));
}

TEST_P(Running, NeverWritesToAnInput) {
  constexpr size_t kPage = 4096;
  void* page = ::mmap(nullptr, kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  std::memcpy(page, Floats{1, 2}.data(), 2 * sizeof(float));
  ASSERT_EQ(::mprotect(page, kPage, PROT_READ), 0);
  const Tensors results = Context(affine_model()).run({{"x", {GRAPHRUN_F32, {1, 2}, page}}}, {"x", "y"});
  ::munmap(page, kPage);
  EXPECT_EQ(results.at("x").to_vector<float>(), (Floats{1, 2}));
  EXPECT_EQ(results.at("y").to_vector<float>(), (Floats{3, 5}));
}

TEST_P(Running, AReplayedPlanSeesNewContentsAndNewAddresses) {
  options.no_fusion = 1;  // a plan of one kernel is launched as it is, and never recorded
  const Model model = affine_model();
  Context context(model);
  Context copier(model);
  const Tensor places[] = {to_device(copier, {0, 0}), to_device(copier, {0, 0}), to_device(copier, {0, 0})};
  for (int turn = 0; turn < 30; ++turn) {
    const auto value = static_cast<float>(turn);
    const Tensor x = to_device(copier, {value, -value}, &places[turn / 5 % 3]);
    const Tensor y = context.run({{"x", x}}, {}, GRAPHRUN_DEVICE).at("y");
    ASSERT_EQ(to_host(copier, y), (Floats{2 * value + 1, 1 - 2 * value})) << turn;
    ASSERT_EQ(to_host(copier, x), (Floats{value, -value})) << turn;
  }
}

TEST_P(Running, ContextsOnOneStreamSeeEachOthersResults) {
  options.no_fusion = 1;
  const Model model = affine_model();
  Context first(model);
  Context second(model);
  void* const kPerThreadStream = reinterpret_cast<void*>(2);  // cudaStreamPerThread
  for (void* stream : {static_cast<void*>(nullptr), kPerThreadStream, GRAPHRUN_OWN_STREAM}) {
    first.set_stream(stream);
    second.set_stream(stream);
    Tensor x = to_device(first, {0, 1});
    for (int turn = 0; turn < 10; ++turn) {
      x = (turn % 2 == 0 ? second : first).run({{"x", x}}, {}, GRAPHRUN_DEVICE).at("y");
    }
    EXPECT_EQ(to_host(second, x), (Floats{1023, 2047}));
    first.synchronize();
  }
}

TEST_P(Running, ABadRequestIsNamedAndLeavesTheContextUsable) {
  Context context(affine_model());
  const Floats values(8, 1);
  const int64_t shape[] = {1, 2};
  const int64_t negative[] = {-1, 2};
  const int64_t huge[] = {INT64_MAX, 2};
  const graphrun_tensor good = {"x", GRAPHRUN_F32, GRAPHRUN_HOST, 2, shape, values.data()};
  const auto with = [&](auto field, auto value) {
    graphrun_tensor changed = good;
    changed.*field = value;
    return std::vector{changed};
  };
  const std::pair<std::vector<graphrun_tensor>, const char*> requests[] = {
      {{}, "input 'x' (f32[?,2]) is missing"},
      {{good, good}, "input 'x' is given twice"},
      {with(&graphrun_tensor::name, "z"), "there is no input 'z'; the model's inputs are: 'x'"},
      {with(&graphrun_tensor::name, nullptr), "the name of an input is null"},
      {with(&graphrun_tensor::dtype, GRAPHRUN_I32), "input 'x': expected f32[?,2], found i32[1,2]"},
      {with(&graphrun_tensor::dtype, 99), "input 'x': 99 is not a dtype"},
      {with(&graphrun_tensor::memory, 7), "input 'x': 7 is not a kind of memory"},
      {with(&graphrun_tensor::rank, 1), "expected f32[?,2], found f32[1]"},
      {with(&graphrun_tensor::rank, 1000), "input 'x': rank 1000 is over the limit"},
      {with(&graphrun_tensor::shape, nullptr), "input 'x': the shape is null"},
      {with(&graphrun_tensor::shape, negative), "input 'x': "},
      {with(&graphrun_tensor::shape, huge), "input 'x': "},
      {with(&graphrun_tensor::data, nullptr), "input 'x': its address is null"},
  };
  for (const auto& request : requests) {
    graphrun_output y{};
    const auto run = [&] {
      check(graphrun_run(context.get(), request.first.data(), request.first.size(), &y, 1));
    };
    EXPECT_TRUE(fails_with(GRAPHRUN_INVALID_ARGUMENT, request.second, run));
    check(graphrun_run(context.get(), &good, 1, &y, 1));
    EXPECT_EQ(floats_of(y.result), (Floats{3, 3}));
  }
  EXPECT_TRUE(fails_with(GRAPHRUN_INVALID_ARGUMENT, "there is no value 'z'",
                         [&] { context.run({{"x", pairs({1, 2})}}, {"z"}); }));
  graphrun_output two[2]{};
  EXPECT_TRUE(fails_with(GRAPHRUN_INVALID_ARGUMENT, "output 1 has no name",
                         [&] { check(graphrun_run(context.get(), &good, 1, two, 2)); }));
}

TEST_P(Running, AFailedAssertionIsARunFailure) {
  Graph g;
  const Var x = g.placeholder("x", GRAPHRUN_F32);
  const Var positive = g.op("greater", {x, g.scalar_like(x, 0)});
  g.output("y", g.op("assert", {positive, x + 1}, {{"message", "x must be positive"}}));
  Context context{Model(g, options)};
  for (const graphrun_memory memory : {GRAPHRUN_HOST, GRAPHRUN_DEVICE}) {
    EXPECT_TRUE(fails_with(GRAPHRUN_RUN_FAILED, "x must be positive",
                           [&] { context.run({{"x", pairs({1, -1})}}, {}, memory); }));
    EXPECT_EQ(context.run({{"x", pairs({1, 2})}}).at("y").to_vector<float>(), (Floats{2, 3}));
  }
}

TEST_P(Running, TheMemoryLimitIsAnErrorThatCanBeRecoveredFrom) {
  options.memory_limit = 1 << 20;
  Context context(affine_model());
  EXPECT_TRUE(fails_with(GRAPHRUN_OUT_OF_MEMORY, "the memory limit of 1048576 bytes",
                         [&] { context.run({{"x", pairs(Floats(1 << 19))}}); }));
  EXPECT_EQ(context.run({{"x", pairs({1, 2})}}).at("y").to_vector<float>(), (Floats{3, 5}));
}

TEST_P(Running, AfterWarmUpARunHasNothingToCompile) {
  Context context(affine_model());
  int messages = 0;
  const auto count = [](void* user, graphrun_log_level, const char*) { ++*static_cast<int*>(user); };
  graphrun_set_log_callback(count, &messages, GRAPHRUN_LOG_DEBUG);
  context.warm_up({{"x", {GRAPHRUN_F32, {3, 2}}}});
  const int while_compiling = std::exchange(messages, 0);
  const Tensors results = context.run({{"x", pairs({1, 2, 3, 4, 5, 6})}});
  graphrun_set_log_callback(nullptr, nullptr, GRAPHRUN_LOG_DEBUG);
  EXPECT_GT(while_compiling, 0);
  EXPECT_EQ(messages, 0);
  EXPECT_EQ(results.at("y").to_vector<float>(), (Floats{3, 5, 7, 9, 11, 13}));
}

}  // namespace
}  // namespace graphrun::api_test
