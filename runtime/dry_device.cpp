#include "runtime/dry_device.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "codegen/cpu/target.h"
#include "runtime/host_stream.h"
#include "runtime/plan/plan.h"

namespace graphrun {
namespace {

constexpr int64_t kMostDryMemory = 1 << 30;

struct DryLaunch : Executable {
  DryLaunch(const ir::Function& function, ir::Sizes sizes) {
    for (const ir::Id id : function.results)
      results.push_back({function[id].type.dtype, function[id].dims().evaluate(sizes)});
  }

  std::vector<TensorType> results;
};

class DryPlan : public Executable {
 public:
  explicit DryPlan(Plan plan) : plan_(std::move(plan)) {}

  const Plan* plan() const override { return &plan_; }
  std::shared_ptr<const Executable> bind(ir::Sizes sizes) const override {
    return std::make_shared<DryLaunch>(plan_.function, sizes);
  }

 private:
  const Plan plan_;
};

class DryStream : public HostStream {
 public:
  DryStream(std::shared_ptr<Device> device, int filling) : HostStream(std::move(device)), filling_(filling) {}

  void launch(const std::shared_ptr<const Executable>& executable,
              std::span<void* const> arguments) override {
    const std::vector<TensorType>& results = static_cast<const DryLaunch&>(*executable).results;
    for (auto address = arguments.end() - std::ssize(results); const TensorType& type : results) {
      const Scalar value(int64_t{type.dtype == DType::Bool ? 0 : filling_});
      visit_dtype(type.dtype,
                  [&]<class T>() { std::fill_n(static_cast<T*>(*address++), type.size(), value.as<T>()); });
    }
  }

 private:
  const int filling_;
};

class DryDevice : public Device {
 public:
  DryDevice(const DeviceOptions& options, int filling) : Device(options), filling_(filling) {}

  std::string name() const override { return "dry"; }
  std::string description() const override { return "dry: types only"; }
  std::unique_ptr<Stream> create_stream() override {
    return std::make_unique<DryStream>(shared_from_this(), filling_);
  }

  std::shared_ptr<const Executable> compile(ir::Function function) override {
    Plan plan = options().exact_shapes ? Plan{std::move(function)}
                                       : make_plan(std::move(function), codegen::cpu::CpuTarget(), options());
    if (plan.sizes_vary) return std::make_shared<DryPlan>(std::move(plan));
    return std::make_shared<DryLaunch>(plan.function, ir::Sizes());
  }

 private:
  const int filling_;
};

}  // namespace

std::shared_ptr<Device> open_dry_device(DeviceOptions options, int filling) {
  if (options.memory_limit == 0 || options.memory_limit > kMostDryMemory)
    options.memory_limit = kMostDryMemory;
  return std::make_shared<DryDevice>(options, filling);
}

}  // namespace graphrun
