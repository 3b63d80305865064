#include "runtime/cpu/pipeline.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <numeric>
#include <optional>
#include <utility>

namespace graphrun::cpu {
namespace {

/// These bound the search, which tries each length in turn and walks through every band.
constexpr size_t kMostStages = 8;
constexpr int64_t kMostBands = 1 << 16;

/// Repeating more than an eighth of the work costs what the cache saves.
constexpr int64_t kWorkPerRepeated = 8;

std::optional<Pipeline::Stage> stage_of(const Kernel& kernel, const Routine* routine) {
  const auto* sliced = dynamic_cast<const SlicedRoutine*>(routine);
  const std::optional<Slicing> slicing = sliced == nullptr ? std::nullopt : sliced->slicing();
  if (!slicing) return std::nullopt;
  const int input = kernel.head->operands[0].buffer;
  const int output = kernel.stores[0].buffer;
  return Pipeline::Stage{sliced,
                         *slicing,
                         std::ssize(kernel.buffers),
                         input,
                         kernel.buffers[input].offset,
                         output,
                         size_of(kernel.buffers[output].dtype)};
}

/// Whether the step's only effect is a whole temporary value in row-major order.
bool writes_plain_value(const Step& step) {
  const Kernel& kernel = step.kernel;
  const codegen::Store& store = kernel.stores[0];
  const codegen::Buffer& buffer = kernel.buffers[store.buffer];
  return kernel.stores.size() == 1 && store.guard == codegen::kNoGuard &&
         step.locations[store.buffer].space == Location::Space::Arena && buffer.offset == 0 &&
         buffer.size == element_count(kernel.extents) &&
         store.index == ir::linearize(ir::loop_coordinates(kernel.extents), kernel.extents);
}

/// The address that a value would have, if byte `offset` of it is at `window`.
void* origin_of(std::byte* window, int64_t offset) {
  return reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(window) -
                                 offset);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace

std::vector<Pipeline> Pipeline::find(const Plan& plan, std::span<const Routine* const> routines,
                                     const Machine& machine, int64_t scratch_start) {
  std::map<ir::Id, int> mentions;
  for (const Step& step : plan.steps) {
    for (const codegen::Buffer& buffer : step.kernel.buffers) ++mentions[buffer.value];
  }
  // A smaller value is still in the caches of the cores that wrote it when it is read.
  const int64_t least_bytes = machine.threads * machine.cache_bytes;
  const auto feeds_next = [&](size_t step, const Stage& writer, const Stage& reader) {
    const codegen::Buffer& written = plan.steps[step].kernel.buffers[writer.output];
    return reader.slicing.reads_in_order &&
           plan.steps[step + 1].kernel.buffers[reader.input].value == written.value &&
           mentions.at(written.value) == 2 && written.size * writer.element_bytes >= least_bytes &&
           writes_plain_value(plan.steps[step]);
  };

  // For the steps from each on, the choice that keeps the most bytes in the cache. Always taking the longest
  // pipeline could end one just before the largest value.
  const size_t count = plan.steps.size();
  std::vector<std::optional<Pipeline>> starting_at(count);
  Integers kept_bytes(count + 1);
  for (size_t first = count; first-- > 0;) {
    kept_bytes[first] = kept_bytes[first + 1];
    std::vector<Stage> stages;
    int64_t within = 0;
    for (size_t step = first; step < std::min(count, first + kMostStages); ++step) {
      const std::optional<Stage> stage = stage_of(plan.steps[step].kernel, routines[step]);
      if (!stage || (step > first && !feeds_next(step - 1, stages.back(), *stage))) break;
      if (step > first) within += stages.back().slicing.count * stages.back().slice_bytes();
      stages.push_back(*stage);
      if (within + kept_bytes[step + 1] <= kept_bytes[first]) continue;
      Pipeline pipeline(first, stages, scratch_start);
      if (!pipeline.choose_bands(machine)) break;
      kept_bytes[first] = within + kept_bytes[step + 1];
      starting_at[first] = std::move(pipeline);
    }
  }
  std::vector<Pipeline> pipelines;
  for (size_t first = 0; first < count; ++first) {
    if (std::optional<Pipeline>& chosen = starting_at[first])
      first = pipelines.emplace_back(std::move(*chosen)).steps().end - 1;
  }
  return pipelines;
}

Pipeline::Pipeline(size_t first_step, std::vector<Stage> stages, int64_t scratch_start)
    : first_step_(first_step), stages_(std::move(stages)), first_buffers_{0} {
  for (const Stage& stage : stages_) {
    first_buffers_.push_back(first_buffers_.back() + stage.buffer_count);
    cycles_ += stage.slicing.cycles;
  }
  ScratchLayout scratch;
  scratch.add(scratch_start);
  held_ = scratch.add<Range>(std::ssize(stages_));
  buffers_ = scratch.add<void*>(buffer_count());
  scratch_end_ = scratch.bytes();
}

bool Pipeline::choose_bands(const Machine& machine) {
  const int64_t slices = stages_.back().slicing.count;
  if (slices < machine.threads || repeated_cycles(machine.threads) > cycles_ / kWorkPerRepeated) return false;
  int64_t room = machine.cache_bytes * 5 / 8;  // the rest is for the input and the result, which stream past
  for (const Stage& stage : stages_) room -= stage.slicing.weight_bytes;
  // The same number for each thread.
  for (bands_ = machine.threads; room > 0 && bands_ <= std::min(slices, kMostBands);
       bands_ = round_up(bands_ + bands_ / 4 + 1, machine.threads)) {
    Integers window_bytes(stages_.size() - 1);
    for (int64_t number = 0; number < bands_; ++number) {
      const Integers counts = slices_needed(band(number, bands_));
      for (size_t stage = 0; stage < window_bytes.size(); ++stage)
        window_bytes[stage] = std::max(window_bytes[stage], counts[stage] * stages_[stage].slice_bytes());
    }
    if (std::reduce(window_bytes.begin(), window_bytes.end()) > room) continue;
    for (const int64_t bytes : window_bytes)
      windows_.push_back(std::exchange(scratch_end_, scratch_end_ + round_up(bytes, kCacheLine)));
    return true;
  }
  return false;
}

int64_t Pipeline::repeated_cycles(int workers) const {
  int64_t cycles = 0;
  for (int worker = 0; worker < workers; ++worker) {
    const Integers counts = slices_needed(band(worker, workers));
    for (size_t stage = 0; stage < stages_.size(); ++stage)
      cycles += counts[stage] * (stages_[stage].slicing.cycles / stages_[stage].slicing.count);
  }
  return cycles - cycles_;
}

Range Pipeline::band(int64_t number, int64_t bands) const {
  const int64_t slices = stages_.back().slicing.count;
  const auto start = [&](int64_t i) { return i * (slices / bands) + i * (slices % bands) / bands; };
  return {start(number), start(number + 1)};
}

Integers Pipeline::slices_needed(Range band) const {
  Integers counts(stages_.size());
  for (size_t stage = stages_.size(); stage-- > 0;) {
    counts[stage] = band.end - band.begin;
    if (stage > 0) band = slices_read(stage, band);
  }
  return counts;
}

Range Pipeline::slices_read(size_t stage, Range slices) const {
  const Range elements = stages_[stage].routine->reach(slices);
  const int64_t offset = stages_[stage].input_offset;
  const int64_t slice = stages_[stage - 1].slicing.elements;
  return {(elements.begin + offset) / slice, ceil_div(elements.end + offset, slice)};
}

void Pipeline::run(void** buffers, const Workers& workers) const {
  stages_[0].routine->stage_input(buffers, workers);
  for (int worker = 0; worker < workers.pool.size(); ++worker) {
    std::byte* const scratch = workers.scratch + worker * workers.scratch_stride;
    std::fill_n(reinterpret_cast<Range*>(scratch + held_), stages_.size(), Range());
  }
  workers.for_ranges(bands_, cycles_, [&](int64_t begin, int64_t end, std::byte* scratch) {
    std::copy_n(buffers, buffer_count(), reinterpret_cast<void**>(scratch + buffers_));
    for (int64_t number = begin; number < end; ++number)
      compute(stages_.size() - 1, band(number, bands_), scratch);
  });
}

void Pipeline::compute(size_t stage, Range slices, std::byte* scratch) const {
  if (stage > 0) slide_window(stage - 1, slices_read(stage, slices), scratch);
  stages_[stage].routine->run_slices(reinterpret_cast<void**>(scratch + buffers_) + first_buffers_[stage],
                                     slices, scratch);
}

void Pipeline::slide_window(size_t stage, Range wanted, std::byte* scratch) const {
  const Stage& writer = stages_[stage];
  const Stage& reader = stages_[stage + 1];
  const int64_t slice_bytes = writer.slice_bytes();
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
  buffers[first_buffers_[stage + 1] + reader.input] =
      origin_of(window, start - reader.input_offset * writer.element_bytes);
  if (missing.begin < missing.end) compute(stage, missing, scratch);
}

}  // namespace graphrun::cpu
