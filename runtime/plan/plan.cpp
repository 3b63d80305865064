#include "runtime/plan/plan.h"

#include <algorithm>
#include <map>
#include <set>

#include "codegen/kernel_builder.h"
#include "graph/error.h"
#include "graph/run_control.h"
#include "ir/passes/passes.h"
#include "runtime/plan/arena.h"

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
  options.reduction_parts = [&](int64_t rows, int64_t row_length) {
    return target.reduction_parts(rows, row_length);
  };
  options.packs_conv_taps = target.packs_conv_taps();
  return options;
}

Step make_step(const ir::Function& function, ir::Group group) {
  check_cancelled();
  std::string objection;
  std::optional<codegen::Kernel> kernel = codegen::build_kernel(function, group, objection);
  if (!kernel) fail_internal("%{} has no kernel: {}", group.once.back(), objection);
  std::vector<std::string> origins;
  for (const ir::Id member : group.members) {
    const std::string& origin = function[member].origin;
    if (!origin.empty() && std::ranges::count(origins, origin) == 0) origins.push_back(origin);
  }
  return {std::move(*kernel), {}, std::move(origins), std::move(group)};
}

/// Gives each stored value a place, reusing the arena's space from the step after a value's last.
class Placer {
 public:
  explicit Placer(Plan& plan) : plan_(plan), function_(plan.function) {
    for (size_t i = 0; i < function_.results.size(); ++i) {
      places_[function_.results[i]] = {Location::Space::Argument,
                                       static_cast<int>(function_.parameters.size() + i)};
    }
    for (size_t step = 0; step < plan.steps.size(); ++step) {
      for (const codegen::Buffer& buffer : plan.steps[step].kernel.buffers) last_step_[buffer.value] = step;
    }
  }

  /// Keeps what the steps read, but do not write, until the last of them.
  void overlap(const StepRange& range) {
    std::set<ir::Id> written;
    for (size_t step = range.begin; step < range.end; ++step) {
      for (const codegen::Buffer& buffer : plan_.steps[step].kernel.buffers) {
        if (buffer.is_written) written.insert(buffer.value);
        if (!written.contains(buffer.value))
          last_step_[buffer.value] = std::max(last_step_[buffer.value], range.end - 1);
      }
    }
  }

  void run() {
    plan_.check_messages.clear();
    std::vector<std::set<ir::Id>> dying(plan_.steps.size());
    for (size_t index = 0; index < plan_.steps.size(); ++index) {
      Step& step = plan_.steps[index];
      step.locations.clear();
      for (const codegen::Buffer& buffer : step.kernel.buffers) {
        if (!places_.contains(buffer.value)) places_[buffer.value] = new_place(buffer.value);
        Location& location = step.locations.emplace_back(places_.at(buffer.value));
        location.offset += buffer.offset * size_of(buffer.dtype);
        if (location.space == Location::Space::Arena) dying[last_step_.at(buffer.value)].insert(buffer.value);
      }
      for (const ir::Id id : dying[index])
        arena_.release(places_.at(id).offset, function_[id].type.byte_size());
    }
    plan_.arena_bytes = arena_.size();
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
      default: return {Location::Space::Arena, 0, arena_.place(instruction.type.byte_size())};
    }
  }

  Plan& plan_;
  const ir::Function& function_;
  std::map<ir::Id, Location> places_;
  std::map<ir::Id, size_t> last_step_;
  ArenaLayout arena_;
};

std::string location_text(const Plan& plan, const Location& location) {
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
  return "arena" + offset;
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
  ir::FusedFunction fused = ir::fuse(ir::optimize(std::move(function), optimize_options(target, options)),
                                     codegen::fusion_rules(target, options.fuse));
  Plan plan{std::move(fused.function)};
  for (ir::Group& group : fused.groups) plan.steps.push_back(make_step(plan.function, std::move(group)));
  Placer(plan).run();
  return plan;
}

void overlap_steps(Plan& plan, const std::vector<StepRange>& ranges) {
  Placer placer(plan);
  for (const StepRange& range : ranges) placer.overlap(range);
  placer.run();
}

std::string to_text(const Plan& plan) {
  std::string text = format("{} steps, an arena of {} bytes\n", plan.steps.size(), plan.arena_bytes);
  for (size_t index = 0; index < plan.steps.size(); ++index) {
    const Step& step = plan.steps[index];
    std::vector<std::string> read;
    std::vector<std::string> written;
    for (size_t i = 0; i < step.locations.size(); ++i) {
      (step.kernel.buffers[i].is_written ? written : read).push_back(location_text(plan, step.locations[i]));
    }
    text += format("{}: {} = {}{} {}", index, join(written, ", "), kind_of(step.kernel), step.kernel.extents,
                   join(read, ", "));
    text += step.origins.empty() ? "\n" : "  // " + escape(join(step.origins, ", ")) + "\n";
  }
  return text;
}

}  // namespace graphrun
