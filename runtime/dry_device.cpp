#include "runtime/dry_device.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "codegen/cpu/target.h"
#include "ir/interpreter.h"
#include "runtime/host_stream.h"
#include "runtime/plan/plan.h"

namespace graphrun {
namespace {

constexpr int64_t kMostDryMemory = 1 << 30;

/// The few numbers that need no input, such as a length times a scale. Nothing for the other values.
std::vector<std::optional<Tensor>> values_from_sizes(const ir::Function& function) {
  constexpr int64_t kMostElements = 16;
  std::vector<std::optional<Tensor>> values;
  for (const ir::Instruction& instruction : function.instructions) {
    std::vector<Tensor> operands;
    for (const ir::Id operand : instruction.operands) {
      if (values[operand]) operands.push_back(*values[operand]);
    }
    if (operands.size() < instruction.operands.size() || instruction.type.size() > kMostElements ||
        instruction.primitive == ir::Primitive::Parameter || instruction.primitive == ir::Primitive::Check) {
      values.emplace_back();
    } else {
      values.emplace_back(instruction.constant ? instruction.constant->value()
                                               : ir::evaluate(instruction, operands));
    }
  }
  return values;
}

struct DryLaunch : Executable {
  struct Result {
    TensorType type;
    std::optional<Tensor> sizes;
  };

  explicit DryLaunch(const ir::Function& function) {
    const std::vector<std::optional<Tensor>> values = values_from_sizes(function);
    for (const ir::Id id : function.results)
      results.push_back(
          {function[id].type, function[id].type.dtype == DType::I64 ? values[id] : std::nullopt});
  }

  std::vector<Result> results;
};

class DryPlan : public Executable {
 public:
  explicit DryPlan(Plan plan) : plan_(std::move(plan)) {}

  const Plan* plan() const override { return &plan_; }
  std::shared_ptr<const Executable> bind(ir::Sizes sizes) const override {
    return std::make_shared<DryLaunch>(bound(plan_.function, sizes));
  }

 private:
  const Plan plan_;
};

class DryStream : public HostStream {
 public:
  DryStream(std::shared_ptr<Device> device, int filling) : HostStream(std::move(device)), filling_(filling) {}

  void launch(const std::shared_ptr<const Executable>& executable,
              std::span<void* const> arguments) override {
    const auto& results = static_cast<const DryLaunch&>(*executable).results;
    for (auto address = arguments.end() - std::ssize(results); const DryLaunch::Result& result : results) {
      const TensorType& type = result.type;
      if (result.sizes) {
        copy(*address++, result.sizes->data(), result.sizes->byte_size(), Transfer::OnDevice);
        continue;
      }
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
    return std::make_shared<DryLaunch>(plan.function);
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
