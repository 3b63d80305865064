#include "runtime/plan/branches.h"

#include <algorithm>
#include <utility>

namespace graphrun {
namespace {

/// Together these bound what branches add to an arena. A kernel with larger values fills a GPU by itself.
constexpr size_t kMostOverlappedSteps = 12;
constexpr int64_t kMostLastingBytes = 8 << 20;

bool conflict(const std::vector<Access>& first, const std::vector<Access>& second) {
  return std::ranges::any_of(first, [&](const Access& a) {
    return std::ranges::any_of(second, [&](const Access& b) {
      return (a.writes || b.writes) && a.begin < b.end && b.begin < a.end &&
             !(a.concat && a.concat == b.concat);
    });
  });
}

}  // namespace

Branches::Place Branches::add(std::vector<Access> accesses) {
  std::vector<size_t> finished(queues_.size());
  const auto learn_from = [&](size_t step) {
    std::ranges::transform(finished, steps_[step].finished, finished.begin(), std::ranges::max);
  };

  // Latest first, so that a step which another implies is passed over.
  Place place;
  std::vector<size_t> unseen;
  for (const std::vector<size_t>& queue : queues_) unseen.push_back(queue.size());
  for (size_t step = steps_.size(); step-- > 0 && !std::ranges::equal(unseen, finished, std::less_equal());) {
    const size_t queue = steps_[step].queue;
    if (unseen[queue]-- <= finished[queue] || !conflict(accesses, steps_[step].accesses)) continue;
    place.awaited.push_back(step);
    learn_from(step);
  }

  // It goes on from a step that it needs, or else joins the queue that has stood longest.
  const auto is_last = [&](size_t step) { return queues_[steps_[step].queue].back() == step; };
  const auto age = [&](const std::vector<size_t>& queue) { return queue.empty() ? 0 : queue.back() + 1; };
  const auto continued = std::ranges::find_if(place.awaited, is_last);
  place.queue = continued != place.awaited.end()
                    ? steps_[*continued].queue
                    : std::ranges::min_element(queues_, {}, age) - queues_.begin();
  std::vector<size_t>& queue = queues_[place.queue];
  std::erase_if(place.awaited, [&](size_t step) { return steps_[step].queue == place.queue; });
  if (!queue.empty()) learn_from(queue.back());
  queue.push_back(steps_.size());
  finished[place.queue] = queue.size();
  steps_.push_back({std::move(accesses), place.queue, std::move(finished)});
  return place;
}

BranchLives::BranchLives(const Plan& plan) {
  constexpr size_t kNone = SIZE_MAX;
  std::vector<size_t> depends_on(plan.function.instructions.size(), kNone);  // the latest step found
  for (size_t step = 0; step < plan.steps.size(); ++step) {
    size_t& end = ends_.emplace_back(step + 1);
    for (size_t later = step; later < std::min(plan.steps.size(), step + kMostOverlappedSteps); ++later) {
      const std::vector<codegen::Buffer>& buffers = plan.steps[later].kernel.buffers;
      const bool depends = later == step || std::ranges::any_of(buffers, [&](const codegen::Buffer& buffer) {
                             return !buffer.is_written && depends_on[buffer.value] == step;
                           });
      if (!depends) end = later + 1;
      for (const codegen::Buffer& buffer : buffers) {
        if (depends && buffer.is_written) depends_on[buffer.value] = step;
      }
    }
  }
}

size_t BranchLives::end(size_t step, int64_t bytes) const {
  return !ends_.empty() && bytes <= kMostLastingBytes ? ends_[step] : step + 1;
}

void BranchLives::lengthen(Plan& plan) const {
  for (size_t step = 0; step < plan.steps.size(); ++step) {
    for (const Location& location : plan.steps[step].locations) {
      if (location.space != Location::Space::Arena) continue;
      auto& [bytes, life] = plan.temporaries[location.index];
      life.end = std::max(life.end, end(step, bytes.example()));
    }
  }
}

}  // namespace graphrun
