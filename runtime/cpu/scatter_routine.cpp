#include <algorithm>
#include <cstring>

#include "runtime/cpu/sequential_routine.h"

namespace graphrun::cpu {
namespace {

/// Each task owns some rows and looks through all the indices, so the updates of each element keep their
/// order.
class ScatterRoutine : public SequentialRoutine {
 public:
  ScatterRoutine(const Kernel& kernel, Preparation& preparation)
      : SequentialRoutine(kernel, 0),
        combiner_(head_.operation.as<ir::ScatterSettings>().combiner),
        updates_(head_.operands[1].shape[0]),
        widens_(is_half(dtype_) && combiner_ != ir::Combiner::Replace),
        tasks_(std::clamp<int64_t>(std::min(inner_ / kFewestColumnsPerTask, length_), 1,
                                   preparation.machine().threads)) {
    if (widens_) preparation.reserve_workspace(size() * size_of(DType::F32));
  }

  void run(void* const* buffers, const Workers& workers) const override {
    const int64_t cycles = size() + updates_ * inner_ * kCyclesPerElement;
    workers.for_ranges(tasks_, cycles, [&](int64_t begin, int64_t end, std::byte* /*scratch*/) {
      const Range rows{begin * length_ / tasks_, end * length_ / tasks_};
      visit_dtype(dtype_, [&]<class T>() {
        if constexpr (HalfElement<T>) {
          if (widens_) {
            auto* sums = reinterpret_cast<float*>(workers.workspace);
            combine<T>(buffers, rows, sums);
            return copy_rows(sums, rows, result<T>(buffers));
          }
        } else if (combiner_ != ir::Combiner::Replace) {
          return combine<T>(buffers, rows, result<T>(buffers));
        }
        scatter<T>(buffers, rows, result<T>(buffers), [](T /*old*/, T update) { return update; });
      });
    });
  }

 private:
  /// Reading an index takes about as long as updating this many.
  static constexpr int64_t kFewestColumnsPerTask = 8;

  /// The rows of later updates are fetched meanwhile.
  static constexpr int64_t kUpdatesAhead = 16;

  template <class From, class To>
  void copy_rows(const From* from, Range rows, To* to) const {
    const int64_t first = rows.begin * inner_;
    if constexpr (std::is_same_v<From, To>) {
      std::memcpy(to + first, from + first, (rows.end - rows.begin) * inner_ * sizeof(To));
    } else {
      std::transform(from + first, from + rows.end * inner_, to + first, convert_element<To, From>);
    }
  }

  template <class T, class Sum>
  void combine(void* const* buffers, Range rows, Sum* out) const {
    with_join(combiner_, [&](auto join) {
      scatter<T>(buffers, rows, out,
                 [join](Sum old, T update) { return join(old, convert_element<Sum>(update)); });
    });
  }

  template <class T, class Sum, class Join>
  void scatter(void* const* buffers, Range rows, Sum* out, Join join) const {
    copy_rows(operand<T>(buffers, 0), rows, out);
    const int64_t* indices = operand<int64_t>(buffers, 1);
    const T* updates = operand<T>(buffers, 2);
    const int64_t columns = inner_;
    const auto is_own = [rows](int64_t row) { return row >= rows.begin && row < rows.end; };
    in_cancellable_pieces(updates_, [&](int64_t begin, int64_t end) {
      if (columns == 1) {
        for (int64_t i = begin; i < end; ++i) {
          if (is_own(indices[i])) out[indices[i]] = join(out[indices[i]], updates[i]);
        }
        return;
      }
      for (int64_t i = begin; i < end; ++i) {
        if (const int64_t later = indices[std::min(i + kUpdatesAhead, end - 1)]; is_own(later))
          __builtin_prefetch(out + later * columns);
        if (!is_own(indices[i])) continue;
        Sum* row = out + indices[i] * columns;
        std::transform(row, row + columns, updates + i * columns, row, join);
      }
    });
  }

  ir::Combiner combiner_;
  int64_t updates_;
  bool widens_;
  int64_t tasks_;
};

}  // namespace

std::unique_ptr<Routine> make_scatter_routine(const Kernel& kernel, Preparation& preparation) {
  return std::make_unique<ScatterRoutine>(kernel, preparation);
}

}  // namespace graphrun::cpu
