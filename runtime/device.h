// What the executor needs of a device. Everything that differs between the CPU and a GPU is behind this.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "graph/memory_budget.h"
#include "ir/device_traits.h"
#include "ir/function.h"

namespace graphrun {

class BufferPool;
struct Plan;

enum class Precision { Model, TF32, F16, BF16 };

struct DeviceOptions {
  Precision precision = Precision::Model;
  int threads = 0;            // of the CPU; 0 for as many as the process may use
  int64_t memory_limit = 0;   // bytes of weights, arenas, buffers and folding together; 0 for no limit
  bool fuse = true;           // off gives one kernel for each primitive that computes
  bool tune = false;          // time the candidates for each library call, and cache the winners
  uint64_t seed = 0;          // of the random numbers that a model draws
  bool exact_shapes = false;  // make a plan for each shape, in place of one whose sizes are symbols
};

/// A compiled stage. Immutable, so any number of streams may run it at once.
class Executable : public std::enable_shared_from_this<Executable> {
 public:
  virtual ~Executable() = default;

  /// Null on the reference device.
  virtual const Plan* plan() const { return nullptr; }

  /// If its plan's sizes vary, it cannot be launched itself. This gives one that can, and seldom compiles.
  virtual std::shared_ptr<const Executable> bind(ir::Sizes /*sizes*/) const { return shared_from_this(); }

  /// The generated code, for people to read.
  virtual std::string source() const { return ""; }
};

/// Sees each step of a plan run on its own, for profiling and verification.
class StepObserver {
 public:
  virtual ~StepObserver() = default;

  /// Must call `run`, which executes the step, waits, and returns the microseconds that it took on the
  /// device. It may do so repeatedly. `buffers` are the device addresses of the step's buffers, except that a
  /// constant may have been rearranged by the device.
  virtual void observe(const Plan& plan, size_t step, std::span<void* const> buffers,
                       const std::function<double()>& run) = 0;
};

enum class Transfer { ToDevice, ToHost, OnDevice };

class Device;

/// An ordered queue of work with its own scratch memory, used by one thread at a time.
class Stream {
 public:
  explicit Stream(std::shared_ptr<Device> device);
  virtual ~Stream();

  /// Device memory that returns to this stream's pool when released, on any thread and at any later time.
  std::shared_ptr<std::byte> allocate(int64_t bytes);

  /// Host memory that is read may be reused on return; what is written is complete after synchronize().
  virtual void copy(void* to, const void* from, int64_t bytes, Transfer transfer) = 0;

  /// `arguments` are the device addresses of the function's parameters, then of its results. They need only
  /// be aligned for their dtype, and results overlap nothing else.
  virtual void launch(const std::shared_ptr<const Executable>& executable,
                      std::span<void* const> arguments) = 0;

  /// Launches it `turns` times, as a loop does. `arguments` has those of one turn after another.
  virtual void launch_turns(const std::shared_ptr<const Executable>& executable,
                            std::span<void* const> arguments, size_t turns);

  /// The most turns of this body that launch_loop() takes; 0 if each needs a launch of its own.
  virtual int64_t most_turns_at_once(const Executable& /*body*/) const { return 0; }

  /// Runs a loop's body for `turns` at once, or returns false. `arguments` have whole series and stacked
  /// outputs, the first state and the last; those two may be the same.
  virtual bool launch_loop(const Executable& /*body*/, std::span<void* const> /*arguments*/,
                           int64_t /*turns*/) {
    return false;
  }

  /// Says what the next launch of its plan is likely to be, while the device is still busy with the last.
  virtual void anticipate(const std::shared_ptr<const Executable>& /*executable*/) {}

  /// Waits for all work. A failed check is reported here at the latest.
  virtual void synchronize() {}

  /// Ends a run whose results stay on the device: waits only if there is a check to report, or if the work is
  /// not on the caller's own stream.
  virtual void finish() { synchronize(); }

  /// Queues later work on the caller's CUstream, or with nullopt on the stream's own again.
  virtual void use_native_stream(std::optional<void*> /*stream*/) {}

  /// Gives back the memory that is kept only for speed.
  virtual void release_memory();

  StepObserver* observer = nullptr;

 protected:
  /// At least `bytes` of device memory, valid until the next call. It only ever grows.
  std::byte* arena(int64_t bytes);

 private:
  std::shared_ptr<Device> device_;
  std::shared_ptr<BufferPool> pool_;
  std::shared_ptr<std::byte> arena_;
  int64_t arena_bytes_ = 0;
};

/// A device as one model uses it. Thread-safe. It keeps that model's weights, once for all its plans.
class Device : public std::enable_shared_from_this<Device> {
 public:
  explicit Device(DeviceOptions options);
  virtual ~Device() = default;

  /// "cpu", "cuda:0" or "reference".
  virtual std::string name() const = 0;

  /// One line: the name, the hardware with its ISA or compute capability, and the library versions.
  virtual std::string description() const = 0;

  /// Whether device memory is ordinary host memory.
  virtual bool is_host() const { return true; }

  virtual ir::DeviceTraits traits() const { return {}; }
  virtual std::shared_ptr<const Executable> compile(ir::Function function) = 0;
  virtual std::unique_ptr<Stream> create_stream() = 0;

  /// Aligned to 64 bytes or more. Fails with OutOfMemory, also at the memory limit.
  std::shared_ptr<std::byte> allocate(int64_t bytes);
  int64_t allocated_bytes() const { return memory_->used(); }

  /// What runs take of host memory counts against this. Beside a GPU's memory, it has the same limit over
  /// again.
  const std::shared_ptr<MemoryBudget>& host_memory() const {
    return is_host() ? memory_ : separate_host_memory_;
  }

  const DeviceOptions& options() const { return options_; }

 protected:
  virtual std::shared_ptr<std::byte> allocate_memory(int64_t bytes) { return allocate_host(bytes); }

 private:
  DeviceOptions options_;
  std::shared_ptr<MemoryBudget> memory_;
  std::shared_ptr<MemoryBudget> separate_host_memory_;
};

/// `name` is "cpu", "cuda", "cuda:N", "auto" (which logs its choice and the reason) or "reference", the
/// interpreter on unoptimised IR.
std::shared_ptr<Device> open_device(std::string_view name, const DeviceOptions& options = {});

}  // namespace graphrun
