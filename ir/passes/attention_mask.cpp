#include "ir/passes/attention_mask.h"

#include <algorithm>
#include <cmath>

#include "ir/index.h"
#include "ir/math.h"
#include "ir/passes/constants.h"

namespace graphrun::ir {
namespace {

/// Bounds each search back through views and arithmetic, which may branch.
constexpr int kMostMaskSteps = 200;

/// Larger tables of positions, and larger masks, are not read.
constexpr int64_t kLargestReadConstant = 1 << 24;

/// Beside a key that is seen, and any plausible scores, a bias of this or less leaves a weight of exactly 0.
constexpr double kHidingBias = -6e4;

bool is_readable(Value value) {
  return value.is(Primitive::Constant) && value.size() <= kLargestReadConstant;
}

/// Each function takes a value's element at `at`, which follows from a query and a key, and gives the value
/// without the conditions that it has moved into the window.
class WindowPeeler {
 public:
  WindowPeeler(WindowFinder& finder, const Dims& dims, bool from_end, double hiding)
      : finder_(finder),
        at_(loop_coordinates(dims)),
        origin_(from_end ? dims.back() - dims.end()[-2] : 0),
        hiding_(hiding) {
    window.from_end = origin_ != 0;
  }

  Value bias(Value value) { return bias(value, at_); }

  /// Null if nothing is left.
  Value condition(Value value) { return condition(value, at_, true); }

  AttentionSettings window;

 private:
  static Coordinates source_of(Value view, const Coordinates& at) {
    return source_coordinates(view.definition(), view.operand(0).dims(), at);
  }

  static bool is_view_of_operand(Value value) { return is_view(value.definition().primitive); }

  bool hides(Value fill) const { return splat_of(fill).value_or(0).as<double>() <= hiding_; }

  Value bias(Value value, const Coordinates& at) {
    if (steps_left_-- <= 0) return value;
    if (is_view_of_operand(value))
      return with_operands(value, {bias(value.operand(0), source_of(value, at))});
    if (value.is(Primitive::Convert) && is_float(value.operand(0).dtype()))
      return with_operands(value, {bias(value.operand(0), at)});
    if (value.is(Primitive::Add)) return bias(value.operand(0), at) + bias(value.operand(1), at);
    if (value.is(Primitive::Select)) {
      const size_t kept = hides(value.operand(2)) ? 1 : 2;
      if (!hides(value.operand(3 - kept))) return value;
      Values operands = operands_of(value);
      operands[0] = condition(operands[0], at, kept == 1);
      operands[kept] = bias(operands[kept], at);
      return operands[0] ? with_operands(value, operands) : operands[kept];
    }
    const std::optional<Band>& band = finder_.band_of(value, 0);
    return band && band->outside <= hiding_ && require(*band, at) ? value.builder->full_like(value, 0)
                                                                  : value;
  }

  /// A key is seen where the value equals `sees`.
  Value condition(Value value, const Coordinates& at, bool sees) {
    if (steps_left_-- <= 0) return value;
    if (is_splat(value, sees ? 1 : 0)) return {};
    if (is_view_of_operand(value) || value.is(Primitive::Not)) {
      const Value rest = value.is(Primitive::Not) ? condition(value.operand(0), at, !sees)
                                                  : condition(value.operand(0), source_of(value, at), sees);
      return rest ? with_operands(value, {rest}) : rest;
    }
    if (value.is(sees ? Primitive::And : Primitive::Or)) {
      const Value first = condition(value.operand(0), at, sees);
      const Value second = condition(value.operand(1), at, sees);
      return first && second ? with_operands(value, {first, second}) : first ? first : second;
    }
    if (value.is(Primitive::Less) || value.is(Primitive::LessEqual)) {
      const std::optional<Index> left = position(value.operand(0), at);
      const std::optional<Index> right = position(value.operand(1), at);
      if (!left || !right) return value;
      const Index excess = *left + *right * -1 + (value.is(Primitive::Less) ? 1 : 0);
      return require_at_most_zero(sees ? excess : excess * -1 + 1) ? Value{} : value;
    }
    const std::optional<Band>& band = finder_.band_of(value, sees ? 1 : 0);
    return band && require(*band, at) ? Value{} : value;
  }

  std::optional<Index> position(Value value, const Coordinates& at) {
    if (steps_left_-- <= 0 || value.dtype() != DType::I64) return std::nullopt;
    if (const std::optional<Scalar> number = splat_of(value)) return modest(number->as<int64_t>());
    if (value.is(Primitive::Iota)) return at[0];
    if (value.is(Primitive::Size)) return value.definition().offsets()[0];
    if (is_view_of_operand(value)) return position(value.operand(0), source_of(value, at));
    if (value.is(Primitive::Add) || value.is(Primitive::Sub)) {
      const std::optional<Index> first = position(value.operand(0), at);
      const std::optional<Index> second = position(value.operand(1), at);
      if (!first || !second) return std::nullopt;
      return *first + *second * (value.is(Primitive::Add) ? 1 : -1);
    }
    if (!is_readable(value)) return std::nullopt;
    const Tensor table = contents_of(value);
    const std::span<const int64_t> numbers = table.values<int64_t>();
    const std::optional<Index> first = modest(numbers[0]);
    if (!first ||
        std::ranges::adjacent_find(numbers, [](int64_t a, int64_t b) { return b != a + 1; }) != numbers.end())
      return std::nullopt;
    return *first + linearize(at, value.dims());
  }

