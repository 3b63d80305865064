// Keeps dequantised weights small, by moving the dequantisation past what reads them. Below, dq is
// (convert(codes) - zero) * scale, under any views.
//
//   matmul dq(%a), dq(%weights)      =>      convert(matmul of the codes, in i32) * both scales
//   conv dq(%x), dq(%weights)        =>      likewise
//   matmul %x, dq(%weights)          =>      packed_matmul %x, ...
//   gather dq(%table), %indices      =>      dq(gather %table, %indices)
//
// It must come before the passes that fold weights.
#include <algorithm>
#include <optional>

#include "ir/integer_products.h"
#include "ir/math.h"
#include "ir/movement.h"
#include "ir/packed_weights.h"
#include "ir/passes/constants.h"
#include "ir/passes/passes.h"
#include "ir/passes/rewriter.h"

namespace graphrun::ir {
namespace {

/// How far to look behind a value. Unpacking and dequantising blocks take about a dozen steps.
constexpr int kDeepestDequantization = 24;

/// Finer groups of a convolution fill too little of an integer tile, and are faster in floats.
constexpr int64_t kFewestGroupChannels = 8;

/// All of the shape of the value that they make. The zero point has the dtype of the codes.
struct Dequantization {
  Value codes;
  Value zero;
  Value scale;
};

Value unrepeated(Value value) { return value.is(Primitive::Broadcast) ? value.operand(0) : value; }

bool is_rearrangement(Value value) {
  return value.is(Primitive::Reshape) || value.is(Primitive::Transpose) || value.is(Primitive::Slice);
}

/// A zero point or a scale as `dtype`; null if it is not known to be such a number.
Value as_exactly(Value parameter, DType dtype, int depth = 0) {
  if (is_at_hand(parameter)) {
    const Tensor numbers = contents_of(parameter);
    return numbers.cast(dtype).to_reals() == numbers.to_reals()
               ? parameter.builder->constant(numbers.cast(dtype))
               : Value{};
  }
  if (parameter.is(Primitive::Convert))
    return parameter.operand(0).dtype() == dtype ? parameter.operand(0) : Value{};
  if (depth == kDeepestDequantization ||
      (!is_rearrangement(parameter) && !parameter.is(Primitive::Broadcast)))
    return {};
  const Value source = as_exactly(parameter.operand(0), dtype, depth + 1);
  return source ? with_operands(parameter, {source}) : Value{};
}

/// The same parameter of a convolution's weights as a broadcast of one value for each filter, where a reshape
/// hides that: the filters of a transposed convolution are merged with its phases.
Value repeated_within_filters(Value parameter) {
  if (!parameter.is(Primitive::Reshape) || !parameter.operand(0).is(Primitive::Broadcast)) return parameter;
  const Value source = unrepeated(parameter.operand(0));
  Shape filters = parameter.operand(0).shape();
  for (int64_t axis = source.rank() - 1;
       axis >= 0 && source.dim(axis) == 1 && element_count(filters) > parameter.dim(0); --axis)
    filters[axis] = 1;
  if (element_count(filters) != parameter.dim(0)) return parameter;
  return broadcast_to(along_axis(flatten(broadcast_to(source, filters)), 0, parameter.rank()),
                      parameter.dims());
}

/// Whether unpack_nibbles made them.
bool has_four_bits(Value codes) {
  for (int depth = 0; depth < kDeepestDequantization; ++depth, codes = codes.operand(0)) {
    if (!is_rearrangement(codes) && !(codes.is(Primitive::Pad) && is_splat(codes.operand(1), 0))) break;
  }
  if (codes.dtype() == DType::I8) {
    if (!codes.is(Primitive::Bitcast)) return false;
    const Value centred = codes.operand(0);
    if (!centred.is(Primitive::Sub) || !is_splat(centred.operand(1), 8)) return false;
    codes = centred.operand(0);
  }
  return codes.is(Primitive::And) && is_splat(codes.operand(1), 15);
}

/// A parameter of weights [k, n] as [n, blocks].
struct Blocks {
  Value values;
  int64_t length = 0;  // 0 if a column has only one value
};

std::optional<Blocks> blocks_of(Value parameter) {
  const int64_t columns = parameter.dim(1);
  if (unrepeated(parameter).dim(0) == 1)
    return Blocks{broadcast_to(transpose(unrepeated(parameter), {1, 0}), {columns, 1})};
  const bool is_transposed = parameter.is(Primitive::Transpose);
  const int64_t depth = parameter.dim(0);
  if (is_transposed) parameter = parameter.operand(0);
  if (parameter.is(Primitive::Slice) && parameter.settings().starts == Integers{0, 0} &&
      parameter.settings().strides == Integers{1, 1}) {
    parameter = parameter.operand(0);
  }
  if (!parameter.is(Primitive::Reshape) || !parameter.operand(0).is(Primitive::Broadcast))
    return std::nullopt;
  if (parameter.operand(0).rank() != 3 || parameter.dim(is_transposed ? 0 : 1) != columns)
    return std::nullopt;
  const Integers order = is_transposed ? Integers{0, 1, 2} : Integers{2, 0, 1};
  const Shape full = permuted(parameter.operand(0).shape(), order);
  const Value source = transpose(parameter.operand(0).operand(0), order);
  if (full[0] != columns || source.dim(2) != 1 || full[1] != ceil_div(depth, full[2])) return std::nullopt;
  return Blocks{broadcast_to(squeeze(source, {2}), {columns, full[1]}), full[2]};
}

Value as_packed_matmul(Value x, const Dequantization& w) {
  const std::optional<Blocks> scales = blocks_of(w.scale);
  const std::optional<Blocks> zeros = blocks_of(w.zero);
  if (!scales || !zeros || x.dtype() == DType::F64 || w.codes.size() <= Constant::kSmall) return {};
  const int64_t depth = w.codes.dim(0);
  PackedSettings settings{.bits = has_four_bits(w.codes) ? 4 : 8,
                          .block = std::max(scales->length, zeros->length)};
  if (scales->length != 0 && zeros->length != 0 && scales->length != zeros->length) return {};
  if (settings.block == 0) settings.block = round_up(depth, PackedSettings::kSmallestBlock);
  if (settings.block % PackedSettings::kSmallestBlock != 0) return {};

  const int64_t shift = is_signed(w.codes.dtype()) ? settings.middle_code() : 0;
  const Value codes = pad_axes(transpose(bitcast(w.codes, DType::U8) + shift, {1, 0}), {1}, {0},
                               {round_up(depth, settings.block) - depth}, x.builder->scalar(DType::U8, 0));
  const Shape blocks{w.codes.dim(1), ceil_div(depth, settings.block)};
  // A kernel reads these from memory, where a broadcast would be written out on every run.
  const auto stored = [&](Value values) {
    return x.builder->constant(x.builder->fold(broadcast_to(values, blocks)));
  };
  // Scales in f32 would be a fifth of what a product of 4 bits reads.
  const Value narrow_scales = is_half(x.dtype()) ? as_exactly(scales->values, x.dtype()) : Value{};
  Values weights{settings.bits == 4 ? pack_nibbles(codes) : codes,
                 stored(narrow_scales ? narrow_scales : scales->values)};
  if (!is_splat(w.zero, static_cast<double>(settings.middle_code() - shift)))
    weights.push_back(stored(bitcast(zeros->values, DType::U8) + shift));
  return packed_matmul(x, weights, settings);
}

/// Rows `indices` (a vector) of a constant, computed from the same rows of what it is made of.
Value gathered_early(Value table, Value indices, int depth) {
  Dims shape = table.dims();
  shape[0] = indices.extent(0);
  const auto rows_of = [&](Value operand) { return gathered_early(operand, indices, depth + 1); };
  if (depth < kDeepestDequantization && is_elementwise(table.definition().primitive)) {
    Values operands = operands_of(table);
    std::ranges::transform(operands, operands.begin(), rows_of);
    return with_operands(table, operands);
  }
  if (table.is(Primitive::Broadcast))
    return broadcast_to(table.operand(0).dim(0) == 1 ? table.operand(0) : rows_of(table.operand(0)), shape);
  if (table.is(Primitive::Reshape) && table.operand(0).rank() > 0 && table.operand(0).dim(0) == table.dim(0))
    return reshape(rows_of(table.operand(0)), shape);
  if (table.is(Primitive::Slice) && table.operand(0).dim(0) == table.dim(0) &&
      table.settings().strides[0] == 1)
    return slice(rows_of(table.operand(0)), table.settings().starts, shape, table.settings().strides);
  return gather(table, indices, 0);
}

class QuantizedRecognizer {
 public:
  explicit QuantizedRecognizer(const Function& function) : rewriter_(function) {}

