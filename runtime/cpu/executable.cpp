#include "runtime/cpu/executable.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <unordered_map>

#include "graph/fork.h"
#include "graph/format.h"
#include "graph/log.h"
#include "graph/run_control.h"
#include "runtime/disk_cache.h"

namespace graphrun::cpu {
namespace {

/// Beyond those that live plans hold. Each takes a few pages.
constexpr size_t kRememberedFunctions = 512;

/// Steps that are long enough to be shared out check for themselves.
constexpr size_t kStepsBetweenCancelChecks = 64;

/// From this process, else from the disk, else from the compiler.
std::shared_ptr<const LoadedCode> find_or_compile(const Isa& isa, const Recipe& recipe) {
  static auto* const loaded =
      new SharedCache<const LoadedCode>(kRememberedFunctions);  // plans may outlive statics
  return loaded->get(combine(hash_text(isa.name), recipe.key), [&] {
    // LLVM has locks of its own.
    std::optional<ForkBarrier> in_llvm(std::in_place);
    Compilation compilation(isa, recipe.emit);
    const Hash key = compilation.fingerprint();
    in_llvm.reset();
    std::optional<std::string> object = load_from_disk_cache(key);
    if (!object) {
      in_llvm.emplace();
      object = compilation.object_code();
      in_llvm.reset();
      store_in_disk_cache(key, *object);
    }
    return std::make_shared<const LoadedCode>(*object);
  });
}

}  // namespace

/// Makes the routines, gathers what they ask for, and then does all of that in parallel.
class CpuExecutable::Preparer : public Preparation {
 public:
  Preparer(CpuExecutable& executable, const Resources& resources)
      : executable_(executable), resources_(resources) {}

  void prepare() {
    const Plan& plan = executable_.plan_;
    executable_.steps_.resize(plan.steps.size());
    for (step_ = 0; step_ < plan.steps.size(); ++step_) add_step(plan.steps[step_]);
    add_pipelines();
    resources_.pool.for_ranges(std::ssize(jobs_), [&](int64_t begin, int64_t end, int /*worker*/) {
      for (int64_t job = begin; job < end; ++job) jobs_[job]();
    });
    executable_.checks_start_ = round_up(plan.arena_bytes, kCacheLine);
    executable_.pointers_start_ = executable_.checks_start_ +
                                  round_up(std::ssize(plan.check_messages) * size_of(DType::I32), kCacheLine);
    executable_.workspace_start_ =
        executable_.pointers_start_ + round_up(most_buffers_ * size_of(DType::U64), kCacheLine);
    executable_.scratch_start_ = executable_.workspace_start_ + round_up(workspace_bytes_, kCacheLine);
  }

  const Machine& machine() const override { return resources_.machine; }

  Code code(Recipe recipe) override {
    const auto [known, is_new] = functions_.try_emplace(recipe.key);
    if (is_new) {
      Function* function = known->second = &executable_.functions_.emplace_back(Function{std::move(recipe)});
      jobs_.emplace_back([function, isa = machine().isa] {
        function->code = find_or_compile(isa, function->recipe);
        function->entry = function->code->entry();
      });
    }
    return Code(&known->second->entry);
  }

  void rearrange(int buffer, Hash layout, int64_t bytes, Rearrangement rearrangement) override {
    is_rearranged_[buffer] = true;
    const Location location = executable_.plan_.steps[step_].locations[buffer];
    const ir::Constant& folded = constant_at(location);
    jobs_.emplace_back([=, this, &constant = skips_transpose_[buffer] ? *folded.untransposed() : folded,
                        &slot = executable_.steps_[step_].constants[buffer]] {
      slot = resources_.constants.get(combine(combine(constant.key(), layout), key_of(location.offset)), [&] {
        const std::shared_ptr<std::byte> memory = resources_.device.allocate(bytes);
        rearrangement(constant.value().data() + location.offset, memory.get());
        return memory;
      });
    });
  }

  bool skip_transpose(int buffer, const Shape& shape) override {
    const ir::Constant& constant = constant_at(executable_.plan_.steps[step_].locations[buffer]);
    return skips_transpose_[buffer] = constant.type().shape == shape && constant.untransposed() != nullptr;
  }

  std::function<Tensor()> original(int buffer, int64_t count) const override {
    const Location location = executable_.plan_.steps[step_].locations[buffer];
    return [count, location, constant = constant_at(location)] {
      return constant.value().strided({count}, {1}, location.offset / size_of(constant.type().dtype));
    };
  }

  void reserve_workspace(int64_t bytes) override { workspace_bytes_ = std::max(workspace_bytes_, bytes); }

  void reserve_scratch(int64_t bytes) override {
    executable_.scratch_stride_ = std::max(executable_.scratch_stride_, round_up(bytes, kCacheLine));
  }

