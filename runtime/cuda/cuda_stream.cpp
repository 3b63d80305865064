#include "runtime/cuda/cuda_stream.h"

#include <algorithm>
#include <list>
#include <utility>

#include "graph/error.h"
#include "graph/log.h"
#include "runtime/cuda/cuda_executable.h"
#include "runtime/cuda/editable_graph.h"
#include "runtime/cuda/replayed_graph.h"

namespace graphrun::cuda {
namespace {

constexpr size_t kRememberedPlans = 64;
constexpr size_t kGraphsPerPlan = 8;
constexpr size_t kGraphsPerVaryingPlan = 64;

/// Capturing takes as long as a graph saves in many runs. Among changing sizes, one that has come twice may
/// never come again.
constexpr int kRunsToRepayCapture = 6;

constexpr uintptr_t kArgumentAlignment = 16;

/// Moves the match to the front of a list kept in order of use. Null if there is none.
template <class T, class Predicate>
T* find_recent(std::list<T>& recent, Predicate matches) {
  const auto found = std::ranges::find_if(recent, matches);
  if (found == recent.end()) return nullptr;
  recent.splice(recent.begin(), recent, found);
  return &recent.front();
}

class CudaStream : public Stream {
 public:
  CudaStream(std::shared_ptr<Device> device, const Gpu& gpu)
      : Stream(std::move(device)),
        gpu_(gpu),
        driver_(gpu.driver()),
        own_(create_stream_on(gpu)),
        left_off_(create_event(gpu, false)),
        current_(own_.get()) {}

  ~CudaStream() override {
    driver_.cuEventSynchronize.unchecked(left_off_.get());
    driver_.cuStreamSynchronize.unchecked(own_.get());
  }

  void copy(void* to, const void* from, int64_t bytes, Transfer transfer) override {
    if (bytes == 0) return;
    const ContextGuard guard(gpu_);
    switch (transfer) {
      case Transfer::ToDevice: return driver_.cuMemcpyHtoDAsync(device_pointer(to), from, bytes, current_);
      case Transfer::ToHost: return driver_.cuMemcpyDtoHAsync(to, device_pointer(from), bytes, current_);
      case Transfer::OnDevice:
        return driver_.cuMemcpyDtoDAsync(device_pointer(to), device_pointer(from), bytes, current_);
    }
  }

  void launch(const std::shared_ptr<const Executable>& executable,
              std::span<void* const> arguments) override {
    launch_turns(executable, arguments, 1);
  }

  void launch_turns(const std::shared_ptr<const Executable>& executable, std::span<void* const> arguments,
                    size_t turns) override {
    const bool is_aligned = std::ranges::none_of(arguments, is_misaligned);
    if (turns > 1 && (!is_aligned || observer != nullptr))
      return Stream::launch_turns(executable, arguments, turns);
    if (!is_aligned) return launch_on_aligned_copies(executable, arguments);
    const ContextGuard guard(gpu_);
    turns_ = turns;
    Resident& resident = resident_for(std::static_pointer_cast<const CudaExecutable>(executable));
    addresses_.assign(arguments.begin(), arguments.end());
    addresses_.push_back(arena(resident.executable->arena.bytes));
    if (observer != nullptr) run_observed(resident);  // first, since an observer may synchronize
    resident.has_unread_checks = resident.checks != nullptr;
    has_unread_checks_ |= resident.has_unread_checks;

    if (observer != nullptr) return;
    if (!launch_as_graph(resident)) enqueue_steps(resident, current_);
  }

  int64_t most_turns_at_once(const Executable& body) const override {
    const auto& executable = static_cast<const CudaExecutable&>(body);
    const std::optional<LoopLaunch>& loop = executable.compiled->loop;
    return loop && observer == nullptr ? loop->most_turns(gpu_, executable.measure()) : 0;
  }

