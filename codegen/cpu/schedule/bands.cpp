#include "codegen/cpu/schedule/bands.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace graphrun::codegen::cpu {
namespace {

/// This bounds the search, which walks through every band.
constexpr int64_t kMostBands = 1 << 16;

/// Repeating more than an eighth of the work costs what the cache saves.
constexpr int64_t kWorkPerRepeated = 8;

/// For weights and windows: 640 kB of 1 MB. The rest is for the input and the result, which stream past.
int64_t room_in_cache(const Machine& machine) { return machine.cache_bytes * 5 / 8; }

/// How many slices of each step go into a band.
Integers slices_needed(const BandSchedule& schedule, int64_t band) {
  Range slices = schedule.band(band);
  Integers counts(schedule.steps.size());
  for (size_t step = counts.size(); step-- > 0;) {
    counts[step] = slices.end - slices.begin;
    if (step > 0) slices = schedule.slices_read(step, slices);
  }
  return counts;
}

/// The work on the margins that neighbouring bands both need.
int64_t repeated_cycles(const BandSchedule& schedule) {
  int64_t cycles = 0;
  for (int64_t band = 0; band < schedule.bands; ++band) {
    const Integers counts = slices_needed(schedule, band);
    for (size_t step = 0; step < counts.size(); ++step) {
      const Slicing& slicing = schedule.steps[step].slicing;
      cycles += counts[step] * (slicing.cycles / slicing.count);
    }
  }
  return cycles - schedule.cycles;
}

Integers largest_windows(const BandSchedule& schedule) {
  Integers bytes(schedule.steps.size() - 1);
  for (int64_t band = 0; band < schedule.bands; ++band) {
    const Integers counts = slices_needed(schedule, band);
    for (size_t step = 0; step < bytes.size(); ++step)
      bytes[step] = std::max(bytes[step], counts[step] * schedule.steps[step].slice_bytes());
  }
  return bytes;
}

}  // namespace

Range BandSchedule::band(int64_t number) const {
  const int64_t slices = steps.back().slicing.count;
  const auto start = [&](int64_t i) { return i * (slices / bands) + i * (slices % bands) / bands; };
  return {start(number), start(number + 1)};
}

Range BandSchedule::slices_read(size_t step, Range slices) const {
  const Range elements = steps[step].slicing.elements_read(slices);
  const int64_t offset = steps[step].input_offset;
  const int64_t slice = steps[step - 1].slicing.elements;
  return {(elements.begin + offset) / slice, ceil_div(elements.end + offset, slice)};
}

std::optional<BandSchedule> schedule_bands(std::vector<BandedStep> steps, const Machine& machine) {
  BandSchedule schedule{.steps = std::move(steps), .bands = machine.threads};
  int64_t room = room_in_cache(machine);
  for (const BandedStep& step : schedule.steps) {
    schedule.cycles += step.slicing.cycles;
    room -= step.slicing.weight_bytes;
  }
  // A thread keeps the margins between its own bands, so only those between threads are repeated.
  const int64_t slices = schedule.steps.back().slicing.count;
  if (slices < machine.threads || repeated_cycles(schedule) > schedule.cycles / kWorkPerRepeated)
    return std::nullopt;
  while (room > 0 && schedule.bands <= std::min(slices, kMostBands)) {
    schedule.window_bytes = largest_windows(schedule);
    if (std::reduce(schedule.window_bytes.begin(), schedule.window_bytes.end()) <= room) return schedule;
    // A quarter more, and the same number for each thread.
    schedule.bands = round_up(schedule.bands + schedule.bands / 4 + 1, machine.threads);
  }
  return std::nullopt;
}

}  // namespace graphrun::codegen::cpu
