#include "runtime/cpu/executable.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstring>
#include <unordered_map>

#include "codegen/run_time_sizes.h"
#include "graph/build_identity.h"
#include "graph/error.h"
#include "graph/fork.h"
#include "graph/format.h"
#include "graph/log.h"
#include "graph/run_control.h"
#include "runtime/compile_count.h"
#include "runtime/disk_cache.h"

namespace graphrun::cpu {
namespace {

/// Beyond those that live plans hold. Each takes a few pages.
constexpr size_t kRememberedFunctions = 512;

/// Steps that are long enough to be shared out check for themselves.
constexpr size_t kStepsBetweenCancelChecks = 64;

/// A weight is large if it is more than one in so many of a plan's bytes.
constexpr int64_t kLargeWeightShare = 16;

/// Under the fingerprint of its IR, an entry on the disk serves other builds too.
std::string object_code_of(const Isa& isa, const Recipe& recipe) {
  // LLVM has locks of its own.
  std::optional<ForkBarrier> in_llvm(std::in_place);
  Compilation compilation(isa, recipe.emit);
  const Hash fingerprint = compilation.fingerprint();
  in_llvm.reset();
  return cached_on_disk(fingerprint, [&] {
    const ForkBarrier compiling;
    return compilation.object_code();
  });
}

/// From this process, else from the disk, else from the compiler. Writing and hashing the IR would be half of
/// a warm start, so the disk is first asked for what this build made of the recipe.
std::shared_ptr<const LoadedCode> find_or_compile(const Isa& isa, const Recipe& recipe) {
  static auto* const loaded =
      new SharedCache<const LoadedCode>(kRememberedFunctions);  // plans may outlive statics
  const Hash key = combine(hash_text(isa.name), recipe.key);
  return loaded->get(key, [&] {
    count_compiled_kernel();
    return std::make_shared<const LoadedCode>(
        cached_on_disk(combine(build_identity(), key), [&] { return object_code_of(isa, recipe); }));
  });
}

}  // namespace

/// Makes the routines, gathers what they ask for, and then does all of that in parallel.
class CpuExecutable::Preparer : public Preparation {
 public:
  explicit Preparer(CpuExecutable& executable)
      : executable_(executable), plan_(*executable.plan_), resources_(executable.resources_) {}

  void prepare() {
    for (step_ = 0; step_ < plan_.steps.size(); ++step_) {
      const PreparedStep& prepared = *executable_.steps_.emplace_back(prepare_step());
      grow_scratch(prepared.scratch_bytes);
      most_buffers_ = std::max(most_buffers_, std::ssize(step().locations));
    }
    if (!is_first() || !plan_.sizes_vary) lay_out_arena(add_pipelines());
    put_large_weights_first();
    resources_.pool.for_ranges(std::ssize(jobs_), [&](int64_t begin, int64_t end, int /*worker*/) {
      for (int64_t job = begin; job < end; ++job) jobs_[job].run();
    });
    executable_.checks_start_ = round_up(executable_.arena_.bytes, kCacheLine);
    executable_.pointers_start_ =
        executable_.checks_start_ +
        round_up(std::ssize(plan_.check_messages) * size_of(DType::I32), kCacheLine);
    executable_.scratch_start_ =
        executable_.pointers_start_ + round_up((most_buffers_ + 1) * size_of(DType::U64), kCacheLine);
  }

  const Machine& machine() const override { return resources_.machine; }
  const Kernel& planned() const override { return step().kernel; }
  const Kernel& typical() const override { return shared().typical ? *shared().typical : planned(); }
  bool sizes_vary() const override { return step().sizes_vary; }
  int64_t measure(const ir::Dim& dim) const override {
    return is_first() ? dim.example() : dim.evaluate(sizes());
  }

  const Epilogue& epilogue() override {
    epilogue_ = shared().epilogue ? *shared().epilogue : schedule_epilogue(planned(), machine().isa);
    if (epilogue_.counts_elements) epilogue_.row_step = measure(planned().dims().back());
    pass_sizes(shared().size_arguments);
    return epilogue_;
  }