  bool launch_loop(const Executable& body, std::span<void* const> arguments, int64_t turns) override {
    const auto& executable = static_cast<const CudaExecutable&>(body);
    const LoopLaunch& loop = executable.compiled->loop.value();
    const ContextGuard guard(gpu_);
    const LaunchPointer launch = loop.bind(gpu_, turns, executable.measure());
    try {
      const CUdeviceptr workspace = device_pointer(arena(launch->workspace_bytes()));
      launch->enqueue(loop.buffers(*executable.compiled, arguments), workspace, current_);
    } catch (const Error& error) {
      // A process that has only a share of the GPU may be refused so many blocks at once, or the exchange.
      if (error.kind() != ErrorKind::RunFailed && error.kind() != ErrorKind::OutOfMemory) throw;
      log_debug("each turn of a loop is launched, since {}", error.what());
      return false;
    }
    return true;
  }

  void anticipate(const std::shared_ptr<const Executable>& executable) override {
    const auto next = std::static_pointer_cast<const CudaExecutable>(executable);
    if (residents_.empty() || residents_.front().executable->compiled != next->compiled || turns_ > 1) return;
    const ContextGuard guard(gpu_);
    if (observer != nullptr || caller_is_capturing()) return;
    Resident& resident = residents_.front();
    resident.anticipated = resident.executable = next;
    if (resident.edited) {
      // A caller that holds each result until it has the next makes two sets of addresses take turns.
      if (!resident.addresses_before_last.empty()) addresses_ = resident.addresses_before_last;
      return edit_graph(resident);
    }
    std::vector<PlacedLaunch> steps;
    for (size_t step = 0; step < next->launches.size(); ++step) {
      find_buffers(resident, step);
      steps.push_back({next->launches[step], buffers_, workspace_of(resident, step)});
    }
    resident.edited.emplace(gpu_, own_.get(), std::move(steps));
    resident.edited_addresses = addresses_;
  }

  void synchronize() override {
    const ContextGuard guard(gpu_);
    driver_.cuStreamSynchronize(current_);
    if (std::exchange(has_unread_checks_, false)) report_failed_checks();
  }

  void finish() override {
    if (current_ == own_.get() || has_unread_checks_) return synchronize();
    const ContextGuard guard(gpu_);
    if (!caller_is_capturing()) driver_.cuEventRecord(left_off_.get(), current_);
  }

  void use_native_stream(std::optional<void*> stream) override {
    const CUstream next = stream ? static_cast<CUstream>(*stream) : own_.get();
    if (next == current_) return;
    const ContextGuard guard(gpu_);
    current_ = next;
    if (!caller_is_capturing())
      driver_.cuStreamWaitEvent(next, left_off_.get(), 0);  // the arena may still be in use
  }

  void release_memory() override {
    Stream::release_memory();
    residents_.clear();
  }

 private:
  struct Replay {
    std::shared_ptr<const CudaExecutable> executable;
    std::vector<void*> addresses;
    int runs = 1;
    std::optional<ReplayedGraph> graph;
  };

  /// What this stream keeps for a plan that it has run.
  struct Resident {
    std::shared_ptr<const CudaExecutable> executable;  // for the sizes of its latest launch
    std::shared_ptr<std::byte> checks;                 // in host memory, so that reading them costs no copy
    bool has_unread_checks = false;
    std::list<Replay> replays;

    // For sizes that grow from run to run.
    std::optional<EditableGraph> edited;
    std::shared_ptr<const CudaExecutable> anticipated;
    std::vector<void*> edited_addresses;
    std::vector<void*> last_addresses;  // these two of the edited graph's launches
    std::vector<void*> addresses_before_last;
  };

  static bool is_misaligned(const void* address) { return device_pointer(address) % kArgumentAlignment != 0; }

  void launch_on_aligned_copies(const std::shared_ptr<const Executable>& executable,
                                std::span<void* const> arguments) {
    const size_t inputs = executable->plan()->function.parameters.size();
    const auto bytes = [&](size_t i) {
      return static_cast<const CudaExecutable&>(*executable).argument_bytes(i);
    };
    std::vector<void*> aligned(arguments.begin(), arguments.end());
    std::vector<std::shared_ptr<std::byte>> copies;
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (!is_misaligned(arguments[i])) continue;
      aligned[i] = copies.emplace_back(allocate(bytes(i))).get();
      if (i < inputs) copy(aligned[i], arguments[i], bytes(i), Transfer::OnDevice);
    }
    launch(executable, aligned);
    for (size_t i = inputs; i < arguments.size(); ++i) {
      if (aligned[i] != arguments[i]) copy(arguments[i], aligned[i], bytes(i), Transfer::OnDevice);
    }
  }

