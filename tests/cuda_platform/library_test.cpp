// The cuBLASLt and cuDNN wrappers. With GRAPHRUN_TEST_GPU=1 these run on a real GPU and NVIDIA's libraries.
#include <gtest/gtest.h>

#include <map>
#include <thread>

#include "graph/error.h"
#include "runtime/cuda/platform/self_check.h"
#include "tests/cuda_platform/test_gpu.h"

namespace graphrun::cuda {
namespace {

constexpr LibraryEpilogue kEpilogues[] = {{},
                                          {.bias = true},
                                          {.bias = true, .activation = Activation::Relu},
                                          {.bias = true, .residual = true, .activation = Activation::Relu}};

TEST(SteadyMethods, AreThoseForAPowerOfTwoOfUnits) {
  const auto steady = [](int64_t m, int64_t unit) {
    return MatmulProblem{.m = m, .m_unit = unit}.steady_m();
  };
  EXPECT_EQ(steady(32 * 3136, 3136), 32 * 3136);
  EXPECT_EQ(steady(7 * 49, 49), 8 * 49);
  EXPECT_EQ(steady(49, 49), 49);
  EXPECT_EQ(steady(300, 1), 256);
  EXPECT_EQ(steady(3, 1), 16);
}

class Libraries : public ::testing::Test {
 protected:
  std::vector<DType> dtypes() const {
    if (gpu.facts().capability < 80 && !is_simulated()) return {DType::F16, DType::F32, DType::F64};
    return {DType::F16, DType::BF16, DType::F32, DType::F64};
  }

  bool is_simulated() const { return gpu.facts().name == "Simulated GPU"; }

  // A real library may decline an epilogue in the rarer dtypes, but nothing else here.
  template <class Problem>
  void check(const KernelLibrary<Problem>* library, const Problem& problem, const std::string& name) {
    ASSERT_NE(library, nullptr);
    const LibraryEpilogue epilogue = problem.epilogue;
    SCOPED_TRACE(format("{} in {}, bias {}, residual {}, activation {}", name, problem.dtype, epilogue.bias,
                        epilogue.residual, static_cast<int>(epilogue.activation)));
    const LibraryCalls calls = library->candidates(problem, 2, 0);
    const bool may_decline = !is_simulated() && (epilogue.bias || epilogue.activation != Activation::None) &&
                             (problem.dtype == DType::BF16 || problem.dtype == DType::F64);
    EXPECT_TRUE(may_decline || !calls.empty());
    for (const auto& call : calls) {
      SCOPED_TRACE(call->name());
      EXPECT_NO_THROW(check_call(gpu, problem, *call));
    }
  }