  void pass_sizes(const ir::Dims& arguments) override {
    prepared_->size_arguments.clear();
    for (const ir::Dim& argument : arguments) prepared_->size_arguments.push_back(measure(argument));
  }

  Code code(Recipe recipe) override {
    const auto [known, is_new] = functions_.try_emplace(recipe.key);
    if (is_new) {
      Function* function = known->second = &executable_.functions_.emplace_back(Function{std::move(recipe)});
      add_job(0, [function, isa = machine().isa, keeps_recipe = is_first()] {
        function->code = find_or_compile(isa, *function->recipe);
        if (!keeps_recipe) function->recipe.reset();
        function->entry = function->code->entry();
      });
    }
    return Code(&known->second->entry);
  }

  void rearrange(int buffer, Hash layout, int64_t bytes, Rearrangement rearrangement) override {
    if (!is_first() && shared().layouts[buffer] != layout)
      fail_internal("weights are packed differently for another size");
    if (!is_first()) return;
    shared().layouts[buffer] = layout;
    const Location location = step().locations[buffer];
    const ir::Constant& folded = constant_at(location);
    add_job(bytes, [=, this, &constant = shared().skips_transpose[buffer] ? *folded.untransposed() : folded,
                    &slot = shared().constants[buffer]] {
      slot = resources_.constants.get(combine(combine(constant.key(), layout), key_of(location.offset)), [&] {
        const std::shared_ptr<std::byte> memory = resources_.device.allocate(bytes);
        rearrangement(constant.value().data() + location.offset, memory.get());
        return memory;
      });
    });
  }

  bool skip_transpose(int buffer, const Shape& shape) override {
    const ir::Constant& constant = constant_at(step().locations[buffer]);
    const bool skips = constant.type().shape == shape && constant.untransposed() != nullptr;
    if (is_first()) shared().skips_transpose[buffer] = skips;
    return skips;
  }

  std::function<Tensor()> original(int buffer, int64_t count) const override {
    const Location location = step().locations[buffer];
    return [count, location, constant = constant_at(location)] {
      return constant.value().strided({count}, {1}, location.offset / size_of(constant.type().dtype));
    };
  }