 private:
  void add_step(const Step& step) {
    check_cancelled();
    PreparedStep& prepared = executable_.steps_[step_];
    prepared.constants.resize(step.locations.size());
    is_rearranged_.assign(step.locations.size(), false);
    skips_transpose_ = is_rearranged_;
    most_buffers_ = std::max(most_buffers_, std::ssize(step.locations));
    prepared.routine = make_routine(step.kernel, *this);
    for (size_t buffer = 0; buffer < step.locations.size(); ++buffer) {
      const Location location = step.locations[buffer];
      if (location.space != Location::Space::Constant || is_rearranged_[buffer]) continue;
      jobs_.emplace_back([=, this, &slot = prepared.constants[buffer]] {
        const std::shared_ptr<const std::byte> whole = contents_of(constant_at(location));
        slot = {whole, whole.get() + location.offset};
      });
    }
  }

  void add_pipelines() {
    std::vector<const Routine*> routines;
    for (const PreparedStep& step : executable_.steps_) routines.push_back(step.routine.get());
    executable_.pipelines_ =
        Pipeline::find(executable_.plan_, routines, machine(), executable_.scratch_stride_);
    std::vector<StepRange> ranges;
    for (const Pipeline& pipeline : executable_.pipelines_) {
      log_debug("steps {} to {} run together, in {} bands", pipeline.steps().begin, pipeline.steps().end - 1,
                pipeline.bands());
      ranges.push_back(pipeline.steps());
      most_buffers_ = std::max(most_buffers_, pipeline.buffer_count());
      reserve_scratch(pipeline.scratch_end());
    }
    if (!ranges.empty()) overlap_steps(executable_.plan_, ranges);
  }

  const ir::Constant& constant_at(const Location& location) const {
    return *executable_.plan_.function[location.index].constant;
  }

  /// What the model already holds is read where it lies.
  std::shared_ptr<const std::byte> contents_of(const ir::Constant& constant) const {
    if (const Tensor* tensor = constant.evaluated())
      return {std::make_shared<Tensor>(*tensor), tensor->data()};
    return resources_.constants.get(constant.key(), [&] {
      const std::shared_ptr<std::byte> memory = resources_.device.allocate(constant.type().byte_size());
      std::memcpy(memory.get(), constant.value().data(), constant.type().byte_size());
      return memory;
    });
  }

  CpuExecutable& executable_;
  const Resources& resources_;
  size_t step_ = 0;
  std::vector<bool> is_rearranged_;
  std::vector<bool> skips_transpose_;
  std::unordered_map<Hash, Function*> functions_;
  std::vector<std::function<void()>> jobs_;
  int64_t most_buffers_ = 0;
  int64_t workspace_bytes_ = 0;
};

CpuExecutable::CpuExecutable(Plan plan, const Resources& resources)
    : plan_(std::move(plan)), machine_(resources.machine) {
  Preparer(*this, resources).prepare();
}

std::string CpuExecutable::source() const {
  std::string text;
  for (const Function& function : functions_) {
    text += "; ";
    for (const char letter : function.recipe.describe())
      text += letter == '\n' ? "\n; " : std::string(1, letter);
    text += format("\n{}\n", Compilation(machine_.isa, function.recipe.emit).listing());
  }
  return text;
}

void** CpuExecutable::locate_buffers(size_t step, std::span<void* const> arguments, std::byte* memory,
                                     void** buffers) const {
  const std::vector<Location>& locations = plan_.steps[step].locations;
  for (size_t i = 0; i < locations.size(); ++i) {
    const Location& location = locations[i];
    switch (location.space) {
      case Location::Space::Argument:
        buffers[i] = static_cast<std::byte*>(arguments[location.index]) + location.offset;
        break;
      case Location::Space::Constant:
        buffers[i] = const_cast<std::byte*>(steps_[step].constants[i].get());
        break;
      case Location::Space::Arena: buffers[i] = memory + location.offset; break;
      case Location::Space::Checks: buffers[i] = memory + checks_start_ + location.offset; break;
    }
  }
  return buffers + locations.size();
}

void CpuExecutable::run(std::span<void* const> arguments, std::byte* memory, ThreadPool& pool,
                        StepObserver* observer) const {
  const Workers workers{pool, memory + workspace_start_, memory + scratch_start_, scratch_stride_};
  auto* const checks = reinterpret_cast<int32_t*>(memory + checks_start_);
  auto* const buffers = reinterpret_cast<void**>(memory + pointers_start_);
  std::fill_n(checks, plan_.check_messages.size(), 0);

  auto pipeline = observer == nullptr ? pipelines_.begin() : pipelines_.end();
  for (size_t number = 0; number < steps_.size(); ++number) {
    if (number % kStepsBetweenCancelChecks == kStepsBetweenCancelChecks - 1) check_cancelled();
    const PreparedStep& step = steps_[number];
    void** end = locate_buffers(number, arguments, memory, buffers);
    if (pipeline != pipelines_.end() && pipeline->steps().begin == number) {
      while (number + 1 < pipeline->steps().end) end = locate_buffers(++number, arguments, memory, end);
      (pipeline++)->run(buffers, workers);
      continue;
    }
    if (observer == nullptr) {
      step.routine->run(buffers, workers);
      continue;
    }
    observer->observe(plan_, number, {buffers, end}, [&] {
      const auto start = std::chrono::steady_clock::now();
      step.routine->run(buffers, workers);
      return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
    });
  }
  if (!plan_.check_messages.empty()) plan_.report_failed_checks(checks);
}

}  // namespace graphrun::cpu
