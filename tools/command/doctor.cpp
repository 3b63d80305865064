#include "runtime/cuda/platform/doctor.h"

#include <cstdlib>

#include "graph/builder.h"
#include "graph/compare.h"
#include "graph/error.h"
#include "graph/random.h"
#include "runtime/execution/executor.h"
#include "tools/command/console.h"
#include "tools/command/subcommands.h"

namespace graphrun::command {
namespace {

void check_generated_kernels(int ordinal, cuda::LibraryKind missing) {
  setenv("GRAPHRUN_CACHE_DIR", "/dev/null",
         /*overwrite=*/1);  // the doctor changes nothing, not even the cache
  const bool is_matmul = missing == cuda::LibraryKind::CublasLt;
  const Tensor input = random_tensor({DType::F32, is_matmul ? Shape{32, 64} : Shape{2, 8, 10, 10}}, 1);
  const Tensor weights = random_tensor({DType::F32, is_matmul ? Shape{64, 48} : Shape{16, 8, 3, 3}}, 2);
  const auto result_on = [&](const std::string& device) {
    GraphBuilder g;
    g.output("y", g.op(is_matmul ? "matmul" : "conv", {g.placeholder("x", DType::F32), g.constant(weights)}));
    Executor executor(std::make_shared<Engine>(g.finish(), open_device(device)));
    return executor.run({{"x", input}}, {"y"}).front().tensor;
  };
  const auto difference = find_difference(result_on(format("cuda:{}", ordinal)), result_on("reference"),
                                          Tolerance::usual_for(DType::F32));
  if (difference) fail(ErrorKind::RunFailed, "wrong result: {}", *difference);
}

}  // namespace

ExitCode examine_machine(const Arguments& arguments) {
  const cuda::DoctorReport report = cuda::run_doctor(check_generated_kernels);
  write_result(arguments.json ? report.json : report.text);
  return report.usable ? kSuccess : kDeviceUnavailable;
}

}  // namespace graphrun::command