  std::shared_ptr<const std::byte> zeros(int64_t bytes) override {
    const auto count = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(bytes)));
    return resources_.constants.get(key_of("zeros", count), [&] {
      const std::shared_ptr<std::byte> memory = resources_.device.allocate(count);
      std::memset(memory.get(), 0, count);
      return memory;
    });
  }

  bool has_memory_limit() const override { return resources_.device.options().memory_limit > 0; }

  void reserve_workspace(int64_t bytes) override {
    prepared_->workspace_bytes = std::max(prepared_->workspace_bytes, bytes);
  }

  void reserve_scratch(int64_t bytes) override {
    prepared_->scratch_bytes = std::max(prepared_->scratch_bytes, bytes);
  }

 private:
  struct Job {
    int64_t bytes;  // of the weights that it rearranges
    std::function<void()> run;
  };

  void add_job(int64_t bytes, std::function<void()> run) { jobs_.push_back({bytes, std::move(run)}); }

  /// While a weight is rearranged it is in memory twice, which costs nothing as long as the others are not.
  void put_large_weights_first() {
    int64_t total = 0;
    for (const Job& job : jobs_) total += job.bytes;
    std::ranges::stable_partition(jobs_,
                                  [&](const Job& job) { return job.bytes > total / kLargeWeightShare; });
  }

  bool is_first() const { return executable_.first_ == nullptr; }
  ir::Sizes sizes() const { return executable_.sizes_; }
  const Step& step() const { return plan_.steps[step_]; }
  PlannedStep& shared() const { return (*executable_.planned_steps_)[step_]; }

  void grow_scratch(int64_t bytes) {
    executable_.scratch_stride_ = std::max(executable_.scratch_stride_, round_up(bytes, kCacheLine));
  }

  /// A convolution's routine may hold on to its own weights.
  bool shares_routine() const {
    const size_t other = step().first_alike;
    const bool is_conv = planned().head && planned().head->operation.primitive == ir::Primitive::Conv;
    const PlannedStep& alike = (*executable_.planned_steps_)[other];
    return other != step_ && !is_conv && alike.layouts == shared().layouts &&
           alike.skips_transpose == shared().skips_transpose;
  }

  std::shared_ptr<const PreparedStep> prepare_step() {
    if (!is_first() && !sizes_vary()) return executable_.first_->steps_[step_];
    if (!is_first() && shares_routine()) return executable_.steps_[step().first_alike];
    prepared_ = std::make_shared<PreparedStep>();
    if (is_first()) {
      plan_step();
    } else {
      prepared_->routine = executable_.first_->steps_[step_]->routine->resized(*this);
    }
    if (!prepared_->routine) {
      const auto measured = [this](const ir::Dim& dim) { return measure(dim); };
      prepared_->routine = shared().typical ? make_routine(codegen::bound(planned(), measured), *this)
                                            : make_routine(planned(), *this);
    }
    if (is_first()) add_plain_constants();
    return prepared_;
  }

  void plan_step() {
    const size_t buffers = step().locations.size();
    shared() = {std::vector<std::shared_ptr<const std::byte>>(buffers),
                std::vector<std::optional<Hash>>(buffers), std::vector<bool>(buffers)};
    if (!sizes_vary() || !planned().head) return;
    shared().typical = codegen::typical(planned());
    if (planned().rank() == 0) return;
    shared().epilogue = schedule_epilogue(planned(), machine().isa);
    shared().size_arguments = codegen::SizeArguments(shared().epilogue->kernel).values();
  }

  void add_plain_constants() {
    for (size_t buffer = 0; buffer < step().locations.size(); ++buffer) {
      const Location location = step().locations[buffer];
      if (location.space != Location::Space::Constant || shared().layouts[buffer]) continue;
      add_job(0, [=, this, &slot = shared().constants[buffer]] {
        const std::shared_ptr<const std::byte> whole = contents_of(constant_at(location));
        slot = {whole, whole.get() + location.offset};
      });
    }
  }

  std::vector<StepRange> add_pipelines() {
    std::vector<const Routine*> routines;
    for (const auto& step : executable_.steps_) routines.push_back(step->routine.get());
    executable_.pipelines_ =
        Pipeline::find(plan_, executable_.links_, routines, machine(), executable_.scratch_stride_);
    std::vector<StepRange> ranges;
    for (const Pipeline& pipeline : executable_.pipelines_) {
      log_debug("steps {} to {} run together, in {} bands", pipeline.steps().begin, pipeline.steps().end - 1,
                pipeline.bands());
      ranges.push_back(pipeline.steps());
      most_buffers_ = std::max(most_buffers_, pipeline.buffer_count());
      grow_scratch(pipeline.scratch_end());
    }
    return ranges;
  }

  /// A step's workspace is one more temporary. The steps of a pipeline share theirs.
  void lay_out_arena(const std::vector<StepRange>& pipelined) {
    std::vector<Plan::Temporary> workspaces;
    auto range = pipelined.begin();
    for (StepRange life; life.end < plan_.steps.size();) {
      life =
          range != pipelined.end() && range->begin == life.end ? *range++ : StepRange{life.end, life.end + 1};
      int64_t bytes = 0;
      for (size_t step = life.begin; step < life.end; ++step)
        bytes = std::max(bytes, executable_.steps_[step]->workspace_bytes);
      if (bytes > 0) workspaces.push_back({bytes, life});
    }
    executable_.arena_ = plan_.lay_out_arena(sizes(), pipelined, workspaces);
    Integers& starts = executable_.workspace_starts_;
    starts.resize(plan_.steps.size());
    for (size_t number = plan_.temporaries.size(); const auto& [bytes, life] : workspaces)
      std::fill_n(&starts[life.begin], life.end - life.begin, executable_.arena_.starts[number++]);
  }

  const ir::Constant& constant_at(const Location& location) const {
    return *plan_.function[location.index].constant;
  }

  /// What the model already holds is read where it lies.
  std::shared_ptr<const std::byte> contents_of(const ir::Constant& constant) const {
    if (const Tensor* tensor = constant.evaluated())
      return {std::make_shared<Tensor>(*tensor), tensor->data()};
    return resources_.constants.get(constant.key(), [&] {
      const auto value = std::make_shared<Tensor>(constant.value());
      return std::shared_ptr<const std::byte>(value, value->data());
    });
  }

  CpuExecutable& executable_;
  const Plan& plan_;
  const Resources& resources_;
  size_t step_ = 0;
  std::shared_ptr<PreparedStep> prepared_;
  Epilogue epilogue_;
  std::unordered_map<Hash, Function*> functions_;
  std::vector<Job> jobs_;
  int64_t most_buffers_ = 0;
};

