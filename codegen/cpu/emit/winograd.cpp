#include <algorithm>
#include <bit>
#include <cstddef>

#include "codegen/cpu/calls.h"
#include "codegen/cpu/emit/elementwise.h"
#include "codegen/cpu/emit/emit.h"

namespace graphrun::codegen::cpu {
namespace {

/// Starts from a term with the factor 1, if there is one, which saves a multiplication.
Value weighted_sum(const std::vector<double>& factors, const std::vector<Value>& values) {
  size_t first = 0;
  for (size_t i = 0; i < factors.size(); ++i) {
    if (factors[i] == 1 || factors[first] == 0) first = i;
  }
  Value sum = factors[first] == 1 ? values[first] : values[first] * factors[first];
  for (size_t i = 0; i < factors.size(); ++i) {
    if (i != first && factors[i] != 0) sum = multiply_add(values[i], factors[i], sum);
  }
  return sum;
}

/// Down x Across', with the elements of x and of the result numbered in row-major order.
void transform_tile(const Matrix& down, const Matrix& across, const std::function<Value(size_t)>& read,
                    const std::function<void(size_t, Value)>& write) {
  const size_t height = down[0].size();
  const size_t width = across[0].size();
  std::vector<std::vector<Value>> halfway(down.size());
  for (size_t column = 0; column < width; ++column) {
    std::vector<Value> values(height);
    for (size_t row = 0; row < height; ++row) values[row] = read(row * width + column);
    for (size_t row = 0; row < down.size(); ++row) halfway[row].push_back(weighted_sum(down[row], values));
  }
  for (size_t row = 0; row < down.size(); ++row) {
    for (size_t column = 0; column < across.size(); ++column)
      write(row * across.size() + column, weighted_sum(across[column], halfway[row]));
  }
}

/// Of a multiple of the divisor that may have wrapped around in i32.
Value exact_quotient(Value x, int64_t divisor) {
  const int shift = std::countr_zero(static_cast<uint32_t>(divisor));
  const auto odd = static_cast<uint32_t>(divisor >> shift);
  uint32_t inverse = odd;
  while (inverse * odd != 1) inverse *= 2 - inverse * odd;  // Newton's method doubles the right bits
  return (x * static_cast<int32_t>(inverse)) >> shift;
}

}  // namespace

void emit_winograd_input(Builder& builder, const WinogradTransforms& transforms, DType dtype) {
  const DType from = is_float(dtype) ? dtype : DType::U8;
  const DType to = is_float(dtype) ? dtype : DType::I16;
  const int lanes =
      std::min(static_cast<int>(builder.isa().vector_bytes / size_of(to)), kAvx512.float_lanes());
  const Pointer offsets = builder.pointer_argument(offsetof(WinogradInputCall, offsets), DType::I64);
  const Value channels = builder.integer_argument(offsetof(WinogradInputCall, channels));
  builder.loop(0, channels, lanes, [&](Value first) {
    const Value channel = at_most(first, channels - lanes);
    // Read within the loop, or LLVM would hoist all the addresses and spill them.
    const Value stride = builder.integer_argument(offsetof(WinogradInputCall, stride));
    const Pointer corner =
        (builder.pointer_argument(offsetof(WinogradInputCall, corner), from) + channel).as(DType::U8);
    Pointer target = builder.pointer_argument(offsetof(WinogradInputCall, transformed), to) + channel;
    transform_tile(
        transforms.down.input, transforms.across.input,
        [&](size_t pixel) { return convert(load((corner + load(offsets + pixel)).as(from), lanes), to); },
        [&](size_t /*position*/, Value value) {
          store(target, value);
          target = target + stride;
        });
  });
}

void emit_winograd_output(Builder& builder, const WinogradTransforms& transforms, DType dtype) {
  const int lanes = builder.isa().float_lanes();
  const Variable probe(splat(builder.constant(DType::F32, 0), lanes));
  builder.loop(
      0, builder.integer_argument(offsetof(WinogradOutputCall, channels)), lanes, [&](Value channel) {
        const Value stride = builder.integer_argument(offsetof(WinogradOutputCall, stride));
        const Value channels = builder.integer_argument(offsetof(WinogradOutputCall, channels));
        const Pointer source =
            builder.pointer_argument(offsetof(WinogradOutputCall, transformed), dtype) + channel;
        Pointer target = builder.pointer_argument(offsetof(WinogradOutputCall, pixels), dtype) + channel;
        transform_tile(
            transforms.down.output, transforms.across.output,
            [&](size_t position) { return load(source + stride * position, lanes); },
            [&](size_t /*pixel*/, Value value) {
              store(target, is_float(dtype) ? value : exact_quotient(value, transforms.excess));
              target = target + channels;
              if (is_float(dtype)) probe.set(multiply_add(value, 0, probe.get()));
            });
      });
  if (!is_float(dtype)) return;
  store(builder.pointer_argument(offsetof(WinogradOutputCall, probe), DType::F32),
        fold_lanes(ir::Combiner::Sum, probe.get()));
}

}  // namespace graphrun::codegen::cpu
