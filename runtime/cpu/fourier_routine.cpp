// Fourier transforms of the lines of [outer, length, inner, parts]. A bundle of lines is copied into the
// lanes of vectors, transformed there, and copied out.
#include <algorithm>
#include <cstring>
#include <vector>

#include "runtime/cpu/butterflies.h"
#include "runtime/cpu/lanes.h"
#include "runtime/cpu/routine.h"

namespace graphrun::cpu {
namespace {

using fourier::Complex;

/// Up to a vector's worth of neighbouring lines, each a run of numbers: its points' parts in turn.
template <class T>
struct Bundle {
  T* first;
  int64_t lines;
  int64_t length;
  int64_t inner;
  int64_t parts;

  int64_t numbers() const { return length * parts; }

  T& at(int64_t line, int64_t number) const {
    if (inner == 1) return first[line * numbers() + number];
    return first[parts == 1 ? number * inner + line : (number / 2 * inner + line) * 2 + number % 2];
  }
};

/// Number k of each line goes to vectors[places[k]].
template <class V, class T>
void read_bundle(Bundle<const T> from, V* vectors, const int32_t* places) {
  constexpr int kLanes = kLanesOf<V>;
  int64_t number = 0;
  if (from.inner == 1) {
    for (; number + kLanes <= from.numbers(); number += kLanes) {
      V square[kLanes];
#pragma GCC unroll 16
      for (int line = 0; line < kLanes; ++line)
        std::memcpy(&square[line], &from.at(line < from.lines ? line : 0, number), sizeof(V));
      transpose_square(square);
#pragma GCC unroll 16
      for (int k = 0; k < kLanes; ++k) vectors[places[number + k]] = square[k];
    }
  } else if (from.lines == kLanes) {
    for (; number < from.numbers(); number += from.parts) {
      const T* const point = from.first + number * from.inner;
      std::memcpy(&vectors[places[number]], point, sizeof(V));
      if (from.parts == 1) continue;
      std::memcpy(&vectors[places[number + 1]], point + kLanes, sizeof(V));
      shuffle_pair<Deinterleaving<kLanes>>(vectors[places[number]], vectors[places[number + 1]]);
    }
  }
  for (; number < from.numbers(); ++number) {
    vectors[places[number]] = V{};
    for (int line = 0; line < from.lines; ++line) vectors[places[number]][line] = from.at(line, number);
  }
}

template <class V, class T>
void write_bundle(const V* vectors, Bundle<T> to) {
  constexpr int kLanes = kLanesOf<V>;
  int64_t number = 0;
  if (to.inner == 1) {
    for (; number + kLanes <= to.numbers(); number += kLanes) {
      V square[kLanes];
#pragma GCC unroll 16
      for (int k = 0; k < kLanes; ++k) square[k] = vectors[number + k];
      transpose_square(square);
#pragma GCC unroll 16
      for (int line = 0; line < kLanes; ++line) {
        if (line < to.lines) std::memcpy(&to.at(line, number), &square[line], sizeof(V));
      }
    }
  } else if (to.lines == kLanes) {
    for (; number < to.numbers(); number += 2) {
      V low = vectors[number];
      V high = vectors[number + 1];
      shuffle_pair<Interleaving<kLanes>>(low, high);
      std::memcpy(to.first + number * to.inner, &low, sizeof(V));
      std::memcpy(to.first + number * to.inner + kLanes, &high, sizeof(V));
    }
  }
  for (; number < to.numbers(); ++number) {
    for (int line = 0; line < to.lines; ++line) to.at(line, number) = vectors[number][line];
  }
}

class FourierRoutine : public Routine {
 public:
  FourierRoutine(const Kernel& kernel, Preparation& preparation)
      : head_(*kernel.head),
        result_(kernel.stores[0]),
        isa_(preparation.machine().isa),
        length_(head_.operands[0].shape[1]),
        inner_(head_.operands[0].shape[2]),
        parts_(head_.operands[0].shape[3]),
        bins_(head_.operation.as<ir::FourierSettings>().bins),
        passes_(ir::FourierPasses::of({head_.operation.type.dtype, head_.operands[0].shape}).value()),
        places_(digit_reversed_places()) {
    preparation.reserve_scratch(std::max(passes_.points + 1, bins_) * 2 * isa_.vector_bytes);
  }

