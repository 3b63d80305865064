#include "runtime/plan/plan.h"

#include <algorithm>
#include <map>
#include <utility>

#include "codegen/kernel_builder.h"
#include "codegen/run_time_sizes.h"
#include "graph/error.h"
#include "ir/passes/passes.h"
#include "runtime/plan/arena.h"
#include "runtime/plan/joining.h"
#include "runtime/plan/layer_scalars.h"

namespace graphrun {
namespace {

ir::OptimizeOptions optimize_options(const codegen::Target& target, const DeviceOptions& device) {
  ir::OptimizeOptions options;
  if (device.precision == Precision::F16) options.product_dtype = DType::F16;
  if (device.precision == Precision::BF16) options.product_dtype = DType::BF16;
  if (device.fuse)
    options.fuses_attention = [&](std::span<const TensorType> operands) {
      return target.fuses_attention(operands);
    };
  options.reduction_parts = [&](const ir::ReductionSizes& sizes) { return target.reduction_parts(sizes); };
  options.packs_conv_taps = target.packs_conv_taps();
  options.packs_arg_extremes = target.packs_arg_extremes();
  options.repeats_exponentials = target.repeats_exponentials();
  options.padded_sides = std::bind_front(&codegen::Target::padded_sides, &target);
  options.slices_gathered_runs = target.slices_gathered_runs();
  options.vector_lanes = target.vector_lanes();
  options.lines_first = target.lines_first();
  options.sorts_scatters = target.sorts_scatters();
  options.spares_memory = device.memory_limit > 0;
  options.most_packed_rows = target.most_packed_rows();
  options.filling_results = target.filling_results();
  return options;
}

Step make_step(const ir::Function& function, codegen::Kernel kernel, ir::Group group) {
  std::vector<std::string> origins;
  for (const ir::Id member : group.members) {
    const std::string& origin = function[member].origin;
    if (!origin.empty() && std::ranges::count(origins, origin) == 0) origins.push_back(origin);
  }
  return {std::move(kernel), {}, std::move(origins), std::move(group)};
}

/// Gives each stored value a place.
class Placer {
 public:
  explicit Placer(Plan& plan) : plan_(plan), function_(plan.function) {
    for (size_t i = 0; i < function_.results.size(); ++i) {
      places_[function_.results[i]] = {Location::Space::Argument,
                                       static_cast<int>(function_.parameters.size() + i)};
    }
  }

  void run() {
    for (; step_ < plan_.steps.size(); ++step_) {
      Step& step = plan_.steps[step_];
      for (const codegen::Buffer& buffer : step.kernel.buffers) {
        if (!places_.contains(buffer.value)) places_[buffer.value] = new_place(buffer.value);
        Location& location = step.locations.emplace_back(places_.at(buffer.value));
        location.offset += buffer.offset * size_of(buffer.dtype);
        if (location.space == Location::Space::Arena) plan_.temporaries[location.index].life.end = step_ + 1;
      }
    }
  }

 private:
  Location new_place(ir::Id id) {
    const ir::Instruction& instruction = function_[id];
    switch (instruction.primitive) {
      case ir::Primitive::Parameter:
        return {Location::Space::Argument, static_cast<int>(instruction.settings.index)};
      case ir::Primitive::Constant: return {Location::Space::Constant, id};
      case ir::Primitive::Check:
        plan_.check_messages.push_back(instruction.settings.message);
        return {Location::Space::Checks, 0, (std::ssize(plan_.check_messages) - 1) * size_of(DType::I32)};
      default:
        plan_.temporaries.push_back({instruction.dims().count() * size_of(instruction.type.dtype), {step_}});
        return {Location::Space::Arena, static_cast<int>(plan_.temporaries.size()) - 1};
    }
  }

