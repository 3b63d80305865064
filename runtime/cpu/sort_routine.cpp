// A radix sort of each row, or for top-k a selection that passes over most elements with one comparison.
#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <numeric>
#include <span>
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
        if constexpr (sizeof(T) <= 4) {
          if (!is_wide_) return sort_rows<T, uint32_t>(buffers, begin, end, scratch);
        }
        sort_rows<T, uint64_t>(buffers, begin, end, scratch);
      });
    });
  }

 private:
  static constexpr int64_t kCyclesPerSortedElement = 30;
  static constexpr int64_t kLeastNarrowing = 4;
  static constexpr int64_t kLookedAtTogether = 32;

  /// So few are kept sorted all along, which also gives the tightest bound to pass over the rest with.
  static constexpr int64_t kMostInserted = 32;

  /// Fewer take less time to compare than 256 digits take to count.
  static constexpr int64_t kFewestForRadixSort = 64;

  /// Comparing all pairs of so few takes less time than the mispredicted branches of a sort.
  static constexpr int64_t kMostRanked = 64;
  static constexpr int64_t kMostRankedForSelection = 16;

  static constexpr int64_t kRowsRankedTogether = 8;

  template <class T, class Word>
  void sort_rows(void* const* buffers, int64_t begin, int64_t end, std::byte* scratch) const {
    const bool ranks = length_ <= (selects_ ? kMostRankedForSelection : kMostRanked);
    for (int64_t row = begin; row < end; row += ranks ? kRowsRankedTogether : 1) {
      const T* values = operand<T>(buffers, 0) + row * length_;
      int64_t* order = result<int64_t>(buffers) + row * kept_;
      if (!ranks) {
        sort_row(values, reinterpret_cast<SortEntry<Word>*>(scratch), order);
      } else if (end - row > kRowsRankedTogether / 2) {
        rank_rows<kRowsRankedTogether, Word>(values, std::min(kRowsRankedTogether, end - row), order);
      } else {
        rank_rows<kRowsRankedTogether / 2, Word>(values, end - row, order);
      }
    }
  }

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

  /// An element's place is the number of those that come before it. Each lane of the compiler's vectors has a
  /// row, and they compare signed numbers soonest.
  template <int64_t kLanes, class Word, class T>
  void rank_rows(const T* values, int64_t rows, int64_t* order) const {
    using Signed = std::make_signed_t<Word>;
    using Column = std::array<Signed, kLanes>;
    const int64_t length = length_;
    const int64_t kept = kept_;
    const bool is_descending = is_descending_;
    std::array<Column, kMostRanked> keys;
    for (int64_t i = 0; i < length; ++i) {
      for (int64_t row = 0; row < kLanes; ++row) {
        const Word key = sort_key<Word>(values[std::min(row, rows - 1) * length + i], is_descending);
        keys[i][row] = static_cast<Signed>(key) ^ std::numeric_limits<Signed>::min();
      }
    }
    std::array<std::array<uint8_t, kMostRanked>, kLanes> by_rank;
    for (int64_t i = 0; i < length; ++i) {
      Column ranks;
      ranks.fill(static_cast<Signed>(i));
      for (int64_t earlier = 0; earlier < i; ++earlier) {
        for (int64_t row = 0; row < kLanes; ++row) ranks[row] -= keys[earlier][row] > keys[i][row] ? 1 : 0;
      }
      for (int64_t later = i + 1; later < length; ++later) {
        for (int64_t row = 0; row < kLanes; ++row) ranks[row] += keys[later][row] < keys[i][row] ? 1 : 0;
      }
      for (int64_t row = 0; row < kLanes; ++row) by_rank[row][ranks[row]] = static_cast<uint8_t>(i);
    }
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t i = 0; i < kept; ++i) order[row * kept + i] = by_rank[row][i];
    }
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

  /// All those of [first, end) that may come before `bound`, if there is one. Returns their number.
  template <class T>
  int64_t list_candidates(const T* values, int64_t first, int64_t end, const T* bound, int64_t* list) const {
    const auto all_but = [&](auto is_behind) {
      int64_t count = 0;
      for (int64_t i = first; i < end; ++i) {
        list[count] = i;
        count += is_behind(values[i]) ? 0 : 1;
      }
      return count;
    };
    if constexpr (std::is_arithmetic_v<T>) {
      if (bound != nullptr)
        return is_descending_ ? all_but([b = *bound](T x) { return x <= b; })
                              : all_but([b = *bound](T x) { return x >= b; });
    }
    return all_but([](T) { return false; });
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
        std::array<int64_t, kLookedAtTogether> candidates;
        const int64_t listed = list_candidates(
            values, first, last, last_kept ? &values[last_kept->index] : nullptr, candidates.data());
        for (const int64_t i : std::span(candidates).first(listed)) {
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
    const Entry last = nth_best(spare, count, kept_ - 1);
    int64_t kept = 0;
    for (int64_t i = 0; i < count; ++i) {
      const Entry entry = entries[kept] = entries[i];
      kept += (entry.key < last.key) | ((entry.key == last.key) & (entry.index <= last.index));
    }
    return last;
  }

  /// A digit at a time, since std::nth_element mispredicts half its branches. The entries are in the order of
  /// their indices, and are overwritten.
  template <class Entry>
  static Entry nth_best(Entry* entries, int64_t count, int64_t rank) {
    while (true) {
      decltype(entries->key) differences = 0;
      for (int64_t i = 0; i < count; ++i) differences |= entries[i].key ^ entries[0].key;
      if (differences == 0) return entries[rank];
      constexpr int kDigitBits = 6;
      const int shift = std::max<int>(std::bit_width(differences), kDigitBits) - kDigitBits;
      std::array<int64_t, 1 << kDigitBits> tallies{};
      const auto digit_of = [&](const Entry& entry) { return (entry.key >> shift) % tallies.size(); };
      for (int64_t i = 0; i < count; ++i) ++tallies[digit_of(entries[i])];
      size_t digit = 0;
      while (rank >= tallies[digit]) rank -= tallies[digit++];
      for (int64_t i = 0, end = std::exchange(count, 0); i < end; ++i) {
        entries[count] = entries[i];
        count += digit_of(entries[count]) == digit ? 1 : 0;
      }
    }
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
