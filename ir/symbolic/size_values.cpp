#include "ir/symbolic/size_values.h"

#include <algorithm>
#include <cmath>

#include "graph/limits.h"
#include "ir/interpreter.h"
#include "ir/math.h"
#include "ir/movement.h"

namespace graphrun::ir {
namespace {

/// Bounds the stack.
constexpr int kDeepestSizeArithmetic = 128;

/// An f32 holds every whole number up to this, and rounds no quotient of such numbers to a whole one.
constexpr int64_t kLargestExactFloat = 1 << 23;

bool is_small_and_static(Value value) {
  return value.definition().run_time.shape.empty() && value.size() <= SizeValues::kMostElements;
}

/// Whether the dtype's arithmetic is that of whole numbers as far as this one.
bool holds_exactly(DType dtype, const Dim& number) {
  if (dtype == DType::I64 || dtype == DType::Bool) return true;
  if (dtype != DType::I32 && dtype != DType::F32 && dtype != DType::F64) return false;
  const int64_t most = dtype == DType::F32 ? kLargestExactFloat : INT32_MAX;
  return guard_at_most(number, most) && guard_at_most(-most, number);
}

std::optional<Dims> whole_numbers_in(const Tensor& tensor) {
  if (!is_float(tensor.dtype())) return tensor.to_integers();
  Dims numbers;
  for (const double number : tensor.to_reals()) {
    if (!(std::abs(number) <= kLargestExactFloat) || number != std::floor(number)) return std::nullopt;
    numbers.push_back(static_cast<int64_t>(number));
  }
  return numbers;
}

std::optional<Dim> apply_to_sizes(Primitive primitive, DType dtype, const Dims& operands) {
  const Dim& a = operands.front();
  const Dim& b = operands.back();
  const auto is_far = [](const Dim& dim) { return dim.content() > INT32_MAX; };  // as an open slice's end is
  if (primitive == Primitive::Select) return guard_equal(a, 0) ? b : operands[1];
  if (primitive == Primitive::Convert) return dtype == DType::Bool ? Dim(!guard_equal(a, 0)) : a;
  if (is_far(a) || is_far(b)) return std::nullopt;
  const auto divides_whole = [&] { return !is_float(dtype) && guard_at_most(1, b); };
  const auto truncated = [&] { return guard_less(a, 0) ? -(-a / b) : a / b; };
  switch (primitive) {
    case Primitive::Neg: return -a;
    case Primitive::Abs: return guard_less(a, 0) ? -a : a;
    case Primitive::Floor:
    case Primitive::Ceil:
    case Primitive::Round: return a;
    case Primitive::Add: return a + b;
    case Primitive::Sub: return a - b;
    case Primitive::Mul: return a * b;
    case Primitive::Div: return divides_whole() ? truncated() : a.divided_exactly(b.is_static() ? b : 0);
    case Primitive::Rem: return divides_whole() ? std::optional(a - truncated() * b) : std::nullopt;
    case Primitive::Min: return guard_min(a, b);
    case Primitive::Max: return guard_max(a, b);
    case Primitive::Equal: return guard_equal(a, b);
    case Primitive::Less: return guard_less(a, b);
    case Primitive::LessEqual: return guard_at_most(a, b);
    default: break;
  }
  if (dtype != DType::Bool) return std::nullopt;
  if (primitive == Primitive::Not) return a == 0;
  if (primitive == Primitive::And) return a == 1 && b == 1;
  if (primitive == Primitive::Or) return a == 1 || b == 1;
  return primitive == Primitive::Xor ? std::optional<Dim>(a != b) : std::nullopt;
}

std::optional<Dims> map_sizes(Value value, const std::vector<Dims>& operands) {
  Dims results;
  for (size_t i = 0; i < operands[0].size(); ++i) {
    Dims arguments;
    for (const Dims& operand : operands) arguments.push_back(operand[i]);
    const std::optional<Dim> result = apply_to_sizes(value.definition().primitive, value.dtype(), arguments);
    if (!result || !holds_exactly(value.dtype(), *result)) return std::nullopt;
    results.push_back(*result);
  }
  return results;
}

std::optional<Dims> reduce_sizes(Value value, const Dims& elements) {
  if (value.size() != 1) return std::nullopt;
  std::optional<Dim> total = elements[0];
  for (size_t i = 1; i < elements.size() && total; ++i)
    total = apply_to_sizes(primitive_of(value.settings().combiner), value.dtype(), {*total, elements[i]});
  return total && holds_exactly(value.dtype(), *total) ? std::optional(Dims{*total}) : std::nullopt;
}

/// Has the interpreter move the elements' positions, which tells where each one goes.
std::optional<Dims> move_sizes(Value value, const std::vector<Dims>& operands) {
  Dims pool;
  std::vector<Tensor> positions;
  for (size_t i = 0; i < operands.size(); ++i) {
    const bool is_index = (value.is(Primitive::Gather) || value.is(Primitive::Scatter)) && i == 1;
    if (is_index && !operands[i].is_static()) return std::nullopt;
    const Integers numbers = is_index
                                 ? operands[i].fixed()
                                 : axis_range(std::ssize(pool), std::ssize(pool) + std::ssize(operands[i]));
    positions.push_back(Tensor::integers(numbers).reshaped(value.operand(i).shape()));
    pool = pool.followed_by(operands[i]);
  }
  Operation operation = value.definition();
  operation.type.dtype = DType::I64;
  return pool.permuted(ir::evaluate(operation, positions).to_integers());
}

bool only_moves(Value value) {
  return category(value.definition().primitive) == Category::Movement ||
         (value.is(Primitive::Scatter) && combiner_of(value.definition()) == Combiner::Replace);
}

}  // namespace

const std::optional<Dims>& SizeValues::elements_of(Value value, int depth) {
  static const std::optional<Dims> unknown;
  if (value.builder->depends_on_inputs(value) || !is_small_and_static(value)) return unknown;
  if (const auto found = known_.find(value.id); found != known_.end()) return found->second;
  std::optional<Dims> elements = evaluate(value, depth);
  return known_[value.id] = std::move(elements);
}

std::optional<Dims> SizeValues::evaluate(Value value, int depth) {
  Builder& builder = *value.builder;
  if (depth > kDeepestSizeArithmetic) return std::nullopt;
  if (builder.is_constant(value))
    return builder.is_cheap_to_fold(value) ? whole_numbers_in(builder.fold(value).value()) : std::nullopt;
  if (value.is(Primitive::Size)) return value.definition().offsets();
  if (!value.definition().is_static()) return std::nullopt;
  if (std::optional<Dims> quotient = rounded_quotient(value, depth)) return quotient;

  std::vector<Dims> operands;
  for (size_t i = 0; i < value.definition().operands.size(); ++i) {
    const std::optional<Dims>& elements = elements_of(value.operand(i), depth + 1);
    if (!elements) return std::nullopt;
    operands.push_back(*elements);
  }
  if (is_elementwise(value.definition().primitive)) return map_sizes(value, operands);
  if (value.is(Primitive::Reduce)) return reduce_sizes(value, operands[0]);
  return only_moves(value) ? move_sizes(value, operands) : std::nullopt;
}

/// Exporters spell a // b and ceil(a / b) in floats.
std::optional<Dims> SizeValues::rounded_quotient(Value rounding, int depth) {
  const bool truncates = rounding.is(Primitive::Convert) && is_integer(rounding.dtype());
  if (!truncates && !rounding.is(Primitive::Floor) && !rounding.is(Primitive::Ceil)) return std::nullopt;
  const Value quotient = rounding.operand(0);
  if (!quotient.is(Primitive::Div) || !is_float(quotient.dtype())) return std::nullopt;
  const std::optional<Dims> dividends = elements_of(quotient.operand(0), depth + 1);
  const std::optional<Dims> divisors = elements_of(quotient.operand(1), depth + 1);
  if (!dividends || !divisors || is_half(quotient.dtype())) return std::nullopt;
  Dims results;
  for (size_t i = 0; i < dividends->size(); ++i) {
    const Dim& a = (*dividends)[i];
    const Dim& b = (*divisors)[i];
    if (guard_less(a, 0) || guard_less(b, 1)) return std::nullopt;
    results.push_back(rounding.is(Primitive::Ceil) ? divide_up(a, b) : a / b);
    if (!holds_exactly(rounding.dtype(), results.back())) return std::nullopt;
  }
  return results;
}

Value SizeValues::folded(Value value) {
  Builder& builder = *value.builder;
  if (builder.is_constant(value) || !only_moves(value)) return value;
  const std::optional<Dims>& elements = elements_of(value);
  return elements && elements->is_static() ? tensor_of_sizes(builder, value.type(), *elements) : value;
}

Value tensor_of_sizes(Builder& builder, const TensorType& type, const Dims& elements) {
  if (elements.is_static())
    return builder.constant(Tensor::integers(elements.fixed()).cast(type.dtype).reshaped(type.shape));
  Values pieces;
  for (const Dim& element : elements) pieces.push_back(reshape(builder.size(element), {1}));
  return convert(reshape(concat(pieces, 0), type.shape), type.dtype);
}

}  // namespace graphrun::ir
