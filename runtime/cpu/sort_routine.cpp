// A radix sort of each row, or for top-k a selection that passes over most elements with one comparison.
#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <numeric>
#include <utility>

#include "runtime/cpu/sequential_routine.h"

namespace graphrun::cpu {
namespace {

template <class Word>
struct SortEntry {
  Word key;
  Word index;

  auto operator<=>(const SortEntry&) const = default;
};

/// An unsigned number that sorts as `x` is to, with both zeros equal and NaN last.
template <class Word, class T>
Word sort_key(T x, bool descending) {
  constexpr Word kSignBit = Word{1} << (8 * sizeof(Word) - 1);
  Word key = 0;
  if constexpr (std::is_integral_v<T>) {
    key = static_cast<Word>(x) ^ (std::is_signed_v<T> ? kSignBit : 0);
  } else {
    const auto wide = convert_element<std::conditional_t<sizeof(Word) == sizeof(float), float, double>>(x);
    if (std::isnan(wide)) return std::numeric_limits<Word>::max();
    const Word flipped = Word{0} - Word{wide < 0};  // a branch would follow the signs, which are random
    key = (std::bit_cast<Word>(wide) | kSignBit) ^ flipped;
  }
  return descending ? ~key : key;
}

class SortRoutine : public SequentialRoutine {
 public:
  SortRoutine(const Kernel& kernel, Preparation& preparation)
      : SequentialRoutine(kernel, std::ssize(kernel.head->operands[0].shape) - 1),
        kept_(kernel.extents.back()),
        is_descending_(head_.operation.as<ir::SortSettings>().descending),
        is_wide_(size_of(dtype_) > 4 || length_ > std::numeric_limits<uint32_t>::max()),
        selects_(kept_ <= length_ / (kept_ <= kMostInserted ? 2 : kLeastNarrowing)),
        capacity_(selects_ ? 2 * kept_ + kLookedAtTogether : length_) {
    preparation.reserve_scratch(2 * capacity_ * (is_wide_ ? 16 : 8));
  }

  void run(void* const* buffers, const Workers& workers) const override {
    if (kept_ == 0) return;
    const int64_t cycles = size() * (selects_ ? 1 : kCyclesPerSortedElement);
    workers.for_ranges(outer_, cycles, [&](int64_t begin, int64_t end, std::byte* scratch) {
      visit_dtype(dtype_, [&]<class T>() {
        for (int64_t row = begin; row < end; ++row) {
          const T* values = operand<T>(buffers, 0) + row * length_;
          int64_t* order = result<int64_t>(buffers) + row * kept_;
          if constexpr (sizeof(T) <= 4) {
            if (!is_wide_) {
              sort_row(values, reinterpret_cast<SortEntry<uint32_t>*>(scratch), order);
              continue;
            }
          }
          sort_row(values, reinterpret_cast<SortEntry<uint64_t>*>(scratch), order);
        }
      });
    });
  }

 private:
  static constexpr int64_t kCyclesPerSortedElement = 30;
  static constexpr int64_t kLeastNarrowing = 16;
  static constexpr int64_t kLookedAtTogether = 32;

  /// So few are kept sorted all along, which also gives the tightest bound to pass over the rest with.
  static constexpr int64_t kMostInserted = 32;

  /// Fewer take less time to compare than 256 digits take to count.
  static constexpr int64_t kFewestForRadixSort = 64;

  template <class T, class Word>
  void sort_row(const T* values, SortEntry<Word>* entries, int64_t* order) const {
    const SortEntry<Word>* sorted = entries;
    if (!selects_) {
      for (int64_t i = 0; i < length_; ++i) entries[i] = entry_at<Word>(values, i);
      sorted = sort(entries, entries + capacity_, length_);
    } else if (kept_ <= kMostInserted) {
      insert_best(values, entries);
    } else {
      sorted = sort(entries, entries + capacity_, select(values, entries));
    }
    for (int64_t i = 0; i < kept_; ++i) order[i] = static_cast<int64_t>(sorted[i].index);
  }

  template <class Word, class T>
  SortEntry<Word> entry_at(const T* values, int64_t i) const {
    return {sort_key<Word>(values[i], is_descending_), static_cast<Word>(i)};
  }

  /// False only if none of them comes before `bound`. The compiler makes vectors of it.
  template <class T>
  bool may_precede(const T* values, T bound) const {
    int behind = 0;
    if constexpr (std::is_arithmetic_v<T>) {
      if (is_descending_) {
        for (int64_t i = 0; i < kLookedAtTogether; ++i) behind += values[i] <= bound ? 1 : 0;
      } else {
        for (int64_t i = 0; i < kLookedAtTogether; ++i) behind += values[i] >= bound ? 1 : 0;
      }
    }
    return behind < kLookedAtTogether;
  }

