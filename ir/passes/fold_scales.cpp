// Folds constant arithmetic on each output channel of a product, such as a batch norm, into the product's
// constant weights and one bias.
//
//   %1 = conv %x, %w
//   %2 = sub %1, broadcast(%mean)       =>      %1 = conv %x, (%w * %gain)
//   %3 = mul %2, broadcast(%gain)               %3 = add %1, broadcast(-%mean * %gain)
#include <algorithm>
#include <cmath>
#include <optional>
#include <unordered_map>

#include "graph/log.h"
#include "ir/math.h"
#include "ir/movement.h"
#include "ir/passes/constants.h"
#include "ir/passes/passes.h"
#include "ir/passes/rewriter.h"

namespace graphrun::ir {
namespace {

/// Stands for product * scales + shifts, along the last axis.
struct ChannelChain {
  Value product;
  std::vector<double> scales;      // empty if all 1
  std::vector<double> shifts;      // empty if all 0
  std::vector<double> last_added;  // empty unless the last arithmetic was a shift
  int steps = 0;                   // of arithmetic and conversion
};

/// The numbers of a constant that varies along the last axis at most.
std::optional<std::vector<double>> numbers_by_channel(Value value) {
  const Value source = value.is(Primitive::Broadcast) ? value.operand(0) : value;
  if (!value.builder->is_constant(source) || source.size() != source.dim(-1)) return std::nullopt;
  std::vector<double> numbers = contents_of(source).to_reals();
  numbers.resize(value.dim(-1), double{numbers[0]});
  return numbers;
}

void multiply_chain(ChannelChain& chain, const std::vector<double>& factors) {
  chain.last_added.clear();
  chain.scales.resize(factors.size(), 1);
  for (size_t i = 0; i < factors.size(); ++i) chain.scales[i] *= factors[i];
  for (size_t i = 0; i < chain.shifts.size(); ++i) chain.shifts[i] *= factors[i];
}

/// Takes `value`, whose operand number `side` is the chain so far, into the chain if it can.
bool extend_chain(ChannelChain& chain, Value value, size_t side) {
  const DType dtype = chain.product.dtype();
  const Primitive primitive = value.definition().primitive;
  if (primitive == Primitive::Reshape)
    return value.rank() > 0 && value.extent(-1) == chain.product.extent(-1);
  ++chain.steps;
  if (primitive == Primitive::Convert) return value.dtype() == dtype || value.dtype() == compute_dtype(dtype);

  const bool scales = primitive == Primitive::Mul || (primitive == Primitive::Div && side == 0);
  if (!scales && primitive != Primitive::Add && primitive != Primitive::Sub) return false;
  std::optional<std::vector<double>> numbers = numbers_by_channel(value.operand(1 - side));
  if (!numbers) return false;
  if (primitive == Primitive::Div)
    std::ranges::for_each(*numbers, [](double& number) { number = 1 / number; });
  if (scales) {
    multiply_chain(chain, *numbers);
    return true;
  }
  const bool subtracts = primitive == Primitive::Sub;
  if (subtracts && side == 1) multiply_chain(chain, std::vector<double>(numbers->size(), -1));
  if (subtracts && side == 0) std::ranges::for_each(*numbers, [](double& number) { number = -number; });
  chain.shifts.resize(numbers->size(), -0.0);
  for (size_t i = 0; i < numbers->size(); ++i) chain.shifts[i] += (*numbers)[i];
  chain.last_added = std::move(*numbers);
  return true;
}

/// A scale of 0 gives a zero with the product's sign, which weights of 0 would lose. A shift may hide that.
bool keeps_signs_of_zeros(const ChannelChain& chain) {
  for (size_t i = 0; i < chain.scales.size(); ++i) {
    if (chain.scales[i] != 0 || (!chain.shifts.empty() && chain.shifts[i] != 0)) continue;
    if (chain.last_added.empty() || (chain.last_added[i] == 0 && std::signbit(chain.last_added[i])))
      return false;
  }
  return true;
}

/// Infinite if any is not finite.
double largest_of_channels(const std::vector<double>& numbers) {
  double largest = 0;
  for (const double number : numbers)
    largest = std::isnan(number) ? INFINITY : std::max(largest, std::abs(number));
  return largest;
}

bool stays_in_range(const ChannelChain& chain, Magnitudes& magnitudes) {
  const DType dtype = chain.product.dtype();
  if (!suits_range_of(dtype, std::max(1.0, largest_of_channels(chain.shifts)))) return false;
  if (chain.scales.empty()) return true;
  const double scale = largest_of_channels(chain.scales);
  if (!suits_range_of(compute_dtype(dtype), scale)) return false;
  // Outside f16, a moderate scale leaves so much range that the weights need not be read.
  if (dtype != DType::F16 && scale >= 0x1p-24 && scale <= 0x1p24) return true;
  return suits_range_of(dtype, scale * magnitudes.largest(chain.product.operand(1)));
}

Value build_chain(const ChannelChain& chain, const Dims& shape) {
  Builder& builder = *chain.product.builder;
  const auto vector_of = [&](const std::vector<double>& numbers, DType dtype) {
    return builder.constant(Tensor::of({std::ssize(numbers)}, numbers).cast(dtype));
  };
  Value y = chain.product;
  if (!chain.scales.empty()) {
    const std::string origin = builder.origin();
    builder.set_origin(y.definition().origin);
    const Value w = widen(y.operand(1));
    const Value scales =
        along_axis(vector_of(chain.scales, w.dtype()), y.is(Primitive::Conv) ? 0 : -1, w.rank());
    y = with_operands(y, {y.operand(0), convert(w * scales, y.dtype())});
    builder.set_origin(origin);
  }
  y = reshape(y, shape);
  return chain.shifts.empty() ? y : y + vector_of(chain.shifts, y.dtype());
}

}  // namespace

Function fold_scales(const Function& function) {
  const std::vector<int> uses = count_uses(function);
  std::unordered_map<Id, ChannelChain> chains;  // those that the only reader of a value may extend
  Magnitudes magnitudes;

  const auto chain_ending_in = [&](Value value, Id id) -> std::optional<ChannelChain> {
    if (value.is(Primitive::MatMul) || value.is(Primitive::Conv))
      return is_float(value.dtype()) && value.builder->is_constant(value.operand(1))
                 ? std::optional(ChannelChain{value})
                 : std::nullopt;
    for (size_t side = 0; side < function[id].operands.size(); ++side) {
      auto entry = chains.extract(function[id].operands[side]);
      if (entry && extend_chain(entry.mapped(), value, side)) return std::move(entry.mapped());
    }
    return std::nullopt;
  };

  // A chain is rebuilt at each step that could be its last. The next step then makes that dead code.
  return rewrite(function, [&](Value value, Id id) {
    std::optional<ChannelChain> chain = chain_ending_in(value, id);
    if (!chain) return Value{};
    Value folded;
    if (value.dtype() == chain->product.dtype() && (chain->steps > 1 || !chain->scales.empty()) &&
        keeps_signs_of_zeros(*chain)) {
      if (stays_in_range(*chain, magnitudes)) {
        folded = build_chain(*chain, value.dims());
      } else {
        log_debug("{} is not folded into its weights: they would leave the range of {}",
                  quote(value.definition().origin), value.dtype());
      }
    }
    if (uses[id] == 1) chains.emplace(id, std::move(*chain));
    return folded;
  });
}

}  // namespace graphrun::ir
