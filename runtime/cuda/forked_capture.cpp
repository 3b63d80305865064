#include "runtime/cuda/forked_capture.h"

#include <utility>

namespace graphrun::cuda {
namespace {

constexpr size_t kQueues = 4;

}  // namespace

Owned<CUgraphExec> capture_branches(const Gpu& gpu, CUstream stream, std::vector<CapturedStep> steps) {
  Branches branches(kQueues);
  std::vector<Branches::Place> places;
  std::vector<Owned<CUevent>> ends(steps.size());  // of the steps that another queue waits for
  std::vector<Owned<CUstream>> forks;              // the queues after the first
  for (CapturedStep& step : steps) {
    const Branches::Place& place = places.emplace_back(branches.add(std::move(step.accesses)));
    for (const size_t awaited : place.awaited) ends[awaited] = create_event(gpu, false);
    while (forks.size() < place.queue) forks.push_back(create_stream_on(gpu));
  }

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

}  // namespace graphrun::cuda
