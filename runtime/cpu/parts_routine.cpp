// The pieces of a concat take turns, each with the same share of its items. Thin ones thus fill the lines of
// a band of the result while those are in the cache, and all are handed out to the threads at once.
#include <algorithm>
#include <vector>

#include "runtime/cpu/compiled_loops.h"

namespace graphrun::cpu {
namespace {

class PartsRoutine : public Routine {
 public:
  PartsRoutine(const Kernel& kernel, Preparation& preparation) {
    for (const Kernel& part : kernel.parts) parts_.push_back({{part, preparation}, part.buffers.size()});
    measure(preparation);
  }

  std::unique_ptr<Routine> resized(Preparation& preparation) const override {
    auto copy = std::make_unique<PartsRoutine>(*this);
    for (Part& part : copy->parts_) part.loops.resize(preparation);
    copy->measure(preparation);
    return copy;
  }

  void run(void* const* buffers, const Workers& workers) const override {
    workers.for_ranges(bands_, cycles_, [&](int64_t begin, int64_t end, std::byte* scratch) {
      std::vector<void*> own;
      for (int64_t band = begin; band < end; ++band) {
        for (void* const* next = buffers; const Part& part : parts_) {
          own.assign(next, next + part.buffers);
          own.push_back(const_cast<int64_t*>(part.sizes.data()));
          next += part.buffers;
          const int64_t items = part.loops.items();
          part.loops.run(own.data(), {items * band / bands_, items * (band + 1) / bands_}, scratch);
        }
      }
    });
  }

 private:
  struct Part {
    CompiledLoops loops;
    size_t buffers;
    Integers sizes;
  };

  void measure(Preparation& preparation) {
    constexpr int64_t kBandsInCache = 8;
    constexpr int64_t kBandsOfThread = 4;
    cycles_ = 0;
    for (Part& part : parts_) {
      cycles_ += part.loops.cycles();
      part.sizes.clear();
      for (const ir::Dim& size : part.loops.size_arguments()) part.sizes.push_back(preparation.measure(size));
    }
    const Kernel& kernel = preparation.planned();
    const Machine& machine = preparation.machine();
    const int64_t bytes = preparation.measure(kernel.extent(0)) * size_of(kernel.buffers.back().dtype);
    const bool is_shared = machine.threads > 1 && cycles_ >= Workers::kLeastSharedCycles;
    bands_ = std::max(ceil_div(kBandsInCache * bytes, machine.cache_bytes),
                      is_shared ? kBandsOfThread * machine.threads : 1);
  }

  std::vector<Part> parts_;
  int64_t cycles_ = 0;
  int64_t bands_ = 1;
};

}  // namespace

std::unique_ptr<Routine> make_parts_routine(const Kernel& kernel, Preparation& preparation) {
  return std::make_unique<PartsRoutine>(kernel, preparation);
}

}  // namespace graphrun::cpu
