#include "runtime/cpu/cpu_device.h"

#include "codegen/cpu/target.h"
#include "graph/error.h"
#include "graph/huge_pages.h"
#include "runtime/cpu/executable.h"
#include "runtime/cpu/machine.h"
#include "runtime/host_stream.h"

namespace graphrun::cpu {
namespace {

constexpr int kMostThreads = 1024;

class CpuStream : public HostStream {
 public:
  CpuStream(std::shared_ptr<Device> device, ThreadPool& pool) : HostStream(std::move(device)), pool_(pool) {}

  void launch(const std::shared_ptr<const Executable>& executable,
              std::span<void* const> arguments) override {
    const auto& compiled = static_cast<const CpuExecutable&>(*executable);
    compiled.run(arguments, arena(compiled.memory_bytes()), pool_, observer);
  }

 private:
  ThreadPool& pool_;
};

class CpuDevice : public Device {
 public:
  CpuDevice(const DeviceOptions& options, const Machine& machine)
      : Device(options), machine_(machine), pool_(ThreadPool::shared(machine_.threads)) {}

  std::string name() const override { return "cpu"; }

  std::string description() const override {
    return format("cpu: {}, {}, {} thread{}, LLVM {}", processor_name(), machine_.isa, machine_.threads,
                  machine_.threads == 1 ? "" : "s", llvm_version());
  }

  std::shared_ptr<const Executable> compile(ir::Function function) override {
    return std::make_shared<CpuExecutable>(make_plan(std::move(function), CpuTarget(machine_.isa), options()),
                                           Resources{*this, machine_, *pool_, constants_});
  }

  std::unique_ptr<Stream> create_stream() override {
    return std::make_unique<CpuStream>(shared_from_this(), *pool_);
  }

 protected:
  std::shared_ptr<std::byte> allocate_memory(int64_t bytes) override { return allocate_in_huge_pages(bytes); }

 private:
  Machine machine_;
  std::shared_ptr<ThreadPool> pool_;
  SharedCache<const std::byte> constants_{0};
};

}  // namespace
}  // namespace graphrun::cpu

namespace graphrun {

std::shared_ptr<Device> open_cpu_device(const DeviceOptions& options) {
  if (options.threads < 0 || options.threads > cpu::kMostThreads) {
    fail_argument("the number of threads is {}, but must be from 0 to {}", options.threads,
                  cpu::kMostThreads);
  }
  const int threads = options.threads > 0 ? options.threads : cpu::usable_cpu_count();
  return open_cpu_device(options, {cpu::host_isa(), cpu::second_level_cache_bytes(), threads,
                                   cpu::gains_from_row_prefetch(), cpu::fewest_streamed_bytes(threads)});
}

std::shared_ptr<Device> open_cpu_device(const DeviceOptions& options, const codegen::cpu::Machine& machine) {
  return std::make_shared<cpu::CpuDevice>(options, machine);
}

}  // namespace graphrun