  Plan& plan_;
  const ir::Function& function_;
  std::map<ir::Id, Location> places_;
  size_t step_ = 0;
};

void find_varying_steps(Plan& plan) {
  std::vector<size_t> distinct;
  for (size_t index = 0; index < plan.steps.size(); ++index) {
    Step& step = plan.steps[index];
    step.sizes_vary = !codegen::is_static(step.kernel);
    if (!step.sizes_vary) continue;
    const auto alike = std::ranges::find_if(distinct, [&](size_t other) {
      return codegen::compute_alike(plan.steps[other].kernel, step.kernel);
    });
    step.first_alike = alike != distinct.end() ? *alike : distinct.emplace_back(index);
  }
}

void measure_buffers(codegen::Kernel& kernel, const ir::Function& function) {
  for (codegen::Buffer& buffer : kernel.buffers) {
    const ir::Instruction& value = function[buffer.value];
    if (value.primitive != ir::Primitive::Check) buffer.size = value.type.size() - buffer.offset;
  }
  for (codegen::Kernel& part : kernel.parts) measure_buffers(part, function);
}

std::string location_text(const Plan& plan, const ArenaPlaces& arena, Location location) {
  if (location.space == Location::Space::Arena && !plan.sizes_vary)
    location.offset += arena.starts[location.index];
  const auto parameters = static_cast<int>(plan.function.parameters.size());
  const std::string offset = location.offset == 0 ? "" : format("+{}", location.offset);
  switch (location.space) {
    case Location::Space::Argument:
      return (location.index < parameters ? format("input{}", location.index)
                                          : format("output{}", location.index - parameters)) +
             offset;
    case Location::Space::Constant: return format("%{}{}", location.index, offset);
    case Location::Space::Checks: return "checks" + offset;
    case Location::Space::Arena: break;
  }
  return (plan.sizes_vary ? format("temporary{}", location.index) : "arena") + offset;
}

}  // namespace

void Plan::report_failed_checks(int32_t* checks) const {
  int32_t* end = checks + check_messages.size();
  const int32_t* failed = std::find_if(checks, end, [](int32_t flag) { return flag != 0; });
  if (failed == end) return;
  std::fill(checks, end, 0);
  fail(ErrorKind::RunFailed, "{}", check_messages[failed - checks]);
}

Plan make_plan(ir::Function function, const codegen::Target& target, const DeviceOptions& options) {
  codegen::GroupKernels group_kernels(target);
  ir::FusedFunction fused = ir::fuse(ir::optimize(std::move(function), optimize_options(target, options)),
                                     group_kernels.fusion_rules(options.fuse));
  Plan plan{std::move(fused.function)};
  std::vector<codegen::Kernel> kernels = group_kernels.build(plan.function, fused.groups);
  plan.steps.reserve(kernels.size());
  for (size_t i = 0; i < kernels.size(); ++i)
    plan.steps.push_back(make_step(plan.function, std::move(kernels[i]), std::move(fused.groups[i])));
  load_differing_scalars(plan);
  if (options.fuse) join_steps(plan, target);
  plan.sizes_vary = !std::ranges::all_of(plan.function.instructions, &ir::Instruction::is_static);
  if (plan.sizes_vary) find_varying_steps(plan);
  Placer(plan).run();
  return plan;
}

ArenaPlaces Plan::lay_out_arena(ir::Sizes sizes, std::span<const StepRange> overlapped,
                                std::span<const Temporary> own) const {
  ArenaPlaces places{Integers(temporaries.size() + own.size())};
  ArenaLayout arena;
  std::multimap<size_t, std::pair<int64_t, int64_t>> living;  // starts and lengths, by the end of their lives
  for (size_t planned = 0, added = 0; planned + added < places.starts.size();) {
    const bool is_own = added < own.size() && (planned == temporaries.size() ||
                                               own[added].life.begin < temporaries[planned].life.begin);
    int64_t& start = places.starts[is_own ? temporaries.size() + added : planned];
    const auto& [bytes, life] = is_own ? own[added++] : temporaries[planned++];
    for (; !living.empty() && living.begin()->first <= life.begin; living.erase(living.begin()))
      arena.release(living.begin()->second.first, living.begin()->second.second);
    size_t end = life.end;
    for (const StepRange& range : overlapped) {
      if (life.begin < range.begin && range.begin < end) end = std::max(end, range.end);
    }
    const int64_t length = element_count({bytes.evaluate(sizes)});
    start = arena.place(length);
    living.emplace(end, std::pair(start, length));
  }
  places.bytes = arena.size();
  return places;
}

Plan bound(Plan plan, ir::Sizes sizes) {
  plan.function = bound(std::move(plan.function), sizes);
  for (Step& step : plan.steps) {
    step.kernel = bound(std::move(step.kernel), sizes);
    step.sizes_vary = false;
    measure_buffers(step.kernel, plan.function);
    for (ir::Group::Output& output : step.group.outputs) output.start = output.start.evaluate(sizes);
  }
  plan.sizes_vary = false;
  for (Plan::Temporary& temporary : plan.temporaries) temporary.bytes = temporary.bytes.evaluate(sizes);
  return plan;
}

std::string to_text(const Plan& plan) {
  const ArenaPlaces arena = plan.sizes_vary ? ArenaPlaces() : plan.lay_out_arena();
  std::string text =
      format("{} steps, an arena {}\n", plan.steps.size(),
             plan.sizes_vary ? "that is laid out for each run" : format("of {} bytes", arena.bytes));
  for (size_t index = 0; index < plan.steps.size(); ++index) {
    const Step& step = plan.steps[index];
    std::vector<std::string> read;
    std::vector<std::string> written;
    for (size_t i = 0; i < step.locations.size(); ++i) {
      (step.kernel.buffers[i].is_written ? written : read)
          .push_back(location_text(plan, arena, step.locations[i]));
    }
    text += format("{}: {} = {}{} {}", index, join(written, ", "), kind_of(step.kernel), step.kernel.dims(),
                   join(read, ", "));
    text += step.origins.empty() ? "\n" : "  // " + escape(join(step.origins, ", ")) + "\n";
  }
  return text;
}

}  // namespace graphrun
