#include "runtime/cpu/pipeline.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <optional>
#include <utility>

namespace graphrun::cpu {
namespace {

/// This bounds the search, which tries each length in turn.
constexpr size_t kMostStages = 8;

/// Whether the step's only effect is a whole temporary value in row-major order.
bool writes_plain_value(const Plan& plan, const Step& step) {
  const Kernel& kernel = step.kernel;
  const codegen::Store& store = kernel.stores[0];
  const codegen::Buffer& buffer = kernel.buffers[store.buffer];
  return kernel.stores.size() == 1 && store.guard == codegen::kNoGuard &&
         step.locations[store.buffer].space == Location::Space::Arena && buffer.offset == 0 &&
         plan.function[buffer.value].dims().count() == kernel.dims().count() &&
         store.index == ir::linearize(ir::loop_coordinates(kernel.dims()), kernel.dims());
}

/// The address that a value would have, if byte `offset` of it is at `window`.
void* origin_of(std::byte* window, int64_t offset) {
  return reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(window) -
                                 offset);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace

std::vector<bool> Pipeline::find_links(const Plan& plan) {
  std::map<ir::Id, int> mentions;
  for (const Step& step : plan.steps) {
    for (const codegen::Buffer& buffer : step.kernel.buffers) ++mentions[buffer.value];
  }
  std::vector<bool> links(plan.steps.size());
  for (size_t step = 0; step + 1 < plan.steps.size(); ++step) {
    const Kernel& writer = plan.steps[step].kernel;
    const Kernel& reader = plan.steps[step + 1].kernel;
    if (!writer.head || !reader.head) continue;
    const ir::Id written = writer.buffers[writer.stores[0].buffer].value;
    links[step] = reader.buffers[reader.head->operands[0].buffer].value == written &&
                  mentions.at(written) == 2 && writes_plain_value(plan, plan.steps[step]);
  }
  return links;
}

std::vector<Pipeline> Pipeline::find(const Plan& plan, const std::vector<bool>& links,
                                     std::span<const Routine* const> routines, const Machine& machine,
                                     int64_t scratch_start) {
  // A smaller value is still in the caches of the cores that wrote it when it is read.
  const int64_t least_bytes = machine.threads * machine.cache_bytes;

  // For the steps from each on, the choice that keeps the most bytes in the cache. Always taking the longest
  // pipeline could end one just before the largest value.
  const size_t count = plan.steps.size();
  std::vector<std::optional<Pipeline>> starting_at(count);
  Integers kept_bytes(count + 1);
  for (size_t first = count; first-- > 0;) {
    kept_bytes[first] = kept_bytes[first + 1];
    if (!links[first]) continue;
    std::vector<Stage> stages;
    std::vector<BandedStep> banded;
    int64_t within = 0;
    for (size_t step = first; step < std::min(count, first + kMostStages); ++step) {
      const auto* routine = dynamic_cast<const SlicedRoutine*>(routines[step]);
      const std::optional<Slicing> slicing = routine == nullptr ? std::nullopt : routine->slicing();
      if (!slicing) break;
      const Kernel& kernel = plan.steps[step].kernel;
      const Stage stage{routine, std::ssize(kernel.buffers) + 1, kernel.head->operands[0].buffer,
                        kernel.stores[0].buffer};
      if (step > first) {
        const int64_t handed_on = banded.back().slicing.count * banded.back().slice_bytes();
        if (!slicing->reads_in_order || !links[step - 1] || handed_on < least_bytes) break;
        within += handed_on;
      }
      stages.push_back(stage);
      banded.push_back(
          {*slicing, kernel.buffers[stage.input].offset, size_of(kernel.buffers[stage.output].dtype)});
      if (within + kept_bytes[step + 1] <= kept_bytes[first]) continue;
      std::optional<BandSchedule> schedule = schedule_bands(banded, machine);
      if (!schedule) break;
      kept_bytes[first] = within + kept_bytes[step + 1];
      starting_at[first] = Pipeline(first, stages, std::move(*schedule), scratch_start);
    }
  }
  std::vector<Pipeline> pipelines;
  for (size_t first = 0; first < count; ++first) {
    if (std::optional<Pipeline>& chosen = starting_at[first])
      first = pipelines.emplace_back(std::move(*chosen)).steps().end - 1;
  }
  return pipelines;
}

Pipeline::Pipeline(size_t first_step, std::vector<Stage> stages, BandSchedule schedule, int64_t scratch_start)
    : first_step_(first_step), stages_(std::move(stages)), schedule_(std::move(schedule)), first_buffers_{0} {
  for (const Stage& stage : stages_) first_buffers_.push_back(first_buffers_.back() + stage.buffer_count);
  ScratchLayout scratch;
  scratch.add(scratch_start);
  held_ = scratch.add<Range>(std::ssize(stages_));
  buffers_ = scratch.add<void*>(buffer_count());
  for (const int64_t bytes : schedule_.window_bytes) windows_.push_back(scratch.add(bytes));
  scratch_end_ = scratch.bytes();
}

void Pipeline::run(void** buffers, const Workers& workers) const {
  stages_[0].routine->stage_input(buffers, workers);
  for (int worker = 0; worker < workers.pool.size(); ++worker) {
    std::byte* const scratch = workers.scratch + worker * workers.scratch_stride;
    std::fill_n(reinterpret_cast<Range*>(scratch + held_), stages_.size(), Range());
  }
  workers.for_ranges(schedule_.bands, schedule_.cycles, [&](int64_t begin, int64_t end, std::byte* scratch) {
    std::copy_n(buffers, buffer_count(), reinterpret_cast<void**>(scratch + buffers_));
    for (int64_t number = begin; number < end; ++number)
      compute(stages_.size() - 1, schedule_.band(number), scratch);
  });
}

void Pipeline::compute(size_t stage, Range slices, std::byte* scratch) const {
  if (stage > 0) slide_window(stage - 1, schedule_.slices_read(stage, slices), scratch);
  stages_[stage].routine->run_slices(reinterpret_cast<void**>(scratch + buffers_) + first_buffers_[stage],
                                     slices, scratch);
}

void Pipeline::slide_window(size_t stage, Range wanted, std::byte* scratch) const {
  const Stage& writer = stages_[stage];
  const Stage& reader = stages_[stage + 1];
  const int64_t slice_bytes = schedule_.steps[stage].slice_bytes();
  std::byte* const window = scratch + windows_[stage];
  Range& held = reinterpret_cast<Range*>(scratch + held_)[stage];
  Range missing = wanted;
  if (held.begin <= wanted.begin && wanted.begin < held.end) {
    missing.begin = std::min(held.end, wanted.end);
    std::memmove(window, window + (wanted.begin - held.begin) * slice_bytes,
                 (missing.begin - wanted.begin) * slice_bytes);
  }
  held = wanted;

  auto* const buffers = reinterpret_cast<void**>(scratch + buffers_);
  const int64_t start = wanted.begin * slice_bytes;
  buffers[first_buffers_[stage] + writer.output] = origin_of(window, start);
  buffers[first_buffers_[stage + 1] + reader.input] = origin_of(
      window, start - schedule_.steps[stage + 1].input_offset * schedule_.steps[stage].element_bytes);
  if (missing.begin < missing.end) compute(stage, missing, scratch);
}

}  // namespace graphrun::cpu
