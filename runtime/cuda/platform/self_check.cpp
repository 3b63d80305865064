#include "runtime/cuda/platform/self_check.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "graph/compare.h"
#include "graph/error.h"
#include "graph/random.h"
#include "runtime/cuda/platform/scratch_buffer.h"

namespace graphrun::cuda {
namespace {

constexpr char kCheckKernel[] = R"(
extern "C" __global__ void mirrored_exp(float* data) {
  __shared__ float staged[64];
  staged[threadIdx.x] = expf(data[threadIdx.x]);
  __syncthreads();
  data[threadIdx.x] = staged[63 - threadIdx.x];
}
)";

// Marks an element of the output that lies between rows or matrices, and must stay as it was.
constexpr double kUntouched = std::numeric_limits<double>::quiet_NaN();

template <class Handle>
using DriverOwned = std::unique_ptr<std::remove_pointer_t<Handle>, CUresult (*)(Handle)>;

// A few roundings of the largest element. f32's is a tenth of what TF32 would need, so that it cannot slip
// in.
Tolerance check_tolerance(DType dtype, bool allow_tf32) {
  if (dtype == DType::F64) return {.of_largest = 1e-13};
  if (dtype == DType::F32 && !allow_tf32) return {.of_largest = 2e-5};
  return {.of_largest = dtype == DType::BF16 ? 1.6e-2 : 2e-3};
}

void require_close(const Tensor& actual, const std::vector<double>& expected, Tolerance tolerance) {
  if (const auto difference =
          find_difference(actual, Tensor::of(actual.shape(), expected).cast(actual.dtype()), tolerance)) {
    fail(ErrorKind::RunFailed, "wrong result: {}", *difference);
  }
}

// Random operands, as flat arrays on the host and on the device.
class Trial {
 public:
  struct Operand {
    Operand(const Driver& driver, const Tensor& tensor) : host(tensor.to_reals()), device(driver, tensor) {}

    std::vector<double> host;
    ScratchBuffer device;
  };

  Trial(const Gpu& gpu, DType dtype, int64_t input_size, int64_t weights_size, int64_t bias_size,
        int64_t output_size)
      : driver_(gpu.driver()),
        output_type_{dtype, {output_size}},
        input_(driver_, random_tensor({dtype, {input_size}}, 1)),
        weights_(driver_, random_tensor({dtype, {weights_size}}, 2)),
        bias_(driver_, random_tensor({dtype, {bias_size}}, 3)),
        residual_(driver_, random_tensor(output_type_, 4)),
        expected_(output_size, kUntouched) {}

  double product(int64_t input, int64_t weight) const { return input_.host[input] * weights_.host[weight]; }

  void expect(int64_t position, int64_t column, double sum, LibraryEpilogue epilogue) {
    if (epilogue.bias) sum += bias_.host[column];
    if (epilogue.residual) sum += residual_.host[position];
    if (epilogue.activation == Activation::Relu) sum = std::max(sum, 0.0);
    if (epilogue.activation == Activation::Gelu) sum *= std::erfc(-sum / std::numbers::sqrt2) / 2;
    expected_[position] = sum;
  }

  void run(const LibraryCall& call, Tolerance tolerance) const {
    CUstream stream = nullptr;
    driver_.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
    const DriverOwned<CUstream> owned_stream(stream, driver_.cuStreamDestroy.unchecked);
    const ScratchBuffer workspace(driver_, Tensor::full({DType::U8, {call.workspace_size()}}, 0xff));
    const auto launch_into = [&](const ScratchBuffer& output) {
      call.launch({input_.device.address(), weights_.device.address(), bias_.device.address(),
                   residual_.device.address(), output.address()},
                  workspace.address(), stream);
    };

    const ScratchBuffer direct(driver_, Tensor::full(output_type_, kUntouched));
    launch_into(direct);
    require_close(direct.read(stream), expected_, tolerance);

    const ScratchBuffer replayed(driver_, Tensor::full(output_type_, kUntouched));
    CUgraph graph = nullptr;
    driver_.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    try {
      launch_into(replayed);
    } catch (const Error&) {
      driver_.cuStreamEndCapture.unchecked(stream, &graph);
      throw;
    }
    driver_.cuStreamEndCapture(stream, &graph);
    const DriverOwned<CUgraph> owned_graph(graph, driver_.cuGraphDestroy.unchecked);
    const DriverOwned<CUgraphExec> launchable(driver_.instantiate(graph),
                                              driver_.cuGraphExecDestroy.unchecked);
    driver_.cuGraphLaunch(launchable.get(), stream);
    if (replayed.read(stream) != direct.read(stream))
      fail(ErrorKind::RunFailed, "a second launch gave other bits");
  }