  const Gpu& gpu = test::test_gpu();
  ContextGuard current{gpu};
};

ConvolutionProblem plain_convolution(Shape input, Shape weights, int64_t padding) {
  const size_t rank = input.size() - 2;
  return {.input = std::move(input),
          .weights = std::move(weights),
          .strides = Integers(rank, 1),
          .dilations = Integers(rank, 1),
          .pad_before = Integers(rank, padding),
          .pad_after = Integers(rank, padding)};
}

TEST_F(Libraries, AKernelRuns) { EXPECT_NO_THROW(check_kernel(gpu)); }

TEST_F(Libraries, MatmulInEveryDtypeAndEpilogue) {
  for (const DType dtype : dtypes()) {
    for (const LibraryEpilogue epilogue : kEpilogues) {
      check(gpu.cublas(), MatmulProblem{.dtype = dtype, .m = 8, .n = 24, .k = 32, .epilogue = epilogue},
            "packed");
    }
  }
  check(gpu.cublas(), MatmulProblem{.m = 8, .n = 24, .k = 32, .epilogue = {.activation = Activation::Relu}},
        "ReLU alone");
  for (const bool bias : {false, true}) {
    const LibraryEpilogue gelu{.bias = bias, .residual = bias, .activation = Activation::Gelu};
    check(gpu.cublas(), MatmulProblem{.dtype = DType::F16, .m = 8, .n = 24, .k = 32, .epilogue = gelu},
          "GELU");
  }
  check(gpu.cublas(), MatmulProblem{.m = 8, .n = 24, .k = 32, .allow_tf32 = true}, "TF32");
}

TEST_F(Libraries, MatmulInEveryLayout) {
  for (const DType dtype : {DType::F16, DType::F32}) {
    for (const int transposes : {0, 1, 2, 3}) {
      const MatmulProblem odd{.dtype = dtype,
                              .m = 5,
                              .n = 7,
                              .k = 11,
                              .transpose_a = (transposes & 1) != 0,
                              .transpose_b = (transposes & 2) != 0};
      check(gpu.cublas(), odd, format("odd sizes, transposes {}", transposes));
      MatmulProblem strided = odd;
      strided.batch = 3;
      strided.a = {.leading = 16, .batch_stride = 201};
      strided.b = {.leading = 12, .batch_stride = 0};
      strided.output = {.leading = 9};
      strided.epilogue = {.residual = true};
      check(gpu.cublas(), strided, format("a batch with gaps and a shared B, transposes {}", transposes));
    }
    check(gpu.cublas(), MatmulProblem{.dtype = dtype, .m = 1, .n = 10, .k = 500, .epilogue = {.bias = true}},
          "one row");
  }
}

TEST_F(Libraries, ConvolutionInEveryDtypeAndEpilogue) {
  ConvolutionProblem problem = plain_convolution({2, 4, 5, 8}, {8, 3, 3, 8}, 1);
  for (const DType dtype : dtypes()) {
    for (const LibraryEpilogue epilogue : kEpilogues) {
      problem.dtype = dtype;
      problem.epilogue = epilogue;
      check(gpu.cudnn(), problem, "3x3");
    }
  }
}

TEST_F(Libraries, ConvolutionInEveryGeometry) {
  std::map<std::string, ConvolutionProblem> problems = {
      {"one axis", plain_convolution({2, 9, 4}, {6, 3, 4}, 1)},
      {"three axes", plain_convolution({1, 3, 4, 5, 4}, {4, 2, 3, 3, 4}, 0)},
      {"pointwise", plain_convolution({1, 3, 3, 16}, {8, 1, 1, 16}, 0)},
      {"three channels", plain_convolution({1, 9, 8, 3}, {8, 5, 5, 3}, 2)},
      {"grouped", plain_convolution({1, 5, 5, 8}, {4, 3, 3, 4}, 1)},
      {"depthwise", plain_convolution({1, 5, 5, 8}, {8, 3, 3, 1}, 1)},
      {"strided and dilated", plain_convolution({1, 9, 10, 8}, {8, 3, 2, 8}, 1)},
      {"uneven padding", plain_convolution({1, 6, 6, 8}, {8, 3, 3, 8}, 0)}};
  problems["grouped"].groups = 2;
  problems["depthwise"].groups = 8;
  problems["strided and dilated"].strides = {2, 3};
  problems["strided and dilated"].dilations = {1, 2};
  problems["uneven padding"].strides = {2, 2};
  problems["uneven padding"].pad_after = {1, 1};
  for (auto& [name, problem] : problems) {
    for (const DType dtype : {DType::F16, DType::F32}) {
      problem.dtype = dtype;
      problem.epilogue = {.bias = true, .activation = Activation::Relu};
      check(gpu.cudnn(), problem, name);
    }
  }
}

TEST_F(Libraries, ConvolutionThroughTheLegacyCalls) {
  constexpr int kFirstLegacyIndex = 1000;
  ConvolutionProblem problem = plain_convolution({2, 4, 5, 8}, {8, 3, 2, 8}, 1);
  for (const LibraryEpilogue epilogue : kEpilogues) {
    problem.epilogue = epilogue;
    const auto call = gpu.cudnn()->prepare(problem, kFirstLegacyIndex);
    ASSERT_NE(call, nullptr);
    EXPECT_TRUE(call->name().starts_with("cuDNN legacy")) << call->name();
    EXPECT_NO_THROW(check_call(gpu, problem, *call));
  }
}

TEST_F(Libraries, AnIndexFindsItsCandidateAgain) {
  const MatmulProblem matmul{.dtype = DType::F16, .m = 64, .n = 64, .k = 64};
  for (const auto& call : gpu.cublas()->candidates(matmul, 3, 0)) {
    EXPECT_EQ(gpu.cublas()->prepare(matmul, call->index())->name(), call->name());
  }
  const ConvolutionProblem convolution = plain_convolution({1, 8, 8, 8}, {8, 3, 3, 8}, 1);
  const LibraryCalls calls = gpu.cudnn()->candidates(convolution, 3, 0);
  EXPECT_EQ(calls.size(), 3);
  for (const auto& call : calls)
    EXPECT_EQ(gpu.cudnn()->prepare(convolution, call->index())->name(), call->name());
}

TEST_F(Libraries, UnfitEnginesArePassedOver) {
  if (!is_simulated()) GTEST_SKIP() << "this knows the order of the simulator's engines";
  ConvolutionProblem problem = plain_convolution({1, 8, 8, 8}, {8, 3, 3, 8}, 1);
  EXPECT_EQ(gpu.cudnn()->prepare(problem)->index(), 4);
  problem.allow_tf32 = true;
  EXPECT_EQ(gpu.cudnn()->prepare(problem)->index(), 3);
}

TEST_F(Libraries, WhatTheyCannotDoIsDeclined) {
  EXPECT_EQ(gpu.cublas()->prepare({.dtype = DType::I32, .m = 4, .n = 4, .k = 4}), nullptr);
  EXPECT_EQ(gpu.cublas()->prepare({.m = 4, .n = 4, .k = 0}), nullptr);
  EXPECT_EQ(gpu.cudnn()->prepare(plain_convolution({0, 4, 4, 2}, {2, 3, 3, 2}, 0)), nullptr);
  EXPECT_EQ(gpu.cudnn()->prepare(plain_convolution({1, 2, 2, 2}, {2, 3, 3, 2}, 0)), nullptr);
  EXPECT_EQ(gpu.cudnn()->prepare(plain_convolution({1, 4, 4, 2}, {2, 1, 1, 2}, -1)), nullptr);
  EXPECT_EQ(gpu.cudnn()->prepare(plain_convolution({1, 2, 2, 2, 2, 2}, {2, 1, 1, 1, 1, 2}, 0)), nullptr);
}

TEST_F(Libraries, ThreadsShareACall) {
  const MatmulProblem matmul{.m = 4, .n = 8, .k = 8, .epilogue = {.bias = true}};
  const ConvolutionProblem convolution = plain_convolution({1, 3, 3, 4}, {4, 3, 3, 4}, 1);
  const auto multiply = gpu.cublas()->prepare(matmul);
  const auto convolve = gpu.cudnn()->prepare(convolution);
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&] {
      for (int round = 0; round < 5; ++round) {
        EXPECT_NO_THROW(check_call(gpu, matmul, *multiply));
        EXPECT_NO_THROW(check_call(gpu, convolution, *convolve));
      }
    });
  }
}

}  // namespace
}  // namespace graphrun::cuda