  void run(void* const* buffers, const Workers& workers) const override {
    const bool is_single = head_.operation.type.dtype == DType::F32;
    const int64_t lanes = isa_.vector_bytes / size_of(head_.operation.type.dtype);
    const int64_t outer = head_.operands[0].shape[0];
    const int64_t bundles = inner_ == 1 ? ceil_div(outer, lanes) : outer * ceil_div(inner_, lanes);
    const int64_t cycles = bundles * passes_.points * std::ssize(passes_.radices) * kCyclesPerPointAndPass;
    workers.for_ranges(bundles, cycles, [&](int64_t begin, int64_t end, std::byte* scratch) {
      const Task task{buffers, begin, end, scratch};
      if (isa_.has(Feature::Avx512))
        return is_single ? transform_with_avx512<float>(task) : transform_with_avx512<double>(task);
      if (isa_.has(Feature::Avx2))
        return is_single ? transform_with_avx2<float>(task) : transform_with_avx2<double>(task);
      return is_single ? transform_with_sse2<float>(task) : transform_with_sse2<double>(task);
    });
  }

 private:
  static constexpr int64_t kCyclesPerPointAndPass = 10;

  struct Task {
    void* const* buffers;
    int64_t first_bundle;
    int64_t end_bundle;
    std::byte* scratch;
  };

  /// Where each number of a line must start for the bins to end in order. An inverse transform is the forward
  /// one of the samples in reverse.
  std::vector<int32_t> digit_reversed_places() const {
    std::vector<int32_t> points{0};
    for (const int64_t radix : passes_.radices) {
      std::vector<int32_t> joined;
      joined.reserve(points.size() * radix);
      for (const int32_t point : points) {
        for (int64_t digit = 0; digit < radix; ++digit)
          joined.push_back(static_cast<int32_t>(point + digit * std::ssize(points)));
      }
      points = std::move(joined);
    }
    if (head_.operation.as<ir::FourierSettings>().inverse) std::reverse(points.begin() + 1, points.end());
    std::vector<int32_t> places;
    for (const int32_t point : points) {
      places.push_back(2 * point);
      if (!lacks_imaginary_parts()) places.push_back(2 * point + 1);
    }
    return places;
  }

  bool lacks_imaginary_parts() const { return parts_ == 1 && !passes_.pairs_samples; }

  template <class T>
  [[gnu::target("avx512f"), gnu::flatten]] void transform_with_avx512(const Task& task) const {
    transform<T, Lanes<T, 64 / sizeof(T)>>(task);
  }

  template <class T>
  [[gnu::target("avx2,fma"), gnu::flatten]] void transform_with_avx2(const Task& task) const {
    transform<T, Lanes<T, 32 / sizeof(T)>>(task);
  }

  template <class T>
  [[gnu::flatten]] void transform_with_sse2(const Task& task) const {
    transform<T, Lanes<T, 16 / sizeof(T)>>(task);
  }

  template <class T, class V>
  void transform(const Task& task) const {
    constexpr int64_t kLanes = kLanesOf<V>;
    const auto* const samples = static_cast<const T*>(task.buffers[head_.operands[0].buffer]);
    const auto* const roots = static_cast<const Complex<T>*>(task.buffers[head_.operands[1].buffer]);
    T* const results = static_cast<T*>(task.buffers[result_.buffer]) + result_.index.constant();
    auto* const line = reinterpret_cast<Complex<V>*>(task.scratch);
    auto* const numbers = reinterpret_cast<V*>(task.scratch);
    const int64_t bundles_across = ceil_div(inner_, kLanes);
    for (int64_t bundle = task.first_bundle; bundle < task.end_bundle; ++bundle) {
      const int64_t outer = inner_ == 1 ? bundle * kLanes : bundle / bundles_across;
      const int64_t column = bundle % bundles_across * kLanes;
      const int64_t lines =
          std::min(kLanes, inner_ == 1 ? head_.operands[0].shape[0] - outer : inner_ - column);
      if (lacks_imaginary_parts()) std::fill_n(line, passes_.points, Complex<V>{});
      read_bundle<V, T>(
          {samples + (outer * length_ * inner_ + column) * parts_, lines, length_, inner_, parts_}, numbers,
          places_.data());
      for (int64_t done = 1; const int64_t radix : passes_.radices) {
        join_transforms(line, passes_.points, done, radix, roots, length_);
        done *= radix;
      }
      if (passes_.pairs_samples) unpair(line, passes_.points, bins_, roots);
      write_bundle<V, T>(numbers, {results + (outer * bins_ * inner_ + column) * 2, lines, bins_, inner_, 2});
    }
  }

  Head head_;
  codegen::Store result_;
  Isa isa_;
  int64_t length_;
  int64_t inner_;
  int64_t parts_;
  int64_t bins_;
  ir::FourierPasses passes_;
  std::vector<int32_t> places_;
};

}  // namespace

std::unique_ptr<Routine> make_fourier_routine(const Kernel& kernel, Preparation& preparation) {
  return std::make_unique<FourierRoutine>(kernel, preparation);
}

}  // namespace graphrun::cpu
