#include "graph/memory_budget.h"

#include <utility>

#include "graph/error.h"

namespace graphrun {

std::shared_ptr<void> MemoryBudget::reserve(int64_t bytes) {
  int64_t in_use = used_;
  do {
    if (limit_ > 0 && bytes > limit_ - in_use) {
      fail(ErrorKind::OutOfMemory,
           "the memory limit of {} bytes is too low: {} are in use and {} more are needed", limit_, in_use,
           bytes);
    }
  } while (!used_.compare_exchange_weak(in_use, in_use + bytes));
  return {this, [budget = shared_from_this(), bytes](void*) { budget->used_ -= bytes; }};
}

std::shared_ptr<std::byte> MemoryBudget::allocate(int64_t bytes, const Allocator& allocator) {
  std::shared_ptr<void> reservation = reserve(bytes);
  std::shared_ptr<std::byte> memory = allocator(bytes);
  std::byte* address = memory.get();
  return {address, [memory = std::move(memory), reservation = std::move(reservation)](std::byte*) mutable {
            memory.reset();
            reservation.reset();
          }};
}

}  // namespace graphrun