  static std::optional<Index> modest(int64_t number) {
    constexpr int64_t kLargest = int64_t{1} << 31;
    return number > -kLargest && number < kLargest ? std::optional(Index(number)) : std::nullopt;
  }

  bool require(const Band& band, const Coordinates& at) {
    const Index diagonal = at.back() + at.end()[-2] * -1;
    const AttentionSettings before = window;
    const auto require_edge = [&](const Index& distance, int64_t reach) {
      return reach == AttentionSettings::kUnbounded || require_at_most_zero(distance + -reach);
    };
    if (require_edge(diagonal, band.highest) && require_edge(diagonal * -1, -band.lowest)) return true;
    window = before;
    return false;
  }

  bool require_at_most_zero(const Index& excess) {
    if (always_at_most(excess.highest(), 0)) return true;
    const Index distance = at_.back() + (at_.end()[-2] + origin_) * -1;
    for (const int64_t sign : {1, -1}) {
      const Index reach = distance * sign + excess * -1;
      if (!reach.terms().empty() || !reach.offset().is_static()) continue;
      int64_t& bound = sign > 0 ? window.after : window.before;
      bound = std::min(bound, reach.constant());
      return true;
    }
    return false;
  }

  WindowFinder& finder_;
  const Coordinates at_;
  const Dim origin_;  // the first query's place among the keys
  const double hiding_;
  int steps_left_ = kMostMaskSteps;
};

std::optional<Band> find_band(const Tensor& matrix, float inside) {
  const int64_t rows = matrix.shape().end()[-2];
  const int64_t columns = matrix.shape().back();
  const std::span<const float> elements = matrix.values<float>();
  const auto is_inside = [&](int64_t diagonal) {
    return elements[diagonal >= 0 ? diagonal : -diagonal * columns] == inside;
  };
  Band band;
  while (band.highest + 1 < columns && is_inside(band.highest + 1)) ++band.highest;
  while (1 - band.lowest < rows && is_inside(band.lowest - 1)) --band.lowest;
  band.outside = band.highest + 1 < columns ? elements[columns - 1] : elements[(rows - 1) * columns];
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      const bool is_within = column - row >= band.lowest && column - row <= band.highest;
      if (elements[row * columns + column] != (is_within ? inside : band.outside)) return std::nullopt;
    }
  }
  // An edge that the matrix never reaches holds wherever it is sliced.
  if (band.highest + 1 == columns) band.highest = AttentionSettings::kUnbounded;
  if (1 - band.lowest == rows) band.lowest = -AttentionSettings::kUnbounded;
  return band;
}

}  // namespace

const std::optional<Band>& WindowFinder::band_of(Value constant, float inside) {
  const auto [known, is_new] = bands_[inside != 0 ? 1 : 0].try_emplace(constant.id);
  if (is_new && is_readable(constant) && constant.rank() >= 2 && constant.size() > 1 &&
      constant.size() == constant.dim(-2) * constant.dim(-1))
    known->second = find_band(contents_of(constant).cast(DType::F32), inside);
  return known->second;
}

AttentionMask WindowFinder::extract(const AttentionMask& mask, AttentionSettings& settings) {
  const Dims dims = mask.bias.dims();
  const Value bias = rewriter_.simplified(mask.bias);
  for (const bool from_end : {true, false}) {
    // A finite bias hides a key only beside one that is seen, so nothing else may be left to hide that one.
    for (const double hiding : {kHidingBias, -double{INFINITY}}) {
      WindowPeeler peeler(*this, dims, from_end, hiding);
      const Value rest = rewriter_.simplified(peeler.bias(bias));
      const AttentionSettings window = peeler.window;
      const bool is_all = is_splat(rest, 0);
      const bool sees_itself =
          window.before >= 0 && window.after >= 0 && always_at_most(dims.end()[-2], dims.back());
      if ((!is_all && !window.has_window()) || (std::isfinite(hiding) && !(is_all && sees_itself))) continue;
      if (mask.seen && (peeler.condition(rewriter_.simplified(mask.seen)) || peeler.window != window))
        continue;
      settings.before = window.before;
      settings.after = window.after;
      settings.from_end = window.from_end && window.has_window();
      return {is_all ? Value{} : rest, {}};
    }
  }
  return mask;
}

}  // namespace graphrun::ir
