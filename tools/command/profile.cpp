#include "tools/command/profile.h"

#include <algorithm>
#include <map>

#include "runtime/plan/plan.h"
#include "serialization/json.h"
#include "tools/command/console.h"
#include "tools/command/timing.h"

namespace graphrun::command {
namespace {

constexpr int kTimedLaunches = 9;
constexpr size_t kNodesInTable = 4;

struct LaunchCounter : StepObserver {
  void observe(const Plan&, size_t, std::span<void* const>, const std::function<double()>& run) override {
    run();
    ++launches;
  }

  int64_t launches = 0;
};

/// That of a matmul's or convolution's operands. Other kernels are held against f32 or f64.
DType arithmetic_dtype(const codegen::Kernel& kernel) {
  const bool has_operands = kernel.head && !kernel.head->operands.empty();
  const DType dtype = has_operands ? kernel.buffers[kernel.head->operands[0].buffer].dtype : DType::F32;
  if (has_operands && is_float(dtype)) return dtype;
  return std::ranges::count(kernel.exprs, DType::F64, &codegen::Expr::dtype) > 0 ? DType::F64 : DType::F32;
}

struct KernelTimer : StepObserver {
  void observe(const Plan& plan, size_t index, std::span<void* const>,
               const std::function<double()>& run) override {
    // A loop may outlive the plans of its first iterations, so an address would not do as the key.
    const Step& step = plan.steps[index];
    const std::string key = format("{} {} {}", index, join(step.origins, " "), codegen::to_text(step.kernel));
    const auto [position, is_new] = positions.try_emplace(key, profile.kernels.size());
    std::vector<double> samples(is_new ? kTimedLaunches : 1);
    std::ranges::generate(samples, run);
    if (is_new) {
      profile.kernels.push_back({.kind = kind_of(step.kernel),
                                 .nodes = step.origins,
                                 .dtype = arithmetic_dtype(step.kernel),
                                 .bytes = bytes_moved(step.kernel),
                                 .operations = operation_count(step.kernel),
                                 .microseconds = percentile(samples, 50)});
    }
    ++profile.kernels[position->second].launches;
    profile.launches.push_back(position->second);
  }

  Profile profile;
  std::map<std::string, size_t> positions;
};

double time_in(const KernelProfile& kernel) { return kernel.microseconds * kernel.launches; }

std::string node_list(const KernelProfile& kernel) {
  Texts shown = kernel.nodes;
  if (shown.size() > kNodesInTable) {
    shown.resize(kNodesInTable);
    shown.back() = format("and {} more", kernel.nodes.size() - kNodesInTable + 1);
  }
  return escape(join(shown, ", "));
}

std::string kernel_json(const KernelProfile& kernel) {
  return json::object({{"kind", json::text(kernel.kind)},
                       {"nodes", json::texts(kernel.nodes)},
                       {"launches", std::to_string(kernel.launches)},
                       {"time_us", json::number(kernel.microseconds)},
                       {"bytes", std::to_string(kernel.bytes)},
                       {"operations", std::to_string(kernel.operations)},
                       {"roofline_share", json::number(kernel.roofline_share)},
                       {"bound", json::text(kernel.is_memory_bound ? "memory" : "compute")}});
}

}  // namespace

int64_t count_launches(Caller& caller) {
  LaunchCounter counter;
  caller.run(counter);
  return counter.launches;
}

Profile measure_profile(Caller& caller) {
  KernelTimer timer;
  caller.run(timer);
  return std::move(timer.profile);
}

void compare_with_roofline(Profile& profile, Roofline& roofline) {
  for (KernelProfile& kernel : profile.kernels) {
    profile.bytes_per_microsecond = roofline.bytes_per_microsecond();
    const double moving = kernel.bytes / profile.bytes_per_microsecond;
    const double computing = kernel.operations / roofline.operations_per_microsecond(kernel.dtype);
    kernel.is_memory_bound = moving >= computing;
    if (kernel.microseconds > 0) kernel.roofline_share = std::max(moving, computing) / kernel.microseconds;
  }
}

std::string profile_table(const Profile& profile) {
  std::vector<KernelProfile> kernels = profile.kernels;
  std::ranges::stable_sort(kernels, std::ranges::greater(), time_in);
  double total = 0;
  for (const KernelProfile& kernel : kernels) total += time_in(kernel);

  static constexpr char kRow[] = "{:>9} {:>6} {:>6} {:>9} {:>8} {:>8} {:>8} {:<8} {:<10} {}\n";
  std::string text = format(kRow, "time", "share", "calls", "bytes", "GB/s", "GFLOP/s", "roofline", "bound",
                            "kind", "nodes");
  for (const KernelProfile& kernel : kernels) {
    const auto rate = [&](int64_t count) { return format("{:.1f}", count / kernel.microseconds / 1000); };
    text += format(kRow, duration_text(time_in(kernel)), format("{:.1f}%", 100 * time_in(kernel) / total),
                   kernel.launches, bytes_text(kernel.bytes), rate(kernel.bytes), rate(kernel.operations),
                   format("{:.0f}%", 100 * kernel.roofline_share),
                   kernel.is_memory_bound ? "memory" : "compute", kernel.kind, node_list(kernel));
  }
  return text + format("{:>9} in all; the device's memory moved {:.1f} GB/s in this run\n",
                       duration_text(total), profile.bytes_per_microsecond / 1000);
}

std::string profile_json(const Profile& profile) {
  std::vector<std::string> kernels;
  for (const KernelProfile& kernel : profile.kernels) kernels.push_back(kernel_json(kernel));
  return json::array(kernels);
}

std::string profile_trace(const Profile& profile, const std::string& device) {
  std::vector<std::string> events = {json::object({{"name", json::text("process_name")},
                                                   {"ph", json::text("M")},
                                                   {"pid", "1"},
                                                   {"args", json::object({{"name", json::text(device)}})}})};
  double start = 0;
  for (const size_t position : profile.launches) {
    const KernelProfile& kernel = profile.kernels[position];
    events.push_back(json::object({{"name", json::text(kernel.kind + " " + node_list(kernel))},
                                   {"ph", json::text("X")},
                                   {"pid", "1"},
                                   {"tid", "1"},
                                   {"ts", json::number(start)},
                                   {"dur", json::number(kernel.microseconds)},
                                   {"args", kernel_json(kernel)}}));
    start += kernel.microseconds;
  }
  return json::object({{"traceEvents", json::array(events)}, {"displayTimeUnit", json::text("ns")}}) + "\n";
}

}  // namespace graphrun::command
