// What Scan, ArgSort and Scatter share. In each, an element depends on those before it. They are not
// generated.
#pragma once

#include <cmath>
#include <memory>
#include <type_traits>

#include "runtime/cpu/routine.h"

namespace graphrun::cpu {

template <class T>
T combined(ir::Combiner combiner, T a, T b) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  switch (combiner) {
    case ir::Combiner::Sum: return static_cast<T>(static_cast<Wrapping>(a) + static_cast<Wrapping>(b));
    case ir::Combiner::Product: return static_cast<T>(static_cast<Wrapping>(a) * static_cast<Wrapping>(b));
    case ir::Combiner::Max: return std::isnan(a) ? a : std::max(b, a);
    case ir::Combiner::Min: return std::isnan(a) ? a : std::min(b, a);
    case ir::Combiner::Replace: break;
  }
  return b;
}

/// Calls use(join). Sums and maxima are the commonest, and get loops of their own.
template <class Use>
void with_join(ir::Combiner combiner, const Use& use) {
  if (combiner == ir::Combiner::Sum)
    return use([](auto a, auto b) { return combined(ir::Combiner::Sum, a, b); });
  if (combiner == ir::Combiner::Max)
    return use([](auto a, auto b) { return combined(ir::Combiner::Max, a, b); });
  use([combiner](auto a, auto b) { return combined(combiner, a, b); });
}

/// The operand as [outer, length, inner], where the work goes along the middle axis.
class SequentialRoutine : public Routine {
 protected:
  static constexpr int64_t kCyclesPerElement = 4;

  /// One task may be a whole scan or sort, so these look for a cancellation themselves.
  static constexpr int64_t kStepsBetweenChecks = 1 << 14;

  SequentialRoutine(const Kernel& kernel, int64_t axis)
      : head_(*kernel.head),
        dtype_(kernel.buffers[head_.operands[0].buffer].dtype),
        result_(kernel.stores[0]) {
    const Shape& shape = head_.operands[0].shape;
    outer_ = element_count({shape.begin(), shape.begin() + axis});
    length_ = shape[axis];
    inner_ = element_count({shape.begin() + axis + 1, shape.end()});
  }

  template <class T>
  const T* operand(void* const* buffers, size_t number) const {
    return static_cast<const T*>(buffers[head_.operands[number].buffer]);
  }

  template <class T>
  T* result(void* const* buffers) const {
    return static_cast<T*>(buffers[result_.buffer]) + result_.index.constant();
  }

  int64_t size() const { return outer_ * length_ * inner_; }

  /// Calls body(begin, end) on pieces of [0, count), in order.
  template <class Body>
  static void in_cancellable_pieces(int64_t count, const Body& body) {
    for (int64_t begin = 0; begin < count; begin += kStepsBetweenChecks) {
      if (begin > 0) check_cancelled();
      body(begin, std::min(begin + kStepsBetweenChecks, count));
    }
  }

  Head head_;
  DType dtype_;
  codegen::Store result_;
  int64_t outer_;
  int64_t length_;
  int64_t inner_;
};

std::unique_ptr<Routine> make_scan_routine(const Kernel& kernel, Preparation& preparation);
std::unique_ptr<Routine> make_sort_routine(const Kernel& kernel, Preparation& preparation);
std::unique_ptr<Routine> make_scatter_routine(const Kernel& kernel, Preparation& preparation);

}  // namespace graphrun::cpu
