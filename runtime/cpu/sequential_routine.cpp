// Scan, ArgSort and Scatter, in which each element depends on those before it. They are not generated.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>
#include <type_traits>

#include "graph/error.h"
#include "graph/run_control.h"
#include "runtime/cpu/routine.h"

namespace graphrun::cpu {
namespace {

using ir::Combiner;

/// Results are held in this between steps. Integers wrap alike at any width.
template <class T>
using Running = std::conditional_t<std::is_integral_v<T>,
                                   std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>, double>;

template <class T>
T combined(Combiner combiner, T a, T b) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  switch (combiner) {
    case Combiner::Sum: return static_cast<T>(static_cast<Wrapping>(a) + static_cast<Wrapping>(b));
    case Combiner::Product: return static_cast<T>(static_cast<Wrapping>(a) * static_cast<Wrapping>(b));
    case Combiner::Max: return a > b || std::isnan(a) ? a : b;
    case Combiner::Min: return a < b || std::isnan(a) ? a : b;
    case Combiner::Replace: break;
  }
  return b;
}

/// The neighbouring lines that a task takes together, so that it uses whole cache lines.
constexpr int64_t kLinesPerTask = 256;

constexpr int64_t kCyclesPerElement = 4;

/// One task may be a whole scan or sort, so these look for a cancellation themselves.
constexpr int64_t kStepsBetweenChecks = 1 << 12;

/// The operand as [outer, length, inner], where the work goes along the middle axis.
class SequentialRoutine : public Routine {
 protected:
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

  Head head_;
  DType dtype_;
  codegen::Store result_;
  int64_t outer_;
  int64_t length_;
  int64_t inner_;
};

class ScanRoutine : public SequentialRoutine {
 public:
  ScanRoutine(const Kernel& kernel, Preparation& preparation)
      : SequentialRoutine(kernel, kernel.head->operation.as<ir::ScanSettings>().axis) {
    preparation.reserve_scratch(kLinesPerTask * sizeof(double));
  }

  void run(void* const* buffers, const Workers& workers) const override {
    const int64_t bands = ceil_div(inner_, kLinesPerTask);
    workers.for_ranges(
        outer_ * bands, size() * kCyclesPerElement, [&](int64_t begin, int64_t end, std::byte* scratch) {
          for (int64_t task = begin; task < end; ++task) {
            const int64_t line = task % bands * kLinesPerTask;
            const int64_t start = task / bands * length_ * inner_ + line;
            visit_dtype(dtype_, [&]<class T>() {
              scan(operand<T>(buffers, 0) + start, result<T>(buffers) + start,
                   std::min(kLinesPerTask, inner_ - line), reinterpret_cast<Running<T>*>(scratch));
            });
          }
        });
  }

 private:
  template <class T>
  void scan(const T* in, T* out, int64_t lines, Running<T>* totals) const {
    const Combiner combiner = head_.operation.as<ir::ScanSettings>().combiner;
    for (int64_t step = 0; step < length_; ++step) {
      if (step % kStepsBetweenChecks == kStepsBetweenChecks - 1) check_cancelled();
      for (int64_t line = 0; line < lines; ++line) {
        const auto x = convert_element<Running<T>>(in[step * inner_ + line]);
        totals[line] = step == 0 ? x : combined(combiner, totals[line], x);
        out[step * inner_ + line] = convert_element<T>(totals[line]);
      }
    }
  }
};

/// An unsigned number that sorts as `x` does, with both zeros equal and NaN last.
template <class T>
uint64_t sort_key(T x) {
  constexpr uint64_t kSignBit = uint64_t{1} << 63;
  const auto wide = convert_element<Running<T>>(x);
  if constexpr (std::is_integral_v<T>) {
    return static_cast<uint64_t>(wide) ^ (std::is_signed_v<T> ? kSignBit : 0);
  } else {
    if (std::isnan(wide)) return UINT64_MAX;
    return wide < 0 ? ~std::bit_cast<uint64_t>(wide) : std::bit_cast<uint64_t>(wide) | kSignBit;
  }
}

class ArgSortRoutine : public SequentialRoutine {
 public:
  ArgSortRoutine(const Kernel& kernel, Preparation& preparation)
      : SequentialRoutine(kernel, std::ssize(kernel.head->operands[0].shape) - 1) {
    preparation.reserve_scratch(length_ * size_of(DType::U64));
  }

