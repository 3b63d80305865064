#include "executor.h"

#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <span>
#include <utility>

namespace graphrun::simulator {
namespace {

constexpr unsigned kWarpSize = 32;
constexpr int kMostPauses = 20000;  // of a block, before it counts as stuck
constexpr int kMostIdleRounds = 100;
constexpr size_t kFiberStackSize = 256 << 10;

enum class Wait { Nothing, Barrier, ClusterBarrier, Exchange, Others, OtherBlocks, Finished };

// The compiler's own setjmp switches stacks without the system call that swapcontext makes.
using JumpBuffer = void* [5];

[[gnu::noinline]] void jump(JumpBuffer& to) { __builtin_longjmp(to, 1); }

[[gnu::noinline]] void switch_stacks(JumpBuffer& from, JumpBuffer& to) {
  if (__builtin_setjmp(from) == 0) jump(to);
}

struct Fiber {
  JumpBuffer start;   // where it waits for a thread to run
  JumpBuffer resume;  // where that thread stands
  Index3 index{};
  Wait wait = Wait::Finished;
  int barrier_line = 0;
  unsigned mask = 0;
  unsigned source_lane = 0;
  unsigned long long value = 0;
  unsigned long long received = 0;
};

const Launch* running_launch = nullptr;
Fiber* running_fiber = nullptr;
JumpBuffer scheduler;
int idle_rounds = 0;  // through the blocks that run together, since one passed a barrier

void yield(Wait wait) {
  running_fiber->wait = wait;
  switch_stacks(running_fiber->resume, scheduler);
}

void fiber_main() {
  if (__builtin_setjmp(running_fiber->start) == 0) jump(scheduler);
  running_launch->kernel->call(running_launch->parameters.data());
  yield(Wait::Finished);
}

[[gnu::noinline]] void enter(const ucontext_t& context) {
  if (__builtin_setjmp(scheduler) == 0) setcontext(&context);
}

// Stacks are made once and serve every later block.
std::vector<Fiber*> take_fibers(size_t count) {
  static auto& pool = *new std::vector<Fiber*>;
  while (pool.size() < count) {
    running_fiber = pool.emplace_back(new Fiber);
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_size = kFiberStackSize;
    context.uc_stack.ss_sp =
        mmap(nullptr, kFiberStackSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(context.uc_stack.ss_sp, getpagesize(), PROT_NONE);
    makecontext(&context, fiber_main, 0);
    enter(context);
  }
  return {pool.begin(), pool.begin() + count};
}

template <Wait kBarrier>
void wait_at(int line) {
  running_fiber->barrier_line = line;
  yield(kBarrier);
}

unsigned long long exchange_in_warp(unsigned mask, unsigned long long value, unsigned source_lane) {
  running_fiber->mask = mask;
  running_fiber->value = value;
  running_fiber->source_lane = source_lane;
  yield(Wait::Exchange);
  return running_fiber->received;
}

Index3 unflatten(unsigned long long position, Index3 size) {
  return {static_cast<unsigned>(position % size.x), static_cast<unsigned>(position / size.x % size.y),
          static_cast<unsigned>(position / size.x / size.y)};
}

unsigned long long volume(Index3 size) { return 1ull * size.x * size.y * size.z; }

// Completes one exchange whose lanes have all arrived. A lane that takes no part yields poison.
bool complete_exchange(Fiber* const* lanes, unsigned lane_count) {
  for (unsigned first = 0; first < lane_count; ++first) {
    if (lanes[first]->wait != Wait::Exchange) continue;
    const unsigned mask = lanes[first]->mask;
    const auto has_arrived = [&](unsigned lane) {
      return lane < lane_count && (mask >> lane & 1) && lanes[lane]->wait == Wait::Exchange &&
             lanes[lane]->mask == mask;
    };
    bool complete = has_arrived(first);
    for (unsigned lane = 0; lane < lane_count && complete; ++lane) {
      complete = !(mask >> lane & 1) || has_arrived(lane) || lanes[lane]->wait == Wait::Finished;
    }
    if (!complete) continue;
    for (unsigned lane = 0; lane < lane_count; ++lane) {
      if (!has_arrived(lane)) continue;
      const unsigned source = lanes[lane]->source_lane;
      lanes[lane]->received = has_arrived(source) ? lanes[source]->value : ~0ull;
    }
    for (unsigned lane = 0; lane < lane_count; ++lane) {
      if (has_arrived(lane)) lanes[lane]->wait = Wait::Nothing;
    }
    return true;
  }
  return false;
}

bool resume(std::span<Fiber* const> fibers, Wait waiting) {
  bool any = false;
  for (Fiber* fiber : fibers) {
    if (fiber->wait != waiting) continue;
    fiber->wait = Wait::Nothing;
    any = true;
  }
  return any;
}

// Up to its end, its cluster's next barrier, or a wait for other blocks. Each warp runs as far as it can
// before the next starts, so a missing barrier shows as a wrong result.
const char* advance_block(std::span<Fiber* const> fibers, RunningThread& state) {
  resume(fibers, Wait::ClusterBarrier);
  resume(fibers, Wait::OtherBlocks);
  for (int pauses = 0; pauses < kMostPauses;) {
    for (size_t first = 0; first < fibers.size(); first += kWarpSize) {
      const unsigned lane_count = std::min<size_t>(kWarpSize, fibers.size() - first);
      do {
        for (unsigned lane = 0; lane < lane_count; ++lane) {
          running_fiber = fibers[first + lane];
          state.thread = running_fiber->index;
          if (running_fiber->wait == Wait::Nothing) switch_stacks(scheduler, running_fiber->resume);
        }
      } while (complete_exchange(&fibers[first], lane_count));
    }
    if (resume(fibers, Wait::Others)) {
      ++pauses;
      continue;
    }
    if (std::ranges::count(fibers, Wait::OtherBlocks, &Fiber::wait) > 0) return nullptr;
    const Fiber& leader = *fibers.front();
    for (const Fiber* fiber : fibers) {
      state.thread = fiber->index;
      if (fiber->wait == Wait::Exchange) return "a shuffle or __syncwarp whose lanes do not all arrive";
      if (fiber->wait != leader.wait ||
          (fiber->wait != Wait::Finished && fiber->barrier_line != leader.barrier_line)) {
        return "a divergent barrier";
      }
    }
    if (leader.wait != Wait::Barrier) return nullptr;
    resume(fibers, Wait::Barrier);
    idle_rounds = 0;
  }
  return "a wait that never ends";
}

// The static and then the dynamic shared memory of each block of the cluster, while another has its turn.
// That of a block which has not started, or has ended, is empty.
std::vector<std::vector<char>> parked_shared;

// So that each part stays aligned.
size_t padded(size_t bytes) { return (bytes + 15) / 16 * 16; }

std::array<std::span<char>, 2> shared_memory() {
  const RunningThread& state = *running_launch->state;
  const auto begin = reinterpret_cast<uintptr_t>(state.static_shared_begin);
  return {{{state.static_shared_begin + (padded(begin) - begin), state.static_shared_end},
           {static_cast<char*>(state.dynamic_shared), running_launch->dynamic_shared_bytes}}};
}

void park_shared_memory(std::vector<char>& parked) {
  for (const std::span<char> part : shared_memory()) {
    parked.insert(parked.end(), part.begin(), part.end());
    parked.resize(padded(parked.size()));
  }
}

void restore_shared_memory(std::vector<char>& parked) {
  const char* from = parked.data();
  for (const std::span<char> part : shared_memory()) {
    if (parked.empty()) {
      std::memset(part.data(), kPoison, part.size());
    } else {
      std::memcpy(part.data(), std::exchange(from, from + padded(part.size())), part.size());
    }
  }
  parked.clear();
}

// Null, which faults, if that block is not there.
void* in_block(void* shared, unsigned rank) {
  if (rank == running_launch->state->block.x % parked_shared.size()) return shared;
  if (rank >= parked_shared.size() || parked_shared[rank].empty()) return nullptr;
  char* parked = parked_shared[rank].data();
  for (const std::span<char> part : shared_memory()) {
    const auto offset = static_cast<size_t>(static_cast<char*>(shared) - part.data());
    if (offset < part.size()) return parked + offset;
    parked += padded(part.size());
  }
  return nullptr;
}

const char* run_together(const Launch& launch, unsigned long long first_block,
                         std::span<Fiber* const> fibers) {
  RunningThread& state = *launch.state;
  const size_t threads = volume(launch.block_size);
  for (size_t k = 0; k < fibers.size(); ++k) {
    fibers[k]->index = unflatten(k % threads, launch.block_size);
    fibers[k]->wait = Wait::Nothing;
    std::memcpy(fibers[k]->resume, fibers[k]->start, sizeof(JumpBuffer));
  }
  const auto have_finished = [](std::span<Fiber* const> some) {
    return std::ranges::all_of(some, [](const Fiber* fiber) { return fiber->wait == Wait::Finished; });
  };
  for (idle_rounds = 0; !have_finished(fibers); ++idle_rounds) {
    if (idle_rounds > kMostIdleRounds && launch.is_cooperative) return "a wait that never ends";
    for (size_t rank = 0; rank < parked_shared.size(); ++rank) {
      const std::span<Fiber* const> block = fibers.subspan(rank * threads, threads);
      if (have_finished(block)) continue;
      state.block = unflatten(first_block + rank, launch.grid_size);
      restore_shared_memory(parked_shared[rank]);
      if (const char* fault = advance_block(block, state)) return fault;
      if (!launch.is_cooperative && block[0]->wait != fibers[0]->wait) return "a divergent barrier";
      if (!have_finished(block)) park_shared_memory(parked_shared[rank]);
    }
  }
  return nullptr;
}

size_t blocks_together(const Launch& launch) {
  return launch.is_cooperative ? volume(launch.grid_size) : launch.kernel->cluster_blocks;
}

const char* run_grid(const Launch& launch, const std::vector<Fiber*>& fibers) {
  RunningThread& state = *launch.state;
  parked_shared.assign(blocks_together(launch), {});
  if (launch.grid_size.x % parked_shared.size() != 0) return "a grid that is not whole clusters";
  for (unsigned long long block = 0; block < volume(launch.grid_size); block += parked_shared.size()) {
    if (state.needs_fibers) {
      if (const char* fault = run_together(launch, block, fibers)) return fault;
      continue;
    }
    state.block = unflatten(block, launch.grid_size);
    restore_shared_memory(parked_shared[0]);
    for (unsigned thread = 0; thread < volume(launch.block_size); ++thread) {
      state.thread = unflatten(thread, launch.block_size);
      launch.kernel->call(launch.parameters.data());
    }
  }
  return nullptr;
}

// While it lives, a fault on this thread jumps to `landing` rather than end the process.
class FaultCatcher {
 public:
  static inline thread_local sigjmp_buf* landing = nullptr;

  explicit FaultCatcher(sigjmp_buf& target) {
    landing = &target;
    struct sigaction action{};
    action.sa_handler = [](int signal) {
      if (landing) siglongjmp(*landing, signal);
      std::abort();
    };
    for (int k = 0; k < 4; ++k) sigaction(kSignals[k], &action, &previous_[k]);
  }

  ~FaultCatcher() {
    for (int k = 0; k < 4; ++k) sigaction(kSignals[k], &previous_[k], nullptr);
    landing = nullptr;
  }

 private:
  static constexpr int kSignals[4] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE};
  struct sigaction previous_[4];
};

const char* run_grid_catching_faults(const Launch& launch, const std::vector<Fiber*>& fibers) {
  sigjmp_buf landing;
  const FaultCatcher catcher(landing);
  switch (sigsetjmp(landing, /*savemask=*/1)) {
    case 0: return run_grid(launch, fibers);
    case SIGILL: return "a misaligned access";
    case SIGFPE: return "an integer division by zero or overflow";
    default: return "an access out of bounds";
  }
}

std::string to_string(Index3 index) {
  return "(" + std::to_string(index.x) + "," + std::to_string(index.y) + "," + std::to_string(index.z) + ")";
}

}  // namespace

GuardedMemory::GuardedMemory(size_t size, size_t alignment) : size_(size) {
  const size_t page = getpagesize();
  const size_t padded = (size + alignment - 1) / alignment * alignment;
  const size_t usable = (padded + page - 1) / page * page;
  mapped_size_ = usable + 2 * page;
  mapping_ = static_cast<char*>(mmap(nullptr, mapped_size_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(mapping_ + page, usable, PROT_READ | PROT_WRITE);
  std::memset(mapping_ + page, kPoison, usable);
  data_ = mapping_ + page + usable - padded;
}

GuardedMemory::~GuardedMemory() { munmap(mapping_, mapped_size_); }

std::string execute(const Launch& launch) {
  const GuardedMemory dynamic_shared(launch.dynamic_shared_bytes, 16);
  RunningThread& state = *launch.state;
  state.block_size = launch.block_size;
  state.grid_size = launch.grid_size;
  state.dynamic_shared = dynamic_shared.data();
  state.barrier = wait_at<Wait::Barrier>;
  state.cluster_barrier = wait_at<Wait::ClusterBarrier>;
  state.in_block = in_block;
  state.exchange = exchange_in_warp;
  state.pause = [] { yield(Wait::Others); };
  state.pause_block = [] { yield(Wait::OtherBlocks); };
  running_launch = &launch;
  const size_t fibers = state.needs_fibers ? volume(launch.block_size) * blocks_together(launch) : 0;
  const char* fault = run_grid_catching_faults(launch, take_fibers(fibers));
  if (!fault) return "";
  return std::string(fault) + " in thread " + to_string(state.thread) + " of block " + to_string(state.block);
}

}  // namespace graphrun::simulator