  Resident& resident_for(const std::shared_ptr<const CudaExecutable>& executable) {
    const auto has_plan = [&](const Resident& resident) {
      return resident.executable->compiled == executable->compiled;
    };
    if (Resident* known = find_recent(residents_, has_plan)) {
      known->executable = executable;
      return *known;
    }
    if (residents_.size() == kRememberedPlans) {
      synchronize();
      residents_.pop_back();
    }
    const auto checks = std::ssize(executable->plan()->check_messages);
    return residents_.emplace_front(
        Resident{executable, checks > 0 ? allocate_mapped(gpu_, checks * size_of(DType::I32)) : nullptr});
  }

  bool caller_is_capturing() const {
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    if (current_ != own_.get()) driver_.cuStreamIsCapturing(current_, &status);
    return status != CU_STREAM_CAPTURE_STATUS_NONE;
  }

  /// A graph holds addresses, not contents, so it is keyed by every address that its kernels use. Even a
  /// single kernel starts 2 µs sooner from a graph, on an H100.
  bool launch_as_graph(Resident& resident) {
    if (resident.executable->launches.empty() || caller_is_capturing()) return false;
    if (resident.anticipated == resident.executable && turns_ == 1) {
      if (resident.edited_addresses != addresses_) edit_graph(resident);
      if (const CUgraphExec graph = resident.edited->launchable()) {
        driver_.cuGraphLaunch(graph, current_);
        resident.addresses_before_last = std::exchange(resident.last_addresses, addresses_);
        return true;
      }
    }
    const bool is_steady =
        !resident.replays.empty() && resident.replays.front().executable == resident.executable;
    Replay* replay = find_recent(resident.replays, [&](const Replay& known) {
      return known.executable == resident.executable && known.addresses == addresses_;
    });
    if (replay == nullptr) {
      const size_t most =
          resident.executable->plan()->sizes_vary || turns_ > 1 ? kGraphsPerVaryingPlan : kGraphsPerPlan;
      if (resident.replays.size() >= most) resident.replays.pop_back();
      resident.replays.push_front({resident.executable, addresses_});
      return false;
    }
    if (!replay->graph) {
      if (++replay->runs < kRunsToRepayCapture && !is_steady) return false;
      // The caller's stream may be the legacy one, which cannot capture.
      replay->graph.emplace(gpu_, own_.get(), steps_to_capture(resident));
    }
    return replay->graph->launch(current_);
  }

  std::vector<CapturedStep> steps_to_capture(const Resident& resident) {
    std::vector<CapturedStep> steps;
    for (size_t turn = 0; turn < turns_; ++turn) {
      for (size_t step = 0; step < resident.executable->launches.size(); ++step) {
        steps.push_back({accesses_of(resident, step, turn), [this, &resident, step, turn](CUstream stream) {
                           enqueue_step(resident, step, stream, turn);
                         }});
      }
    }
    return steps;
  }

  /// By their addresses, since arguments may share memory: state does, and so do the turns of a loop.
  std::vector<Access> accesses_of(const Resident& resident, size_t step, size_t turn) {
    const CudaExecutable& executable = *resident.executable;
    const Plan& plan = *executable.plan();
    const CUdeviceptr workspace = workspace_of(resident, step);
    std::vector<Access> accesses{{workspace, workspace + executable.launches[step]->workspace_bytes(), true}};
    find_buffers(resident, step, turn);
    for (size_t i = 0; i < buffers_.size(); ++i) {
      const Location& location = plan.steps[step].locations[i];
      if (location.space == Location::Space::Constant || location.space == Location::Space::Checks) continue;
      const codegen::Buffer& buffer = plan.steps[step].kernel.buffers[i];
      const CUdeviceptr start = buffers_[i] - location.offset;
      accesses.push_back({start, start + executable.value_bytes(buffer.value), buffer.is_written});
      if (buffer.is_written && plan.function[buffer.value].primitive == ir::Primitive::Concat)
        accesses.back().concat = turn * plan.function.instructions.size() + buffer.value;
    }
    return accesses;
  }