  void run(void* const* buffers, const Workers& workers) const override {
    const auto levels = static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(length_)));
    workers.for_ranges(outer_, size() * levels * kCyclesPerElement,
                       [&](int64_t begin, int64_t end, std::byte* scratch) {
                         auto* keys = reinterpret_cast<uint64_t*>(scratch);
                         for (int64_t row = begin; row < end; ++row) {
                           int64_t* order = result<int64_t>(buffers) + row * length_;
                           visit_dtype(dtype_, [&]<class T>() {
                             const T* values = operand<T>(buffers, 0) + row * length_;
                             for (int64_t i = 0; i < length_; ++i) keys[i] = sort_key(values[i]);
                           });
                           std::iota(order, order + length_, 0);
                           int64_t comparisons = 0;
                           std::sort(order, order + length_, [&](int64_t a, int64_t b) {
                             if (++comparisons % kStepsBetweenChecks == 0) check_cancelled();
                             return keys[a] < keys[b] || (keys[a] == keys[b] && a < b);
                           });
                         }
                       });
  }
};

/// Tasks own columns, so the updates of each element keep their order.
class ScatterRoutine : public SequentialRoutine {
 public:
  ScatterRoutine(const Kernel& kernel, Preparation& preparation)
      : SequentialRoutine(kernel, 0),
        updates_(head_.operands[1].shape[0]),
        widens_(is_half(dtype_) && head_.operation.as<ir::ScatterSettings>().combiner != Combiner::Replace) {
    if (widens_) preparation.reserve_workspace(size() * size_of(DType::F32));
  }

  void run(void* const* buffers, const Workers& workers) const override {
    const int64_t cycles = size() + updates_ * inner_ * kCyclesPerElement;
    workers.for_ranges(ceil_div(inner_, kLinesPerTask), cycles,
                       [&](int64_t begin, int64_t end, std::byte* /*scratch*/) {
                         const int64_t first = begin * kLinesPerTask;
                         const int64_t lines = std::min(end * kLinesPerTask, inner_) - first;
                         visit_dtype(dtype_, [&]<class T>() {
                           T* out = result<T>(buffers) + first;
                           if constexpr (HalfElement<T>) {
                             if (widens_) {
                               float* sums = reinterpret_cast<float*>(workers.workspace) + first;
                               scatter<T>(buffers, first, lines, sums);
                               return copy_lines(sums, lines, out);
                             }
                           }
                           scatter<T>(buffers, first, lines, out);
                         });
                       });
  }

 private:
  template <class From, class To>
  void copy_lines(const From* from, int64_t lines, To* to) const {
    const bool is_whole = lines == inner_;
    for (int64_t row = 0; row < (is_whole ? 1 : length_); ++row)
      copy_run(from + row * inner_, is_whole ? size() : lines, to + row * inner_);
  }

  template <class From, class To>
  static void copy_run(const From* from, int64_t count, To* to) {
    if constexpr (std::is_same_v<From, To>) {
      std::memcpy(to, from, count * sizeof(To));
    } else {
      std::transform(from, from + count, to, convert_element<To, From>);
    }
  }

  template <class T, class Sum>
  void scatter(void* const* buffers, int64_t first, int64_t lines, Sum* out) const {
    const Combiner combiner = head_.operation.as<ir::ScatterSettings>().combiner;
    copy_lines(operand<T>(buffers, 0) + first, lines, out);
    for (int64_t update = 0; update < updates_; ++update) {
      const int64_t row = operand<int64_t>(buffers, 1)[update];
      if (row < 0 || row >= length_) continue;
      const T* source = operand<T>(buffers, 2) + update * inner_ + first;
      Sum* target = out + row * inner_;
      if (combiner == Combiner::Replace) {
        copy_run(source, lines, target);
        continue;
      }
      for (int64_t line = 0; line < lines; ++line) {
        target[line] = convert_element<Sum>(combined(combiner, convert_element<Running<T>>(target[line]),
                                                     convert_element<Running<T>>(source[line])));
      }
    }
  }

  int64_t updates_;
  bool widens_;
};

}  // namespace

std::unique_ptr<Routine> make_sequential_routine(const Kernel& kernel, Preparation& preparation) {
  switch (kernel.head->operation.primitive) {
    case ir::Primitive::Scan: return std::make_unique<ScanRoutine>(kernel, preparation);
    case ir::Primitive::ArgSort: return std::make_unique<ArgSortRoutine>(kernel, preparation);
    case ir::Primitive::Scatter: return std::make_unique<ScatterRoutine>(kernel, preparation);
    default: fail_internal("the CPU has no routine for {}", kernel.head->operation.primitive);
  }
}

}  // namespace graphrun::cpu
