// The simulator stands in for a GPU in other tests, so it has to get right, and to catch, what they rely on.
#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "graph/element.h"
#include "runtime/cuda/platform/scratch_buffer.h"
#include "tests/cuda_platform/test_gpu.h"
#include "tests/support/errors.h"

namespace graphrun::cuda {
namespace {

constexpr char kSimulatorKernels[] = R"(
extern "C" __global__ void __launch_bounds__(128) block_sums(float* data, long long factor) {
  __shared__ float partial[4];
  float* totals = (float*)dynamic_shared();
  float sum = data[blockIdx.x * blockDim.x + threadIdx.x];
  for (int flip = 16; flip > 0; flip /= 2) sum += __shfl_xor_sync(~0u, sum, flip);
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = sum;
  __syncthreads();
  if (threadIdx.x == 127) totals[0] = partial[0] + partial[1] + partial[2] + partial[3];
  __syncthreads();
  data[blockIdx.x * blockDim.x + threadIdx.x] = totals[0] * factor;
}
extern "C" __global__ void shuffles(float* data, long long) {
  const float lane = threadIdx.x;
  data[threadIdx.x] = __shfl_down_sync(~0u, lane, 3, 8) + 100 * __shfl_sync(~0u, lane, 1, 16);
}
extern "C" __global__ void halves(float* data, long long) {
  const unsigned k = blockIdx.x * blockDim.x + threadIdx.x;
  data[k] = f16_to_f32(f32_to_f16(data[k]));
}
extern "C" __global__ void unwritten(float* data, long long) {
  __shared__ float never_set[2];
  data[0] = never_set[1];
}
extern "C" __global__ void diverge(float*, long long) {
  if (threadIdx.x < 5) __syncthreads();
}
extern "C" __global__ void store(float* data, long long offset) { *(float4*)(data + offset) = make_float4(1, 2, 3, 4); }
)";

Tensor floats(const std::vector<float>& values) { return Tensor::of({std::ssize(values)}, values); }

class Simulator : public ::testing::Test {
 protected:
  void SetUp() override {
    if (gpu.facts().name != "Simulated GPU") GTEST_SKIP() << "GRAPHRUN_TEST_GPU asks for a real GPU";
  }

  void launch(const char* name, unsigned blocks, unsigned threads, const ScratchBuffer& data,
              long long number = 0, CUstream stream = nullptr) {
    static const CUmodule module = gpu.load_module(gpu.compiler().compile(kSimulatorKernels));
    CUfunction function = nullptr;
    driver.cuModuleGetFunction(&function, module, name);
    CUdeviceptr address = data.address();
    void* parameters[] = {&address, &number};
    driver.cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, sizeof(float), stream, parameters, nullptr);
  }

  const Gpu& gpu = test::test_gpu();
  const Driver& driver = gpu.driver();
  ContextGuard current{gpu};
};

TEST_F(Simulator, ReducesThroughShufflesAndBarriers) {
  std::vector<float> values(256);
  std::iota(values.begin(), values.end(), 0.0F);
  const ScratchBuffer data(driver, floats(values));
  launch("block_sums", 2, 128, data, 2);
  EXPECT_EQ(data.read().to_reals().front(), 127 * 128);
  EXPECT_EQ(data.read().to_reals().back(), 383 * 128);
}

TEST_F(Simulator, KeepsShufflesWithinTheirWidth) {
  const ScratchBuffer data(driver, TensorType{DType::F32, {32}});
  launch("shuffles", 1, 32, data);
  const std::vector<double> got = data.read().to_reals();
  EXPECT_EQ(got[4], 107);
  EXPECT_EQ(got[5], 105);
  EXPECT_EQ(got[16], 1719);
}

TEST_F(Simulator, RoundsHalvesAsTheGraphLayerDoes) {
  std::vector<float> values;
  for (uint32_t bits = 0x32000000; bits < 0x48000000; bits += 0x1f000) {  // many of them are ties
    values.push_back(std::bit_cast<float>(bits | bits << 19 >> 31 << 31));
  }
  const ScratchBuffer data(driver, floats(values));
  launch("halves", values.size(), 1, data);
  for (float& value : values) value = Float16::from(value).widen();
  EXPECT_TRUE(data.read() == floats(values));
}

TEST_F(Simulator, PoisonsWhatNothingWrote) {
  const ScratchBuffer data(driver, TensorType{DType::F32, {2}});
  launch("unwritten", 1, 1, data);
  for (const double value : data.read().to_reals()) EXPECT_TRUE(std::isnan(value));
}

TEST_F(Simulator, ReportsFaultsAndCarriesOn) {
  const ScratchBuffer data(driver, TensorType{DType::F32, {64}});
  const auto fails = [](const char* words, const std::function<void()>& body) {
    return test::fails_with(ErrorKind::DeviceLost, words, body);
  };
  EXPECT_TRUE(
      fails("diverge: a divergent barrier in thread (5,0,0)", [&] { launch("diverge", 1, 32, data); }));
  EXPECT_TRUE(fails("store: a misaligned access", [&] { launch("store", 1, 1, data, 2); }));
  EXPECT_TRUE(fails("store: an access out of bounds", [&] { launch("store", 1, 1, data, 64); }));
  EXPECT_TRUE(
      test::fails_with(ErrorKind::RunFailed, "cuLaunchKernel", [&] { launch("block_sums", 1, 256, data); }));
  launch("store", 1, 1, data, 60);
  EXPECT_EQ(data.read().to_reals().back(), 4);
}

TEST_F(Simulator, RunsCapturedWorkOnlyWhenTheGraphIsLaunched) {
  const ScratchBuffer data(driver, floats(std::vector<float>(128, 1)));
  CUstream stream = nullptr;
  CUgraph graph = nullptr;
  driver.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
  driver.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  launch("block_sums", 1, 128, data, 1, stream);
  driver.cuStreamEndCapture(stream, &graph);
  EXPECT_EQ(data.read(stream).to_reals().front(), 1);

  const CUgraphExec launchable = driver.instantiate(graph);
  driver.cuGraphDestroy(graph);
  driver.cuGraphLaunch(launchable, stream);
  driver.cuGraphLaunch(launchable, stream);
  EXPECT_EQ(data.read(stream).to_reals().front(), 128 * 128);

  driver.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  EXPECT_EQ(driver.cuStreamSynchronize.unchecked(stream), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  EXPECT_EQ(driver.cuStreamEndCapture.unchecked(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  driver.cuGraphExecDestroy(launchable);
  driver.cuStreamDestroy(stream);
}

TEST_F(Simulator, NamesTheCallThatRanOutOfMemory) {
  EXPECT_TRUE(test::fails_with(ErrorKind::OutOfMemory, "cuMemAlloc failed: out of memory (CUDA error 2)",
                               [&] { ScratchBuffer(driver, TensorType{DType::F64, {1 << 30}}); }));
}

TEST_F(Simulator, PassesOnTheCompilersLog) {
  EXPECT_TRUE(
      test::fails_with(ErrorKind::Internal, "kernels.cu:1", [&] { gpu.compiler().compile("nonsense;"); }));
}

}  // namespace
}  // namespace graphrun::cuda
