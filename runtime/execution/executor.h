#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "graph/run_control.h"
#include "runtime/execution/engine.h"
#include "runtime/execution/frame.h"
#include "runtime/execution/state.h"

namespace graphrun {

enum class Memory { Host, Device };

/// The value of a placeholder, or of anything else with a name, in memory that is only read, and only during
/// the run.
struct Input {
  ValueId value = kNoValue;
  TensorType type;
  const void* data = nullptr;
  Memory memory = Memory::Host;
};

struct Output {
  ValueId value = kNoValue;
  Memory memory = Memory::Host;
  void* buffer = nullptr;  // the caller's memory; null to have it allocated
  int64_t capacity = 0;    // of `buffer`, in bytes

  // Set by a run. Each run allocates afresh, so copies of `allocated` stay valid and unchanged.
  TensorType type;
  std::shared_ptr<std::byte> allocated;

  void* data() const { return buffer != nullptr ? buffer : allocated.get(); }
};

/// Whether a run moves on in its executor's sequence of random numbers.
enum class Draws { Advance, Repeat };

/// Runs an engine's graph for one caller at a time. A failed run leaves it usable.
class Executor {
 public:
  explicit Executor(std::shared_ptr<Engine> engine);

  /// Inputs that the outputs do not need are ignored. Results in host memory are complete on return; see
  /// Stream::finish for those on the device.
  void run(std::span<const Input> inputs, std::span<Output> outputs, Draws draws = Draws::Advance);

  /// The same by name, in host memory. No names means the graph's default outputs.
  std::vector<NamedTensor> run(const std::vector<NamedTensor>& inputs,
                               const std::vector<std::string>& outputs = {});

  /// Plans and compiles for inputs of these types, without their data. False if it takes a run to get
  /// through.
  bool prepare(std::span<const Input> inputs, std::span<const Output> outputs);

  /// An input that is state may still be given, in place of what is held.
  State& state() { return state_; }
  const State& state() const { return state_; }
  const Tensor& read_state(ValueId input);  // valid until the next call
  void write_state(const Input& input);

  /// The graph's default outputs without those that are state. kNoValue past the last.
  ValueId default_output(size_t index) const;

  /// Stops the run in progress, whether it is compiling or computing. May be called from any thread.
  void cancel() { control_.cancel(); }
  RunControl& control() { return control_; }

  Engine& engine() { return *engine_; }
  const Engine& engine() const { return *engine_; }
  const std::shared_ptr<Engine>& shared_engine() const { return engine_; }
  Stream& stream() { return *stream_; }

 private:
  void select_program(std::span<const Input> inputs, std::span<const Output> outputs);
  void bind_inputs(std::span<const Input> inputs, bool with_data);
  void bind_state(ValueId id, std::span<const Input> inputs, Slot& slot);
  Slot copy_of(const Input& input);
  std::vector<Slot> next_state();
  void bind_random_key();
  void offer_destinations(std::span<const Input> inputs, std::span<const Output> outputs);
  void deliver(Output& output);
  bool is_on_device(Memory memory) const { return memory == Memory::Device || is_host_; }

  std::shared_ptr<Engine> engine_;
  const bool is_host_;
  std::unique_ptr<Stream> stream_;
  RunControl control_;
  Frame frame_;
  State state_;
  Tensor state_read_;
  Slot random_key_;  // advanced in place on the device, so that a caller's own CUDA graph draws anew too
  std::shared_ptr<const Program> program_;
  std::vector<ValueId> fed_;     // the inputs that are not placeholders
  std::vector<ValueId> wanted_;  // the outputs, and then those of the state
  std::vector<ValueId> needed_inputs_;
  std::vector<Frame::Destination> destinations_;
};

}  // namespace graphrun
