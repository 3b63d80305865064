// Rewrites single instructions into cheaper ones with the same IEEE results, and folds small constants.
//
//   %1 = mul %0, broadcast(1)
//   %2 = transpose %1 axes=[1,0]      =>      %3 = exp %0
//   %3 = exp(transpose %2 axes=[1,0])
//
// The Rewriter applies these rules to all that it emits, so every other pass leaves its result simplified
// too.
#include <algorithm>
#include <cstring>

#include "ir/math.h"
#include "ir/movement.h"
#include "ir/passes/constants.h"
#include "ir/passes/passes.h"
#include "ir/passes/rewriter.h"
#include "ir/passes/rules.h"

namespace graphrun::ir {
namespace {

Value uniform_constant_as_splat(Value constant) {
  if (!is_at_hand(constant) || constant.size() <= 1) return {};
  const Tensor& tensor = *constant.definition().constant->evaluated();
  const int64_t width = size_of(tensor.dtype());
  if (std::memcmp(tensor.data(), tensor.data() + width, tensor.byte_size() - width) != 0) return {};
  const Tensor first = Tensor::copy_of({tensor.dtype(), Shape(tensor.rank(), 1)}, tensor.data());
  return broadcast_to(constant.builder->constant(first), tensor.shape());
}

bool converts_quantized_weights(Value value) {
  if (!value.is(Primitive::Convert) || !is_float(value.dtype())) return false;
  const Value codes = value.operand(0);
  return (codes.dtype() == DType::U8 || codes.dtype() == DType::I8) && codes.rank() > 1 &&
         codes.size() > std::ranges::max(codes.shape());
}

/// Large constants and quantised weights wait for fold_constants, so that other passes can still see what
/// they are made of.
Value fold_small(Value value) {
  Builder& builder = *value.builder;
  if (!builder.is_constant(value) || value.size() > Constant::kSmall || is_generated(value) ||
      converts_quantized_weights(value) || !std::ranges::all_of(operands_of(value), is_at_hand)) {
    return {};
  }
  return builder.constant(builder.fold(value));
}

/// Reduces what a broadcast repeats, rather than the repeats.
Value reduce_before_broadcast(Value value) {
  const Value operand = value.operand(0);
  if (!operand.is(Primitive::Broadcast)) return {};
  const Settings& settings = value.settings();
  const Value source = operand.operand(0);
  const Dim repeats =
      operand.dims().permuted(settings.axes).count() / source.dims().permuted(settings.axes).count();
  if (repeats == 1 || settings.combiner == Combiner::Max || settings.combiner == Combiner::Min)
    return broadcast_to(reduce(settings.combiner, source, settings.axes), value.dims());
  if (settings.combiner == Combiner::Sum && is_splat(source, 1))
    return broadcast_to(convert(value.builder->size(repeats), value.dtype()), value.dims());
  return {};
}

Value absorb_zero_padding(Value value) {
  Value x = value.operand(0);
  Integers order = axis_range(0, x.rank());
  if (x.is(Primitive::Transpose)) {
    order = x.settings().axes;
    x = x.operand(0);
  }
  if (!x.is(Primitive::Pad) || !x.definition().offsets().is_static() || !is_splat(x.operand(1), 0)) return {};
  const Integers before = permuted(x.settings().before, order);
  const Integers after = permuted(x.settings().after, order);
  if (before.front() + after.front() + before.back() + after.back() != 0) return {};
  auto padded = value.definition().as<ConvSettings>();
  for (size_t i = 0; i < padded.before.size(); ++i) {
    padded.before[i] += before[i + 1];
    padded.after[i] += after[i + 1];
  }
  return value.builder->add({Primitive::Conv, {}, {}, padded},
                            {transpose(x.operand(0), order), value.operand(1)});
}

Value apply_rules_of_primitive(Value value) {
  const Primitive primitive = value.definition().primitive;
  if (is_elementwise(primitive)) return apply_elementwise_rules(value);
  if (category(primitive) == Category::Movement) return apply_movement_rules(value);
  if (primitive == Primitive::Reduce) return reduce_before_broadcast(value);
  if (primitive == Primitive::Conv) return absorb_zero_padding(value);
  return {};
}

}  // namespace

Value apply_rules(Value value) {
  if (value.is(Primitive::Constant)) return uniform_constant_as_splat(value);
  if (value.definition().operands.empty()) return {};
  const Value simpler = apply_rules_of_primitive(value);
  return simpler ? simpler : fold_small(value);
}

Function simplify(const Function& function) {
  return rewrite(function, [](Value, Id) { return Value{}; });
}

}  // namespace graphrun::ir
