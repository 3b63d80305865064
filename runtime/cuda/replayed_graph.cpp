#include "runtime/cuda/replayed_graph.h"

#include <algorithm>
#include <utility>

namespace graphrun::cuda {
namespace {

constexpr size_t kQueues = 4;

/// Of each candidate. Its first launch also uploads it.
constexpr size_t kTrialLaunches = 4;

/// Null if the steps are one chain.
Owned<CUgraphExec> capture_branches(const Gpu& gpu, CUstream stream, std::vector<CapturedStep>& steps) {
  Branches branches(kQueues);
  std::vector<Branches::Place> places;
  std::vector<Owned<CUevent>> ends(steps.size());  // of the steps that another queue waits for
  std::vector<Owned<CUstream>> forks;              // the queues after the first
  for (CapturedStep& step : steps) {
    const Branches::Place& place = places.emplace_back(branches.add(std::move(step.accesses)));
    for (const size_t awaited : place.awaited) ends[awaited] = create_event(gpu, false);
    while (forks.size() < place.queue) forks.push_back(create_stream_on(gpu));
  }
  if (forks.empty()) return nullptr;

  const Driver& driver = gpu.driver();
  const Owned<CUevent> event = create_event(gpu, false);
  const auto let_follow = [&](CUstream first, CUstream second) {
    driver.cuEventRecord(event.get(), first);
    driver.cuStreamWaitEvent(second, event.get(), 0);
  };
  return capture_graph(gpu, stream, [&] {
    for (const Owned<CUstream>& fork : forks) let_follow(stream, fork.get());
    for (size_t step = 0; step < steps.size(); ++step) {
      const CUstream queue = places[step].queue == 0 ? stream : forks[places[step].queue - 1].get();
      for (const size_t awaited : places[step].awaited)
        driver.cuStreamWaitEvent(queue, ends[awaited].get(), 0);
      steps[step].enqueue(queue);
      if (ends[step]) driver.cuEventRecord(ends[step].get(), queue);
    }
    for (const Owned<CUstream>& fork : forks) let_follow(fork.get(), stream);
  });
}

}  // namespace

ReplayedGraph::ReplayedGraph(const Gpu& gpu, CUstream stream, std::vector<CapturedStep> steps)
    : driver_(gpu.driver()) {
  const auto enqueue_chain = [&] {
    for (const CapturedStep& step : steps) step.enqueue(stream);
  };
  for (const Owned<CUgraphExec>& graph :
       {capture_branches(gpu, stream, steps), capture_graph(gpu, stream, enqueue_chain)}) {
    if (graph) candidates_.push_back({graph, create_event(gpu, true), create_event(gpu, true)});
  }
}

bool ReplayedGraph::launch(CUstream stream) {
  if (candidates_.size() > 1 && trials_ == kTrialLaunches * candidates_.size())
    candidates_ = {*std::ranges::min_element(candidates_, {}, &Candidate::least_milliseconds)};
  if (candidates_.size() == 1) driver_.cuGraphLaunch(candidates_[0].graph.get(), stream);
  if (candidates_.size() > 1) launch_on_trial(stream);
  return !candidates_.empty();
}

/// A caller that queues runs ahead leaves no times to read. It gets branches, whose launch it does not wait
/// for.
void ReplayedGraph::launch_on_trial(CUstream stream) {
  Candidate& candidate = candidates_[trials_ % candidates_.size()];
  float milliseconds = 0;
  if (trials_++ >= candidates_.size() &&
      driver_.cuEventElapsedTime.unchecked(&milliseconds, candidate.start.get(), candidate.stop.get()) ==
          CUDA_SUCCESS)
    candidate.least_milliseconds = std::min(candidate.least_milliseconds, milliseconds);
  driver_.cuEventRecord(candidate.start.get(), stream);
  driver_.cuGraphLaunch(candidate.graph.get(), stream);
  driver_.cuEventRecord(candidate.stop.get(), stream);
}

}  // namespace graphrun::cuda
