#include "tools/command/roofline.h"

#include <limits>

#include "graph/builder.h"
#include "graph/random.h"
#include "runtime/plan/plan.h"
#include "tools/command/client.h"

namespace graphrun::command {
namespace {

struct ProbeSizes {
  int64_t elements;  // of f32, several times the largest cache
  int64_t side;      // of matrices that keep every core busy
};

constexpr ProbeSizes kCpuProbes{1 << 25, 768};
constexpr ProbeSizes kGpuProbes{1 << 26, 4096};
constexpr int kProbeRuns = 5;

/// The best time of the longest step, which leaves out any conversions around it.
struct LongestStep : StepObserver {
  void observe(const Plan&, size_t, std::span<void* const>, const std::function<double()>& run) override {
    double best = std::numeric_limits<double>::infinity();
    for (int i = 0; i < kProbeRuns; ++i) best = std::min(best, run());
    microseconds = std::max(microseconds, best);
  }

  double microseconds = 0;
};

double time_probe(const Arguments& arguments, const TensorType& type,
                  const std::function<Var(Var x, const Tensor& data)>& build) {
  const Tensor data = random_tensor(type, 1);
  GraphBuilder builder;
  builder.output("y", build(builder.placeholder("x", type.dtype, type.shape), data));
  const graphrun_options options = arguments.options();
  const graphrun_model model(builder.finish(), api::open_device_for(&options));
  LongestStep longest;
  Caller(model, "the roofline's probe", {{{"x", data}}, {"y"}}, GRAPHRUN_DEVICE).run(longest);
  return longest.microseconds;
}

ProbeSizes probes_for(const Arguments& arguments) {
  return arguments.device == "cpu" ? kCpuProbes : kGpuProbes;
}

}  // namespace

Roofline::Roofline(const Arguments& arguments, std::string device) : arguments_(arguments) {
  arguments_.device = std::move(device);
}

double Roofline::bytes_per_microsecond() {
  if (!bandwidth_) {
    Arguments exact = arguments_;
    exact.precision = GRAPHRUN_PRECISION_MODEL;
    const TensorType type{DType::F32, {probes_for(exact).elements}};
    bandwidth_ = 2.0 * type.byte_size() / time_probe(exact, type, [](Var x, const Tensor&) { return -x; });
  }
  return *bandwidth_;
}

double Roofline::operations_per_microsecond(DType dtype) {
  if (!arithmetic_.contains(dtype)) {
    const int64_t side = probes_for(arguments_).side;
    const auto square = [](Var x, const Tensor& data) { return matmul(x, x.builder->constant(data)); };
    arithmetic_[dtype] = 2.0 * side * side * side / time_probe(arguments_, {dtype, {side, side}}, square);
  }
  return arithmetic_.at(dtype);
}

}  // namespace graphrun::command
