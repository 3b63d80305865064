#include <algorithm>
#include <array>

#include "runtime/cpu/sequential_routine.h"

namespace graphrun::cpu {
namespace {

/// Totals are held in this between steps. Integers wrap alike at any width.
template <class T>
using Running = std::conditional_t<std::is_integral_v<T>,
                                   std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>, double>;

/// With all that it calls compiled for AVX2, which converts twice as many floats at once.
[[gnu::target("avx2"), gnu::flatten]] void call_with_avx2(const auto& work) { work(); }

class ScanRoutine : public SequentialRoutine {
 public:
  ScanRoutine(const Kernel& kernel, Preparation& preparation)
      : SequentialRoutine(kernel, kernel.head->operation.as<ir::ScanSettings>().axis),
        has_avx2_(preparation.machine().isa.has(Feature::Avx2)),
        lines_per_task_(
            std::clamp(round_up(inner_ * outer_ / preparation.machine().threads, kFewestLinesPerTask),
                       kFewestLinesPerTask, kMostLinesPerTask)) {
    preparation.reserve_scratch(lines_per_task_ * size_of(DType::F64));
  }

  void run(void* const* buffers, const Workers& workers) const override {
    visit_dtype(dtype_, [&]<class T>() {
      with_join(head_.operation.as<ir::ScanSettings>().combiner, [&](auto join) {
        const T* const in = operand<T>(buffers, 0);
        T* const out = result<T>(buffers);
        const int64_t bands = ceil_div(inner_, lines_per_task_);
        const auto scan_rows = [=, this](int64_t begin, int64_t end, std::byte* /*scratch*/) {
          if (length_ <= kLongestPlainLine)
            return scan_short_lines(in + begin * length_, out + begin * length_, end - begin, join);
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
        if (inner_ == 1) return workers.for_ranges(outer_, size() * kCyclesPerElement, scan_rows);
        workers.for_ranges(outer_ * bands, size() * kCyclesPerElement, scan_bands);
      });
    });
  }

 private:
  /// The neighbouring lines that a task takes together. Their totals stay in the second-level cache.
  static constexpr int64_t kFewestLinesPerTask = 256;
  static constexpr int64_t kMostLinesPerTask = 32768;
  static constexpr int kLinesAtOnce = 4;

  /// The totals of more lines leave the first-level cache, and are then visited for two steps at once.
  static constexpr int64_t kMostLinesBySingleSteps = 4096;

  /// The processor overlaps the joins of several such lines by itself.
  static constexpr int64_t kLongestPlainLine = 16;

  template <class T, class Join>
  void scan_short_lines(const T* in, T* out, int64_t lines, Join join) const {
    const int64_t length = length_;
    for (int64_t line = 0; line < lines; ++line, in += length, out += length) {
      auto total = convert_element<Running<T>>(in[0]);
      out[0] = in[0];
      for (int64_t step = 1; step < length; ++step)
        out[step] = convert_element<T>(total = join(total, convert_element<Running<T>>(in[step])));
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

  template <int kSteps, class T, class Join>
  void advance(const T* from, T* to, int64_t lines, Running<T>* totals, Join join) const {
    const int64_t stride = inner_;
    const auto take = [&]<int kLines>(int64_t line) {
      // All is read before anything is written, which lets the compiler make vectors of it.
      std::array<Running<T>, kLines> next;
      for (int i = 0; i < kLines; ++i) next[i] = totals[line + i];
      for (int step = 0; step < kSteps; ++step) {
        for (int i = 0; i < kLines; ++i)
          next[i] = join(next[i], convert_element<Running<T>>(from[step * stride + line + i]));
        for (int i = 0; i < kLines; ++i) to[step * stride + line + i] = convert_element<T>(next[i]);
      }
      for (int i = 0; i < kLines; ++i) totals[line + i] = next[i];
    };
    int64_t line = 0;
    for (; line + kLinesAtOnce <= lines; line += kLinesAtOnce) take.template operator()<kLinesAtOnce>(line);
    for (; line < lines; ++line) take.template operator()<1>(line);
  }

  template <class T, class Join>
  void scan_lines(const T* in, T* out, int64_t lines, Running<T>* totals, Join join) const {
    std::transform(in, in + lines, totals, convert_element<Running<T>, T>);
    std::copy_n(in, lines, out);
    const auto scan_steps = [=, this](int64_t begin, int64_t end) {
      int64_t step = std::max<int64_t>(begin, 1);
      for (; lines > kMostLinesBySingleSteps && step + 2 <= end; step += 2)
        advance<2>(in + step * inner_, out + step * inner_, lines, totals, join);
      for (; step < end; ++step) advance<1>(in + step * inner_, out + step * inner_, lines, totals, join);
    };
    in_cancellable_pieces(length_, [&](int64_t begin, int64_t end) {
      if constexpr (std::is_same_v<T, float>) {
        if (has_avx2_) return call_with_avx2([&] { scan_steps(begin, end); });
      }
      scan_steps(begin, end);
    });
  }

  bool has_avx2_;
  int64_t lines_per_task_;
};

}  // namespace

std::unique_ptr<Routine> make_scan_routine(const Kernel& kernel, Preparation& preparation) {
  return std::make_unique<ScanRoutine>(kernel, preparation);
}

}  // namespace graphrun::cpu