  Function run() {
    return rewriter_.run([&](Value value, Id) {
      if (!is_float(value.dtype()) || value.builder->is_constant(value)) return Value{};
      if (value.is(Primitive::MatMul)) return rewrite_matmul(value);
      if (value.is(Primitive::Conv)) return rewrite_conv(value);
      return value.is(Primitive::Gather) ? rewrite_gather(value) : Value{};
    });
  }

 private:
  std::optional<Dequantization> match(Value value, int depth = 0) {
    if (depth == kDeepestDequantization) return std::nullopt;
    // The formula of f16 and bf16 is computed in f32.
    if (value.is(Primitive::Convert) && is_half(value.dtype())) return match(value.operand(0), depth + 1);
    if (is_rearrangement(value)) {
      const std::optional<Dequantization> inner = match(value.operand(0), depth + 1);
      if (!inner) return std::nullopt;
      const auto moved = [&](Value part) { return rewriter_.simplified(with_operands(value, {part})); };
      return Dequantization{moved(inner->codes), moved(inner->zero), moved(inner->scale)};
    }
    if (!value.is(Primitive::Mul) || value.dtype() != DType::F32) return std::nullopt;
    const Value steps = value.operand(0);
    const Value converted = steps.is(Primitive::Sub) ? steps.operand(0) : steps;
    if (!converted.is(Primitive::Convert)) return std::nullopt;
    const Value codes = converted.operand(0);
    if (codes.dtype() != DType::U8 && codes.dtype() != DType::I8) return std::nullopt;
    const Value zero = steps.is(Primitive::Sub) ? as_exactly(steps.operand(1), codes.dtype())
                                                : value.builder->full_like(codes, 0);
    if (!zero) return std::nullopt;
    return Dequantization{codes, rewriter_.simplified(zero), value.operand(1)};
  }

