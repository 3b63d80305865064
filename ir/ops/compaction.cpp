// Ops that keep only some elements, so that the data say how long their results are.
#include <algorithm>
#include <bit>
#include <numeric>

#include "ir/ops/op.h"

namespace graphrun::ir {
namespace {

/// The elements of a vector that are marked, as the count of those up to and including each.
class Marks {
 public:
  Marks(const OpContext& c, Value is_marked)
      : c_(c),
        counts_(c.kept(scan(Combiner::Sum, convert(is_marked, dtype_for(is_marked.count())), 0))),
        length_(counts_.count()),
        count_(count_of(is_marked)) {}

  /// For each element, the number of the last mark that is not after it.
  Value numbers() const { return convert(counts_, DType::I64) - 1; }

  /// Of the marks, in the narrowest dtype that holds them.
  Value positions() const {
    if (count_ == 0) return c_.builder.full(counts_.dtype(), {0}, 0);
    return c_.device().scatters_slowly ? searched_positions() : scattered_positions();
  }

 private:
  static DType dtype_for(const Dim& length) {
    constexpr int64_t kLongestNarrow = 1 << 30;  // a search looks up to twice as far
    return guard_less(length, kLongestNarrow) ? DType::I32 : DType::I64;
  }

  Dim count_of(Value is_marked) const {
    if (length_ == 0) return 0;
    if (const std::optional<Dims> marks = c_.sizes_without_a_run(is_marked))
      return std::reduce(marks->begin(), marks->end());
    return c_.known_size(slice_axis(counts_, 0, length_ - 1, 1));
  }

  Value counting(const Dim& count) const { return convert(c_.builder.iota(count), counts_.dtype()); }

  /// Mark k is the last element with k marks before it, so its update is the one that stays.
  Value scattered_positions() const {
    const Value before = pad(counts_, {1}, {-1}, c_.builder.scalar(counts_.dtype(), 0));
    return scatter(Combiner::Replace, c_.builder.full(counts_.dtype(), {count_}, 0),
                   convert(before, DType::I64), counting(length_));
  }

  /// By bisection. A length that varies takes a few more steps, so that one plan serves most.
  Value searched_positions() const {
    constexpr int kStepsAtOnce = 12;
    int steps =
        length_.is_static() ? std::bit_width(static_cast<uint64_t>(length_.fixed() - 1)) : kStepsAtOnce;
    while (guard_less(int64_t{1} << steps, length_))
      steps = std::min(steps + kStepsAtOnce, counts_.dtype() == DType::I32 ? 30 : 62);
    const Value earlier_marks = counting(count_);
    Value position = c_.builder.full_like(earlier_marks, 0);
    while (steps-- > 0) {
      const Value further = position + (int64_t{1} << steps);
      position = select(less_equal(gather(counts_, further - 1, 0), earlier_marks), further, position);
    }
    return position;
  }

  const OpContext& c_;
  Value counts_;
  Dim length_;
  Dim count_;
};

Value nonzero_positions(const OpContext& c, Value x) {
  return Marks(c, convert(flatten(x), DType::Bool)).positions();
}

Outputs lower_nonzero(OpContext& c) {
  const Dims dims = c.input(0).dims();
  Value rest = nonzero_positions(c, c.input(0));
  if (dims.empty() || rest.count() == 0)
    return c.builder.full(DType::I64, {rest.count(), std::ssize(dims)}, 0);
  Values coordinates(dims.size());
  for (size_t axis = dims.size(); axis-- > 0; rest = rest / dims[axis])
    coordinates[axis] = convert(axis == 0 ? rest : rest % dims[axis], DType::I64);
  return transpose(stack(coordinates, 0), {1, 0});
}

Outputs lower_compress(OpContext& c) {
  const Value x = c.attributes.has("axis") ? c.input(0) : flatten(c.input(0));
  const int64_t axis = c.attributes.integer("axis", 0);
  return gather(x, checked_indices(nonzero_positions(c, c.input(1)), x.extent(axis)), axis);
}

/// Stable sorts by each column, from the last to the first.
Value lexicographic_order(const OpContext& c, Value rows) {
  if (rows.extent(0) == 0 || rows.extent(1) == 0) return c.builder.iota(rows.extent(0));
  if (rows.extent(1) == 1) return arg_sort(flatten(rows));
  constexpr int64_t kWeightOfSort = 8;
  const Loop columns{.series = {transpose(rows, {1, 0})},
                     .state = {c.builder.iota(rows.extent(0))},
                     .is_backward = true,
                     .weight = kWeightOfSort};
  return c.repeat(columns, [](const Values& column, const Values& order) {
    return Values{gather(order[0], arg_sort(gather(column[0], order[0], 0)), 0)};
  })[0];
}

/// All NaNs are one value, and so are both zeros.
Value differs_from_row_before(Value rows) {
  const Value before = pad(rows, {1, 0}, {-1, 0}, rows.builder->scalar(rows.dtype(), 0));
  const Value differs = not_equal(rows, before) & ~(is_nan(rows) & is_nan(before));
  return flatten(reduce(Combiner::Max, differs, {1}) | equal(positions_along(rows, 0), 0));
}

/// Where each position stands in `order`.
Value inverse_of(Value order) {
  const Value places = order.builder->iota(order.count());
  return scatter(Combiner::Replace, places, order, places);
}

Outputs lower_unique(OpContext& c) {
  const Value x = c.attributes.has("axis") ? c.input(0) : flatten(c.input(0));
  const int64_t axis = normalize_axis(c.attributes.integer("axis", 0), x.rank());
  const Value slices = move_axis(x.dtype() == DType::Bool ? convert(x, DType::U8) : x, axis, 0);
  const Value rows = reshape(slices, {slices.extent(0), slices.dims().from(1).count()});
  if (rows.extent(0) == 0) {
    const Value none = c.builder.iota(0);
    return Values{x, none, none, none};
  }

  const Value order = c.kept(lexicographic_order(c, rows));
  const Marks groups(c, differs_from_row_before(gather(rows, order, 0)));
  const Value starts = convert(groups.positions(), DType::I64);
  Value firsts = gather(order, starts, 0);
  Value counts = pad(starts, {-1}, {1}, c.builder.size(order.count())) - starts;
  Value numbers = groups.numbers();
  if (!c.attributes.flag("sorted")) {
    const Value as_they_occur = arg_sort(firsts);
    firsts = gather(firsts, as_they_occur, 0);
    counts = gather(counts, as_they_occur, 0);
    numbers = gather(inverse_of(as_they_occur), numbers, 0);
  }
  return Values{gather(x, firsts, axis), firsts, scatter(Combiner::Replace, order, order, numbers), counts};
}

constexpr OpDefinition kCompactionOps[] = {
    {"nonzero", "x", "", "The coordinates of the elements that are not zero, as i64 [count, rank]",
     lower_nonzero},
    {"compress", "x condition", "axis",
     "The slices where the condition holds; without `axis`, of the flattened x", lower_compress},
    {"unique", "x", "axis sorted=1",
     "The distinct elements or slices, sorted or as they occur; then, as i64, where each first occurs, which "
     "one each input is, and their counts",
     lower_unique},
};

}  // namespace

OpFamily compaction_ops() { return {"Compaction", kCompactionOps}; }

}  // namespace graphrun::ir