  void edit_graph(Resident& resident) {
    const std::vector<LaunchPointer>& launches = resident.executable->launches;
    for (size_t step = 0; step < launches.size() && resident.edited->launchable() != nullptr; ++step) {
      find_buffers(resident, step);
      resident.edited->edit(step, launches[step], buffers_, workspace_of(resident, step));
    }
    resident.edited_addresses = addresses_;
  }

  CUdeviceptr workspace_of(const Resident& resident, size_t step) const {
    const CudaExecutable& executable = *resident.executable;
    if (executable.launches[step]->workspace_bytes() == 0) return 0;
    return device_pointer(addresses_.back()) + executable.workspace_starts[step];
  }

  void find_buffers(const Resident& resident, size_t step, size_t turn = 0) {
    const size_t first_argument = turn * ((addresses_.size() - 1) / turns_);
    buffers_.clear();
    for (const Location& location : resident.executable->plan()->steps[step].locations) {
      const void* base = nullptr;
      if (location.space == Location::Space::Arena)
        base = static_cast<std::byte*>(addresses_.back()) + resident.executable->arena.starts[location.index];
      if (location.space == Location::Space::Argument) base = addresses_[first_argument + location.index];
      if (location.space == Location::Space::Constant)
        base = resident.executable->compiled->steps[step].constants[buffers_.size()].get();
      if (location.space == Location::Space::Checks) base = resident.checks.get();
      buffers_.push_back(device_pointer(base) + location.offset);
    }
  }

  void enqueue_step(const Resident& resident, size_t step, CUstream stream, size_t turn = 0) {
    find_buffers(resident, step, turn);
    resident.executable->launches[step]->enqueue(buffers_, workspace_of(resident, step), stream);
  }

  void enqueue_steps(const Resident& resident, CUstream stream) {
    for (size_t turn = 0; turn < turns_; ++turn) {
      for (size_t step = 0; step < resident.executable->launches.size(); ++step)
        enqueue_step(resident, step, stream, turn);
    }
  }

  void run_observed(const Resident& resident) {
    const Plan* plan = resident.executable->plan();
    std::optional<Plan> observed;
    if (plan->sizes_vary) plan = &observed.emplace(bound(*plan, resident.executable->sizes));
    for (size_t step = 0; step < plan->steps.size(); ++step) {
      find_buffers(resident, step);
      std::vector<void*> buffers;
      for (const CUdeviceptr buffer : buffers_) buffers.push_back(reinterpret_cast<void*>(buffer));
      observer->observe(*plan, step, buffers, [&] {
        driver_.cuStreamSynchronize(current_);
        return time_on_gpu(gpu_, own_.get(), [&] { enqueue_step(resident, step, own_.get()); });
      });
    }
  }

  /// Clears them all, and reports the earliest.
  void report_failed_checks() {
    std::optional<Error> earliest;
    for (Resident& resident : residents_) {
      if (!std::exchange(resident.has_unread_checks, false)) continue;
      try {
        resident.executable->plan()->report_failed_checks(reinterpret_cast<int32_t*>(resident.checks.get()));
      } catch (const Error& error) {
        earliest = error;
      }
    }
    if (earliest) throw Error(*earliest);
  }

  const Gpu& gpu_;
  const Driver& driver_;
  const Owned<CUstream> own_;
  const Owned<CUevent> left_off_;  // after the last run on a caller's stream
  CUstream current_;
  std::list<Resident> residents_;
  bool has_unread_checks_ = false;
  std::vector<void*> addresses_;  // of the launch in progress: each turn's arguments, then the arena
  size_t turns_ = 1;
  std::vector<CUdeviceptr> buffers_;
};

}  // namespace

std::unique_ptr<Stream> create_cuda_stream(std::shared_ptr<Device> device, const Gpu& gpu) {
  const ContextGuard guard(gpu);
  return std::make_unique<CudaStream>(std::move(device), gpu);
}

}  // namespace graphrun::cuda
