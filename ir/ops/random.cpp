// Random numbers are a hash of a key, the node's seed and the element's position, so devices agree on them.
// ir/random_keys.h supplies the keys.
#include <cmath>
#include <numbers>

#include "ir/ops/op.h"

namespace graphrun::ir {
namespace {

constexpr uint64_t kGoldenGamma = 0x9e3779b97f4a7c15;

/// SplitMix64's output function.
Value scrambled(Value x) {
  x = (x ^ binary(Primitive::ShiftRight, x, 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ binary(Primitive::ShiftRight, x, 27)) * 0x94d049bb133111eb;
  return x ^ binary(Primitive::ShiftRight, x, 31);
}

DType random_dtype(const OpContext& c) {
  const DType dtype = c.attributes.dtype("dtype", c.has_input(1) ? c.input(1).dtype() : DType::F32);
  if (!is_float(dtype)) fail_argument("it is not defined for {}", dtype);
  return dtype;
}

Value key_from(Value x) { return convert(reshape(x, {}), DType::U64); }

Value random_bits(const OpContext& c) {
  const Dims shape = c.known_sizes(0);
  const Value counter = convert(reshape(c.builder.iota(shape.count()), shape), DType::U64) + 1;
  Value seed = c.builder.scalar(DType::U64, c.attributes.integer("seed"));
  if (c.has_input(2)) seed = seed ^ scrambled(key_from(c.input(2)));
  return scrambled(counter * kGoldenGamma + scrambled(seed));
}

/// In [0, 1), as the compute dtype, with no more digits than `dtype` holds, so that none rounds up to 1.
Value unit_interval(Value bits, DType dtype) {
  const int digits = dtype == DType::F64 ? 53 : dtype == DType::F32 ? 24 : dtype == DType::F16 ? 11 : 8;
  return convert(binary(Primitive::ShiftRight, bits, 64 - digits), compute_dtype(dtype)) *
         std::ldexp(1.0, -digits);
}

Outputs lower_random_uniform(OpContext& c) {
  const DType dtype = random_dtype(c);
  const double low = c.attributes.real("low");
  return convert(unit_interval(random_bits(c), dtype) * (c.attributes.real("high") - low) + low, dtype);
}

/// By the Box-Muller transform.
Outputs lower_random_normal(OpContext& c) {
  const DType wide = compute_dtype(random_dtype(c));
  const Value bits = random_bits(c);
  const Value radius = sqrt(-2 * log(1 - unit_interval(bits, wide)));
  const Value normal =
      radius * unary(Primitive::Cos, unit_interval(scrambled(bits), wide) * (2 * std::numbers::pi));
  return convert(normal * c.attributes.real("deviation") + c.attributes.real("mean"), random_dtype(c));
}

Outputs lower_next_random_key(OpContext& c) {
  const Value salt = c.builder.scalar(DType::U64, c.attributes.integer("salt"));
  return scrambled(key_from(c.input(0)) + salt * kGoldenGamma);
}

constexpr OpDefinition kRandomOps[] = {
    {"random_uniform", "shape like? key?", "dtype seed=0 low=0 high=1",
     "Floats from low up to high, by default in the dtype of `like`, or f32. They follow from the seed and "
     "the integer `key`. Without one, each run and each turn of a loop has its own",
     lower_random_uniform},
    {"random_normal", "shape like? key?", "dtype seed=0 mean=0 deviation=1", "Likewise, normally distributed",
     lower_random_normal},
    {"next_random_key", "key", "salt=1", "The u64 key that follows, in the sequence that the salt names",
     lower_next_random_key},
};

}  // namespace

OpFamily random_ops() { return {"Random numbers", kRandomOps}; }

}  // namespace graphrun::ir
