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

/// Of `count` complex numbers whose parts lie in turn.
template <class V, class T>
void multiply_points(T* points, const Complex<T>* factors, int64_t count) {
  constexpr int kLanes = kLanesOf<V>;
  const auto read = [](const void* from, Complex<V>& z) {
    std::memcpy(&z.re, from, sizeof(V));
    std::memcpy(&z.im, static_cast<const T*>(from) + kLanes, sizeof(V));
    shuffle_pair<Deinterleaving<kLanes>>(z.re, z.im);
  };
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    Complex<V> z;
    Complex<V> factor;
    read(points + 2 * i, z);
    read(factors + i, factor);
    z = z * factor;
    shuffle_pair<Interleaving<kLanes>>(z.re, z.im);
    std::memcpy(points + 2 * i, &z.re, sizeof(V));
    std::memcpy(points + 2 * i + kLanes, &z.im, sizeof(V));
  }
  for (; i < count; ++i) {
    const Complex<T> z = Complex<T>{points[2 * i], points[2 * i + 1]} * factors[i];
    points[2 * i] = z.re;
    points[2 * i + 1] = z.im;
  }
}

/// Where each point of a line must start for the bins to end in order.
std::vector<int32_t> digit_reversal(const Integers& radices) {
  std::vector<int32_t> points{0};
  for (const int64_t radix : radices) {
    std::vector<int32_t> joined;
    joined.reserve(points.size() * radix);
    for (const int32_t point : points) {
      for (int64_t digit = 0; digit < radix; ++digit)
        joined.push_back(static_cast<int32_t>(point + digit * std::ssize(points)));
    }
    points = std::move(joined);
  }
  return points;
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
        passes_(ir::FourierPasses::of({head_.operation.type.dtype, head_.operands[0].shape}, bins_).value()),
        reversed_(digit_reversal(passes_.radices)),
        places_(places_of_numbers()) {
    const int64_t points = passes_.uses_chirps() ? 2 * passes_.period : passes_.points + 1;
    preparation.reserve_scratch(std::max(points, bins_) * 2 * isa_.vector_bytes);
  }

  void run(void* const* buffers, const Workers& workers) const override {
    const bool is_single = head_.operation.type.dtype == DType::F32;
    const int64_t lanes = isa_.vector_bytes / size_of(head_.operation.type.dtype);
    const int64_t outer = head_.operands[0].shape[0];
    const int64_t bundles = inner_ == 1 ? ceil_div(outer, lanes) : outer * ceil_div(inner_, lanes);
    const int64_t cycles = bundles * passes_.period * std::ssize(passes_.radices) * kCyclesPerPointAndPass;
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

  /// Where each number of a line is read to. An inverse transform is the forward one of the samples in
  /// reverse.
  std::vector<int32_t> places_of_numbers() const {
    std::vector<int32_t> points(reversed_.begin(), reversed_.begin() + passes_.points);
    if (head_.operation.as<ir::FourierSettings>().inverse) std::reverse(points.begin() + 1, points.end());
    std::vector<int32_t> places;
    for (const int32_t point : points) {
      places.push_back(2 * point);
      if (!lacks_imaginary_parts()) places.push_back(2 * point + 1);
    }
    return places;
  }

  bool lacks_imaginary_parts() const { return parts_ == 1 && !passes_.pairs_samples(); }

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
  void run_passes(Complex<V>* line, const Complex<T>* table) const {
    const Complex<T>* const roots = table + passes_.first_root_of_period();
    const int64_t order = passes_.uses_chirps() ? passes_.period : length_;
    for (int64_t done = 1; const int64_t radix : passes_.radices) {
      if (radix > ir::FourierPasses::kLargestUsualRadix) {
        join_by_prime(line, passes_.period, done, radix, roots, order);
      } else {
        join_transforms(line, passes_.period, done, radix, roots, order);
      }
      done *= radix;
    }
  }

  /// The way back is a forward transform of the spectrum in reverse, in a second period after the line.
  template <class T, class V>
  void convolve_with_chirp(Complex<V>* line, const Complex<T>* table) const {
    const int64_t period = passes_.period;
    const Complex<T>* const response = table + passes_.first_of_response();
    const Complex<T>* const chirp = table + passes_.first_of_chirp();
    Complex<V>* const product = line + period;
    for (int64_t point = 0; point < period; ++point) {
      Complex<V>& z = line[reversed_[point]];
      z = point < passes_.points ? z * chirp[point] : Complex<V>{};
    }
    run_passes(line, table);
    for (int64_t bin = 0; bin < period; ++bin)
      product[reversed_[bin == 0 ? 0 : period - bin]] = line[bin] * response[bin];
    run_passes(product, table);
    for (int64_t bin = 0; bin < passes_.points; ++bin) line[bin] = product[bin] * chirp[bin];
    // Rounding noise there would make the phase of a real signal's first bin ±π at random.
    if (lacks_imaginary_parts()) line[0].im = V{};
  }

  template <class T, class V>
  void transform(const Task& task) const {
    constexpr int64_t kLanes = kLanesOf<V>;
    const auto* const samples = static_cast<const T*>(task.buffers[head_.operands[0].buffer]);
    const auto* const table = static_cast<const Complex<T>*>(task.buffers[head_.operands[1].buffer]);
    T* const results = static_cast<T*>(task.buffers[result_.buffer]) + result_.index.constant();
    auto* const line = reinterpret_cast<Complex<V>*>(task.scratch);
    auto* const numbers = reinterpret_cast<V*>(task.scratch);
    const bool turns = head_.operation.as<ir::FourierSettings>().turns;
    const int64_t bundles_across = ceil_div(inner_, kLanes);
    for (int64_t bundle = task.first_bundle; bundle < task.end_bundle; ++bundle) {
      const int64_t outer = inner_ == 1 ? bundle * kLanes : bundle / bundles_across;
      const int64_t column = bundle % bundles_across * kLanes;
      const int64_t lines =
          std::min(kLanes, inner_ == 1 ? head_.operands[0].shape[0] - outer : inner_ - column);
      if (lacks_imaginary_parts()) std::fill_n(line, passes_.period, Complex<V>{});
      read_bundle<V, T>(
          {samples + (outer * length_ * inner_ + column) * parts_, lines, length_, inner_, parts_}, numbers,
          places_.data());
      passes_.uses_chirps() ? convolve_with_chirp(line, table) : run_passes(line, table);
      if (passes_.pairs_samples()) unpair(line, passes_.points, bins_, table);
      T* const first = results + (outer * bins_ * inner_ + column * (turns ? bins_ : 1)) * 2;
      write_bundle<V, T>(numbers, {first, lines, bins_, turns ? 1 : inner_, 2});
      if (turns) multiply_points<V>(first, table + passes_.table_length() + column * bins_, lines * bins_);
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
  std::vector<int32_t> reversed_;
  std::vector<int32_t> places_;
};

}  // namespace

std::unique_ptr<Routine> make_fourier_routine(const Kernel& kernel, Preparation& preparation) {
  return std::make_unique<FourierRoutine>(kernel, preparation);
}

}  // namespace graphrun::cpu