 private:
  const Driver& driver_;
  TensorType output_type_;
  Operand input_;
  Operand weights_;
  Operand bias_;
  Operand residual_;
  std::vector<double> expected_;
};

// Finds the elements of a batch of matrices in its flat array.
struct MatrixIndexer {
  MatrixIndexer(MatrixLayout layout, int64_t batch, int64_t rows, int64_t columns, bool transposed)
      : batch_step(layout.batch_stride) {
    const int64_t leading = layout.leading != 0 ? layout.leading : transposed ? rows : columns;
    (transposed ? column_step : row_step) = leading;
    size = (*this)(batch - 1, rows - 1, columns - 1) + 1;
  }

  int64_t operator()(int64_t matrix, int64_t row, int64_t column) const {
    return matrix * batch_step + row * row_step + column * column_step;
  }

  int64_t batch_step;
  int64_t row_step = 1;
  int64_t column_step = 1;
  int64_t size = 0;
};

Integers coordinates_of(int64_t position, const Shape& shape) {
  Integers coordinates(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; position /= shape[axis])
    coordinates[axis] = position % shape[axis];
  return coordinates;
}

// The input element under the weight at `tap` for the output at `at`, or nothing if that is padding.
std::optional<int64_t> convolved_input(const ConvolutionProblem& problem, const Integers& at,
                                       const Integers& tap) {
  int64_t position = at.front();
  for (size_t axis = 0; axis < problem.strides.size(); ++axis) {
    const int64_t coordinate = at[axis + 1] * problem.strides[axis] +
                               tap[axis + 1] * problem.dilations[axis] - problem.pad_before[axis];
    if (coordinate < 0 || coordinate >= problem.input[axis + 1]) return std::nullopt;
    position = position * problem.input[axis + 1] + coordinate;
  }
  const int64_t group = at.back() / (problem.weights.front() / problem.groups);
  return position * problem.input.back() + group * problem.weights.back();
}

}  // namespace

void check_kernel(const Gpu& gpu) {
  constexpr int kThreads = 64;
  const ContextGuard current(gpu);
  const Driver& driver = gpu.driver();
  const DriverOwned<CUmodule> module(gpu.load_module(gpu.compiler().compile(kCheckKernel)),
                                     driver.cuModuleUnload.unchecked);
  CUfunction function = nullptr;
  driver.cuModuleGetFunction(&function, module.get(), "mirrored_exp");

  const Tensor input = random_tensor({DType::F32, {kThreads}}, 1);
  const ScratchBuffer data(driver, input);
  CUdeviceptr address = data.address();
  void* parameters[] = {&address};
  driver.cuLaunchKernel(function, 1, 1, 1, kThreads, 1, 1, 0, nullptr, parameters, nullptr);
  std::vector<double> expected;
  for (int k = kThreads - 1; k >= 0; --k) expected.push_back(std::exp(input.at(k).as<double>()));
  require_close(data.read(), expected, check_tolerance(DType::F32, /*allow_tf32=*/false));
}

void check_call(const Gpu& gpu, const MatmulProblem& problem, const LibraryCall& call) {
  const ContextGuard current(gpu);
  const MatrixIndexer a(problem.a, problem.batch, problem.m, problem.k, problem.transpose_a);
  const MatrixIndexer b(problem.b, problem.batch, problem.k, problem.n, problem.transpose_b);
  const MatrixIndexer output(problem.output_layout(), problem.batch, problem.m, problem.n,
                             /*transposed=*/false);
  Trial trial(gpu, problem.dtype, a.size, b.size, problem.n, output.size);
  for (int64_t matrix = 0; matrix < problem.batch; ++matrix) {
    for (int64_t row = 0; row < problem.m; ++row) {
      for (int64_t column = 0; column < problem.n; ++column) {
        double sum = 0;
        for (int64_t k = 0; k < problem.k; ++k) sum += trial.product(a(matrix, row, k), b(matrix, k, column));
        trial.expect(output(matrix, row, column), column, sum, problem.epilogue);
      }
    }
  }
  trial.run(call, check_tolerance(problem.dtype, problem.allow_tf32));
}

void check_call(const Gpu& gpu, const ConvolutionProblem& problem, const LibraryCall& call) {
  const ContextGuard current(gpu);
  const Shape output = problem.output_shape();
  const int64_t channels = problem.weights.back();
  const int64_t filter_size = element_count(problem.weights) / output.back();
  const int64_t output_size = element_count(output);
  Trial trial(gpu, problem.dtype, element_count(problem.input), element_count(problem.weights), output.back(),
              output_size);
  for (int64_t position = 0; position < output_size; ++position) {
    const Integers at = coordinates_of(position, output);
    double sum = 0;
    for (int64_t weight = at.back() * filter_size; weight < (at.back() + 1) * filter_size;
         weight += channels) {
      const std::optional<int64_t> input =
          convolved_input(problem, at, coordinates_of(weight, problem.weights));
      for (int64_t channel = 0; input && channel < channels; ++channel)
        sum += trial.product(*input + channel, weight + channel);
    }
    trial.expect(position, at.back(), sum, problem.epilogue);
  }
  trial.run(call, check_tolerance(problem.dtype, problem.allow_tf32));
}

}  // namespace graphrun::cuda