  /// The first of [first, end) that may come before `bound`, or `end`.
  template <class T>
  int64_t next_candidate(const T* values, int64_t first, int64_t end, T bound) const {
    if constexpr (std::is_arithmetic_v<T>) {
      while (first + kLookedAtTogether <= end && !may_precede(values + first, bound))
        first += kLookedAtTogether;
      if (is_descending_) {
        while (first < end && values[first] <= bound) ++first;
      } else {
        while (first < end && values[first] >= bound) ++first;
      }
    }
    return first;
  }

  template <class T, class Word>
  void insert_best(const T* values, SortEntry<Word>* best) const {
    const auto insert = [&](const SortEntry<Word>& entry, int64_t place) {
      for (; place > 0 && entry.key < best[place - 1].key; --place) best[place] = best[place - 1];
      best[place] = entry;
    };
    const int64_t worst = kept_ - 1;
    for (int64_t i = 0; i <= worst; ++i) insert(entry_at<Word>(values, i), i);
    in_cancellable_pieces(length_, [&](int64_t begin, int64_t end) {
      for (int64_t i = std::max(begin, kept_); i < end; ++i) {
        i = next_candidate(values, i, end, values[best[worst].index]);
        if (i == end) break;
        const SortEntry<Word> entry = entry_at<Word>(values, i);
        if (entry.key < best[worst].key) insert(entry, worst);
      }
    });
  }

  /// Leaves candidates in the order of their indices, and returns their number.
  template <class T, class Word>
  int64_t select(const T* values, SortEntry<Word>* entries) const {
    int64_t count = 0;
    std::optional<SortEntry<Word>> last_kept;
    in_cancellable_pieces(length_, [&](int64_t begin, int64_t end) {
      for (int64_t first = begin; first < end; first += kLookedAtTogether) {
        const int64_t last = std::min(first + kLookedAtTogether, end);
        if (last_kept && last - first == kLookedAtTogether &&
            !may_precede(values + first, values[last_kept->index]))
          continue;
        for (int64_t i = first; i < last; ++i) {
          entries[count] = entry_at<Word>(values, i);
          count += !last_kept || entries[count].key < last_kept->key ? 1 : 0;
        }
        if (count < 2 * kept_) continue;
        last_kept = narrow(entries, count);
        count = kept_;
      }
    });
    return count;
  }

  /// Keeps the best, in their order, and returns the worst of those.
  template <class Entry>
  Entry narrow(Entry* entries, int64_t count) const {
    Entry* spare = entries + capacity_;
    std::copy_n(entries, count, spare);
    std::nth_element(spare, spare + kept_ - 1, spare + count);
    const Entry last = spare[kept_ - 1];
    std::copy_if(entries, entries + count, spare, [&](const Entry& entry) { return entry <= last; });
    std::copy_n(spare, kept_, entries);
    return last;
  }

  /// Returns whichever array has the result.
  template <class Entry>
  static Entry* sort(Entry* entries, Entry* spare, int64_t count) {
    if (count < kFewestForRadixSort) {
      std::sort(entries, entries + count);
      return entries;
    }
    constexpr size_t kDigits = sizeof entries->key;
    const auto digit = [](const Entry& entry, size_t place) {
      return static_cast<uint8_t>(entry.key >> 8 * place);
    };
    std::array<std::array<decltype(entries->key), 256>, kDigits> places{};
    for (int64_t i = 0; i < count; ++i) {
      for (size_t place = 0; place < kDigits; ++place) ++places[place][digit(entries[i], place)];
    }
    for (size_t place = 0; place < kDigits; ++place) {
      auto& next = places[place];
      if (std::cmp_equal(next[digit(entries[0], place)], count)) continue;
      std::exclusive_scan(next.begin(), next.end(), next.begin(), decltype(entries->key){0});
      in_cancellable_pieces(count, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) spare[next[digit(entries[i], place)]++] = entries[i];
      });
      std::swap(entries, spare);
    }
    return entries;
  }

  int64_t kept_;
  bool is_descending_;
  bool is_wide_;  // an entry's key and index have 64 bits each
  bool selects_;
  int64_t capacity_;  // of each of a worker's two arrays of entries
};

}  // namespace

std::unique_ptr<Routine> make_sort_routine(const Kernel& kernel, Preparation& preparation) {
  return std::make_unique<SortRoutine>(kernel, preparation);
}

}  // namespace graphrun::cpu
