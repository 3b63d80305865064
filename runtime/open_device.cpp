#include <charconv>

#include "graph/error.h"
#include "graph/log.h"
#include "runtime/cpu/cpu_device.h"
#include "runtime/cuda/cuda_device.h"
#include "runtime/device.h"
#include "runtime/reference_device.h"

namespace graphrun {
namespace {

std::optional<int> cuda_ordinal(std::string_view name) {
  if (name == "cuda") return 0;
  if (!name.starts_with("cuda:")) return std::nullopt;
  int ordinal = -1;
  const char* end = name.data() + name.size();
  const bool is_number = std::from_chars(name.data() + name.find(':') + 1, end, ordinal).ptr == end;
  return is_number && ordinal >= 0 ? std::optional(ordinal) : std::nullopt;
}

std::shared_ptr<Device> open_best_device(const DeviceOptions& options) {
  try {
    std::shared_ptr<Device> gpu = open_cuda_device(0, options);
    log_info("device auto: chose {}, the first GPU", gpu->name());
    return gpu;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::DeviceUnavailable) throw;
    const std::string_view cause = error.what();
    log_info("device auto: chose the CPU. {}", cause.substr(0, cause.find('\n')));
    return open_cpu_device(options);
  }
}

}  // namespace

std::shared_ptr<Device> open_device(std::string_view name, const DeviceOptions& options) {
  if (name == "auto") return open_best_device(options);
  if (name == "cpu") return open_cpu_device(options);
  if (name == "reference") return open_reference_device(options);
  if (const std::optional<int> ordinal = cuda_ordinal(name)) return open_cuda_device(*ordinal, options);
  fail_argument("there is no device {}; the devices are auto, cpu, cuda and cuda:N", quote(name));
}

}  // namespace graphrun
