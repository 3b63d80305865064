#include "codegen/cuda/hardware.h"

#include <algorithm>
#include <bit>

#include "graph/shape.h"

namespace graphrun::codegen::cuda {
namespace {

constexpr int kKilobyte = 1024;

/// A thread's registers are allotted in multiples of this.
constexpr int kRegisterGranule = 8;

constexpr Hardware card(int capability, int multiprocessors, int threads, int shared_kb, int block_kb,
                        int64_t cache_kb) {
  return {capability,           multiprocessors,     threads, 64 * kKilobyte, shared_kb * kKilobyte,
          block_kb * kKilobyte, cache_kb * kKilobyte};
}

constexpr Hardware kH100 = card(90, 132, 2048, 228, 227, 51200);

constexpr Hardware kTypicalCards[] = {
    card(50, 5, 2048, 64, 48, 2048),       // GTX 750 Ti
    card(61, 20, 2048, 96, 48, 2048),      // GTX 1080
    card(70, 80, 2048, 96, 96, 6144),      // V100
    card(75, 40, 1024, 64, 64, 4096),      // T4
    card(80, 108, 2048, 164, 163, 40960),  // A100
    card(86, 28, 1536, 100, 99, 3072),     // RTX 3060
    card(89, 128, 1536, 100, 99, 73728),   // RTX 4090
    kH100,
    card(120, 170, 1536, 100, 99, 98304),  // RTX 5090
};

/// The shared memory that CUDA keeps for itself in each block.
int reserved_shared(const Hardware& hardware) { return hardware.capability >= 80 ? kKilobyte : 0; }

double shared_in_all(const Hardware& hardware) {
  return static_cast<double>(hardware.multiprocessors) * hardware.shared_per_multiprocessor;
}

}  // namespace

int Hardware::most_cluster_blocks() const {
  constexpr int kMostPortable = 8;
  if (capability < 90) return 1;
  // Its blocks must all find room in one part of the card, or of a slice of it.
  return static_cast<int>(
      std::bit_floor(static_cast<unsigned>(std::clamp(multiprocessors / 2, 1, kMostPortable))));
}

int Hardware::resident_blocks(int threads, int registers_per_thread, int shared_bytes) const {
  if (shared_bytes > shared_per_block) return 0;
  const auto registers = static_cast<int>(round_up(registers_per_thread, kRegisterGranule)) * threads;
  return std::min({threads_per_multiprocessor / threads, registers_per_multiprocessor / registers,
                   shared_per_multiprocessor / std::max(shared_bytes + reserved_shared(*this), 1)});
}

int Hardware::shared_for_each_of(int blocks) const {
  return std::min(shared_per_block, shared_per_multiprocessor / blocks - reserved_shared(*this));
}

int Hardware::shared_for_at_most(int blocks) const { return shared_for_each_of(blocks + 1) + kKilobyte; }

double Hardware::relative_speed() const { return shared_in_all(*this) / shared_in_all(kH100); }

std::optional<Hardware> typical_card(int capability) {
  const auto* found = std::ranges::find(kTypicalCards, capability, &Hardware::capability);
  return found == std::end(kTypicalCards) ? std::nullopt : std::optional(*found);
}

}  // namespace graphrun::codegen::cuda