CpuExecutable::CpuExecutable(Plan plan, const Resources& resources)
    : plan_(std::make_shared<const Plan>(std::move(plan))),
      links_(Pipeline::find_links(*plan_)),
      planned_steps_(std::make_shared<std::vector<PlannedStep>>(plan_->steps.size())),
      resources_(resources) {
  Preparer(*this).prepare();
}

CpuExecutable::CpuExecutable(std::shared_ptr<const CpuExecutable> first, ir::Sizes sizes)
    : first_(std::move(first)),
      plan_(first_->plan_),
      links_(first_->links_),
      planned_steps_(first_->planned_steps_),
      resources_(first_->resources_),
      sizes_(sizes.begin(), sizes.end()) {
  Preparer(*this).prepare();
}

std::shared_ptr<const Executable> CpuExecutable::bind(ir::Sizes sizes) const {
  return std::make_shared<CpuExecutable>(std::static_pointer_cast<const CpuExecutable>(shared_from_this()),
                                         sizes);
}

std::string CpuExecutable::source() const {
  if (first_) return first_->source();
  std::string text;
  for (const Function& function : functions_) {
    text += "; ";
    for (const char letter : function.recipe->describe())
      text += letter == '\n' ? "\n; " : std::string(1, letter);
    text += format("\n{}\n", Compilation(resources_.machine.isa, function.recipe->emit).listing());
  }
  return text;
}

void** CpuExecutable::locate_buffers(size_t step, std::span<void* const> arguments, std::byte* memory,
                                     void** buffers) const {
  const std::vector<Location>& locations = plan_->steps[step].locations;
  for (size_t i = 0; i < locations.size(); ++i) {
    const Location& location = locations[i];
    switch (location.space) {
      case Location::Space::Argument:
        buffers[i] = static_cast<std::byte*>(arguments[location.index]) + location.offset;
        break;
      case Location::Space::Constant:
        buffers[i] = const_cast<std::byte*>((*planned_steps_)[step].constants[i].get());
        break;
      case Location::Space::Arena:
        buffers[i] = memory + arena_.starts[location.index] + location.offset;
        break;
      case Location::Space::Checks: buffers[i] = memory + checks_start_ + location.offset; break;
    }
  }
  buffers[locations.size()] = const_cast<int64_t*>(steps_[step]->size_arguments.data());
  return buffers + locations.size() + 1;
}

void CpuExecutable::run(std::span<void* const> arguments, std::byte* memory, ThreadPool& pool,
                        StepObserver* observer) const {
  auto* const checks = reinterpret_cast<int32_t*>(memory + checks_start_);
  auto* const buffers = reinterpret_cast<void**>(memory + pointers_start_);
  std::fill_n(checks, plan_->check_messages.size(), 0);
  std::optional<Plan> observed;
  if (observer != nullptr && plan_->sizes_vary) observed = bound(*plan_, sizes_);

  auto pipeline = observer == nullptr ? pipelines_.begin() : pipelines_.end();
  for (size_t number = 0; number < steps_.size(); ++number) {
    if (number % kStepsBetweenCancelChecks == kStepsBetweenCancelChecks - 1) check_cancelled();
    const PreparedStep& step = *steps_[number];
    const Workers workers{pool, memory + workspace_starts_[number], memory + scratch_start_, scratch_stride_};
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
    observer->observe(observed ? *observed : *plan_, number, {buffers, end - 1}, [&] {
      const auto start = std::chrono::steady_clock::now();
      step.routine->run(buffers, workers);
      return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
    });
  }
  if (!plan_->check_messages.empty()) plan_->report_failed_checks(checks);
}

}  // namespace graphrun::cpu
