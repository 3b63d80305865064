#include <algorithm>

#include "runtime/cpu/column_sums.h"
#include "runtime/cpu/sequential_routine.h"

namespace graphrun::cpu {
namespace {

/// Totals are held in this between steps. Integers wrap alike at any width.
template <class T>
using Running = std::conditional_t<std::is_integral_v<T>,
                                   std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>, double>;

class ScanRoutine : public SequentialRoutine {
 public:
  ScanRoutine(const Kernel& kernel, Preparation& preparation)
      : SequentialRoutine(kernel, kernel.head->operation.as<ir::ScanSettings>().axis),
        isa_(preparation.machine().isa),
        lines_per_task_(std::clamp(
            round_up(inner_ * outer_ / preparation.machine().threads, kFewestLinesPerTask),
            kFewestLinesPerTask, length_ <= kLongestTinyLine ? kMostTinyLinesPerTask : kMostLinesPerTask)) {
    preparation.reserve_scratch(lines_per_task_ * size_of(DType::F64));
  }

  void run(void* const* buffers, const Workers& workers) const override {
    visit_dtype(dtype_, [&]<class T>() {
      with_join(head_.operation.as<ir::ScanSettings>().combiner, [&](auto join) {
        const T* const in = operand<T>(buffers, 0);
        T* const out = result<T>(buffers);
        const int64_t bands = ceil_div(inner_, lines_per_task_);
        const auto scan_rows = [=, this](int64_t begin, int64_t end, std::byte* /*scratch*/) {
          const int64_t start = begin * length_ * inner_;
          if constexpr (std::is_same_v<T, float>) {
            if (sums_small_planes())
              return add_all_rows(in + start, out + start, {end - begin, length_, inner_, inner_}, isa_);
          }
          if (length_ <= kLongestPlainLine)
            return scan_short_lines(in + start, out + start, end - begin, join);
          for (int64_t row = begin; row < end; ++row)
            scan_line(in + row * length_, out + row * length_, join);
        };
        const auto scan_bands = [=, this](int64_t begin, int64_t end, std::byte* scratch) {
          for (int64_t task = begin; task < end; ++task) {
            const int64_t line = task % bands * lines_per_task_;
            const int64_t start = task / bands * length_ * inner_ + line;
            scan_lines(in + start, out + start, std::min(lines_per_task_, inner_ - line),
                       reinterpret_cast<Running<T>*>(scratch), join);
          }
        };
        if (inner_ == 1 || sums_small_planes() ||
            (inner_ <= kMostPlainNeighbours && length_ <= kLongestPlainLine))
          return workers.for_ranges(outer_, size() * kCyclesPerElement, scan_rows);
        workers.for_ranges(outer_ * bands, size() * kCyclesPerElement, scan_bands);
      });
    });
  }

 private:
  /// The neighbouring lines that a task takes together. Their totals stay in the second-level cache.
  static constexpr int64_t kFewestLinesPerTask = 256;
  static constexpr int64_t kMostLinesPerTask = 32768;

  /// Those of tiny lines would be most of the traffic, and stay in the first. Longer lines would then be read
  /// from memory in too many short stretches.
  static constexpr int64_t kLongestTinyLine = 3;
  static constexpr int64_t kMostTinyLinesPerTask = 2048;

  /// The processor overlaps the joins of several such lines by itself.
  static constexpr int64_t kLongestPlainLine = 16;

  /// A band of fewer takes longer to set up than to go through a line at a time.
  static constexpr int64_t kMostPlainNeighbours = 7;

  /// The totals of sums stay in registers where a plane is small, or its rows are few streams.
  static constexpr int64_t kLargestSmallPlane = 2048;
  static constexpr int64_t kLongestSumInRegisters = 6;

  bool sums_floats() const {
    return dtype_ == DType::F32 && head_.operation.as<ir::ScanSettings>().combiner == ir::Combiner::Sum;
  }

  bool sums_small_planes() const {
    return sums_floats() && inner_ > 1 && length_ * inner_ <= kLargestSmallPlane;
  }

  template <class T, class Join>
  void scan_short_lines(const T* in, T* out, int64_t planes, Join join) const {
    const int64_t stride = inner_;
    const int64_t plane = length_ * stride;
    for (int64_t start = 0; start < planes * plane; start += plane) {
      for (int64_t first = start; first < start + stride; ++first) {
        auto total = convert_element<Running<T>>(in[first]);
        out[first] = in[first];
        for (int64_t i = first + stride; i < start + plane; i += stride)
          out[i] = convert_element<T>(total = join(total, convert_element<Running<T>>(in[i])));
      }
    }
  }

  /// Where totals are wider than the elements, two steps wait for only one join.
  template <class T, class Join>
  void scan_line(const T* in, T* out, Join join) const {
    const auto at = [&](int64_t step) { return convert_element<Running<T>>(in[step]); };
    Running<T> carried = at(0);
    out[0] = in[0];
    in_cancellable_pieces(length_, [&](int64_t begin, int64_t end) {
      Running<T> total = carried;
      int64_t step = std::max<int64_t>(begin, 1);
      for (; sizeof(T) < sizeof total && step + 1 < end; step += 2) {
        const Running<T> first = at(step);
        const Running<T> both = join(first, at(step + 1));
        out[step] = convert_element<T>(join(total, first));
        out[step + 1] = convert_element<T>(total = join(total, both));
      }
      for (; step < end; ++step) out[step] = convert_element<T>(total = join(total, at(step)));
      carried = total;
    });
  }

  template <class T, class Join>
  void scan_lines(const T* in, T* out, int64_t lines, Running<T>* totals, Join join) const {
    if constexpr (std::is_same_v<T, float>) {
      if (sums_floats() && length_ <= kLongestSumInRegisters)
        return add_all_rows(in, out, {1, length_, inner_, lines}, isa_);
    }
    std::transform(in, in + lines, totals, convert_element<Running<T>, T>);
    std::copy_n(in, lines, out);
    const int64_t stride = inner_;
    in_cancellable_pieces(length_, [&](int64_t begin, int64_t end) {
      begin = std::max<int64_t>(begin, 1);
      if constexpr (std::is_same_v<T, float>) {
        if (sums_floats()) return add_rows({in, out, stride, lines, totals}, begin, end, isa_);
      }
      for (int64_t step = begin; step < end; ++step) {
        for (int64_t line = 0; line < lines; ++line) {
          totals[line] = join(totals[line], convert_element<Running<T>>(in[step * stride + line]));
          out[step * stride + line] = convert_element<T>(totals[line]);
        }
      }
    });
  }

  Isa isa_;
  int64_t lines_per_task_;
};

}  // namespace

std::unique_ptr<Routine> make_scan_routine(const Kernel& kernel, Preparation& preparation) {
  return std::make_unique<ScanRoutine>(kernel, preparation);
}

}  // namespace graphrun::cpu