  std::optional<Dequantization> match_weights(Value value) {
    return value.builder->is_constant(value) ? match(value) : std::nullopt;
  }

  static bool is_uniform_along(const Dequantization& x, const Integers& axes) {
    return std::ranges::all_of(axes, [&](int64_t axis) {
      return unrepeated(x.scale).extent(axis) == 1 && unrepeated(x.zero).extent(axis) == 1;
    });
  }

  static Offset offset_of(const Dequantization& x) { return {x.codes, unrepeated(x.zero)}; }

  Value rewrite_matmul(Value product) {
    const std::optional<Dequantization> w = match_weights(product.operand(1));
    if (!w || product.rank() != 2) return {};
    const std::optional<Dequantization> a = match(product.operand(0));
    if (!a || !is_uniform_along(*a, {1}) || !is_uniform_along(*w, {0}))
      return as_packed_matmul(product.operand(0), *w);
    const Value total = convert(integer_matmul(offset_of(*a), offset_of(*w)), DType::F32);
    return convert(total * (unrepeated(a->scale) * unrepeated(w->scale)), product.dtype());
  }

  Value rewrite_conv(Value product) {
    const auto& geometry = product.definition().as<ConvSettings>();
    if (geometry.groups > 1 && product.operand(1).dim(-1) < kFewestGroupChannels) return {};
    std::optional<Dequantization> w = match_weights(product.operand(1));
    if (w) w = {w->codes, repeated_within_filters(w->zero), repeated_within_filters(w->scale)};
    const std::optional<Dequantization> x = w ? match(product.operand(0)) : std::nullopt;
    if (!w || !x || !is_uniform_along(*x, axis_range(0, product.rank())) ||
        !is_uniform_along(*w, axis_range(1, product.rank()))) {
      return {};
    }
    const Value total = convert(integer_conv(offset_of(*x), offset_of(*w), geometry), DType::F32);
    return convert(total * (flatten(unrepeated(x->scale)) * flatten(unrepeated(w->scale))), product.dtype());
  }

  Value rewrite_gather(Value rows) {
    if (rows.settings().axes[0] != 0 || !match_weights(rows.operand(0)) ||
        rows.operand(0).size() <= Constant::kSmall)
      return {};
    return reshape(gathered_early(rows.operand(0), flatten(rows.operand(1)), 0), rows.dims());
  }

  Rewriter rewriter_;
};

}  // namespace

Function recognize_quantized(const Function& function) { return QuantizedRecognizer(function).run(); }

}  // namespace graphrun::ir
