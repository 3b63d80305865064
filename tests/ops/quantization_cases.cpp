#include <algorithm>
#include <cmath>
#include <limits>

#include "graph/random.h"
#include "tests/ops/op_case.h"

namespace graphrun::test {
namespace {

Tensor bytes_of(DType dtype, Shape shape, const Integers& values) {
  return i64(std::move(shape), values).cast(dtype);
}

/// Over the whole range of the dtype, where pairs of products overflow 16 bits.
Tensor any_bytes(DType dtype, Shape shape, uint64_t seed) {
  const double lowest = is_signed(dtype) ? -128 : 0;
  return random_tensor({dtype, std::move(shape)}, seed, lowest, lowest + 256);
}

/// The zero points are one for all of a, and one for each column of b.
Tensor plain_integer_matmul(const Tensor& a, const Tensor& b, const Tensor& a_zero, const Tensor& b_zero) {
  const Integers left = a.to_integers();
  const Integers right = b.to_integers();
  const Integers right_zeros = b_zero.to_integers();
  const int64_t left_zero = a_zero.to_integers()[0];
  const int64_t depth = b.shape()[0];
  const int64_t columns = b.shape()[1];
  Integers sums(a.shape()[0] * columns);
  for (int64_t i = 0; i < std::ssize(sums); ++i) {
    for (int64_t k = 0; k < depth; ++k)
      sums[i] += (left[i / columns * depth + k] - left_zero) *
                 (right[k * columns + i % columns] - right_zeros[i % columns]);
  }
  return i64({a.shape()[0], columns}, sums).cast(DType::I32);
}

/// Each half step and the floats beside it, where a product with the scale's inverse rounds the other way.
OpCase quantize_case(const std::string& name, float scale, DType dtype) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  constexpr float kZero = 3;
  std::vector<float> values{0, kInfinity, -kInfinity, 3e38F};
  for (int step = -140; step < 270; ++step) {
    const float tie = (static_cast<float>(step) + 0.5F) * scale;
    values.insert(values.end(), {std::nextafter(tie, -kInfinity), tie, std::nextafter(tie, kInfinity)});
  }
  Integers codes;
  for (const float value : values) {
    codes.push_back(
        std::lround(std::clamp(std::rint(value / scale) + kZero, Scalar::lowest(dtype).as<float>(),
                               Scalar::highest(dtype).as<float>())));
  }
  return op_case("quantize_near_ties_" + name, "quantize",
                 {f32({std::ssize(values)}, values), f32({}, {scale})}, {Tensor::scalar(dtype, kZero)}, {},
                 {bytes_of(dtype, {std::ssize(codes)}, codes)});
}

OpCase integer_matmul_case(const std::string& name, DType left, DType right, int64_t rows, int64_t depth,
                           int64_t columns) {
  const Tensor a = any_bytes(left, {rows, depth}, 1);
  const Tensor b = any_bytes(right, {depth, columns}, 2);
  const Tensor a_zero = any_bytes(left, {}, 3);
  const Tensor b_zero = any_bytes(right, {columns}, 4);
  const auto build = [=](GraphBuilder& g, const Vars& x) {
    return Vars{g.op("integer_matmul", {x[0], g.constant(b), x[1], g.constant(b_zero)})};
  };
  return {"integer_matmul_" + name, {a, a_zero}, build, {plain_integer_matmul(a, b, a_zero, b_zero)}};
}

OpCase integer_conv_case(const std::string& name, const Shape& input, const Shape& filters,
                         const Attributes& attributes, bool has_zeros) {
  const auto build = [=](GraphBuilder& g, const Vars& x) {
    const Var w = g.constant(any_bytes(DType::I8, filters, 2));
    const Var x_zero = g.constant(Tensor::scalar(DType::U8, has_zeros ? 131 : 0));
    const Var w_zero = g.constant(has_zeros ? any_bytes(DType::I8, {filters[0]}, 3)
                                            : Tensor::full({DType::I8, {filters[0]}}, 0));
    const Var total = g.op("integer_conv", {x[0], w, {}, x_zero, w_zero}, attributes);
    const Var centred =
        cast(w, DType::F64) - g.op("along_axis", {cast(w_zero, DType::F64), w}, {{"axis", 0}});
    const Var exact = g.op("conv", {cast(x[0], DType::F64) - cast(x_zero, DType::F64), centred}, attributes);
    return Vars{apply("reduce_max", apply("abs", cast(total, DType::F64) - exact))};
  };
  return {"integer_conv_" + name, {any_bytes(DType::U8, input, 1)}, build, {Tensor::scalar(DType::F64, 0)}};
}

struct PackedShape {
  int64_t rows;
  int64_t depth;
  int64_t columns;
  int64_t bits = 4;
  int64_t block = 32;
};

enum class Levels : uint8_t { Symmetric, ByteZeros, FloatZeros, Table, RoundedX };

OpCase packed_case(const std::string& name, DType dtype, PackedShape shape, Levels levels) {
  const auto [rows, depth, columns, bits, block] = shape;
  const Shape blocks{columns, ceil_div(depth, block)};
  Tensor x = noise({rows, depth}, dtype);
  if (levels == Levels::RoundedX) {
    // Whole numbers with 127 in every group, which rounding leaves as they are.
    Integers numbers = random_tensor({DType::I64, {rows, depth}}, 1, -127, 127).to_integers();
    for (size_t i = 0; i < numbers.size(); i += 16) numbers[i] = 127;
    x = i64({rows, depth}, numbers).cast(dtype);
  }
  const auto build = [shape, blocks, dtype, levels](GraphBuilder& g, const Vars& inputs) {
    Vars operands{
        inputs[0],
        g.constant(any_bytes(DType::U8, {shape.columns, blocks[1] * shape.block * shape.bits / 8}, 2)),
        g.constant(random_tensor({dtype, blocks}, 3, 0.01, 0.02)),
        {},
        {}};
    const DType zeros = levels == Levels::FloatZeros ? dtype : DType::U8;
    if (levels == Levels::Table) {
      operands[4] = g.constant(noise({16}));
    } else if (levels != Levels::Symmetric) {
      operands[3] = g.constant(random_tensor({zeros, blocks}, 4, 0, 1 << shape.bits));
    }
    const Attributes attributes{
        {"bits", shape.bits}, {"block", shape.block}, {"round_x", levels == Levels::RoundedX}};
    return Vars{g.op("packed_matmul", operands, attributes) + g.constant(noise({shape.columns}, dtype))};
  };
  return {format("packed_matmul_{}_{}", name, dtype), {x}, build};
}

OpCases packed_cases() {
  OpCases cases;
  for (const DType dtype : {DType::F32, DType::F16}) {
    cases.push_back(packed_case("one_row", dtype, {1, 2304, 37}, Levels::Symmetric));
    cases.push_back(packed_case("short_blocks", dtype, {3, 72, 21, 4, 16}, Levels::ByteZeros));
    cases.push_back(packed_case("bytes", dtype, {11, 384, 16, 8, 128}, Levels::ByteZeros));
    cases.push_back(packed_case("table", dtype, {2, 192, 19, 4, 64}, Levels::Table));
  }
  cases.push_back(packed_case("one_row_of_short_blocks", DType::F16, {1, 72, 21, 4, 16}, Levels::ByteZeros));
  cases.push_back(packed_case("one_row_of_bytes", DType::F16, {1, 384, 35, 8, 128}, Levels::ByteZeros));
  cases.push_back(packed_case("float_zeros", DType::BF16, {2, 96, 18}, Levels::FloatZeros));
  cases.push_back(packed_case("many_rows", DType::F32, {53, 608, 35}, Levels::ByteZeros));
  cases.push_back(packed_case("rounded", DType::F32, {7, 160, 35}, Levels::RoundedX));
  cases.push_back(packed_case("rounded_bytes", DType::F32, {1, 96, 35, 8, 16}, Levels::RoundedX));
  return cases;
}

/// A layer between quantise-dequantise pairs, as calibration leaves it.
OpCase dequantized_case(const std::string& op, const Shape& input, const Shape& weights, int64_t axis) {
  const auto build = [=](GraphBuilder& g, const Vars& x) {
    const Var scales = g.constant(random_tensor({DType::F32, {weights[axis]}}, 3, 0.01, 0.02));
    const Var w =
        g.op("dequantize", {g.constant(any_bytes(DType::I8, weights, 2)), scales}, {{"axis", axis}});
    const Var a =
        g.op("dequantize", {x[0], g.constant(f32({}, {0.03F})), g.constant(Tensor::scalar(DType::U8, 100))});
    return Vars{g.op(op, {a, w}, op == "conv" ? Attributes{{"pads", Integers{1, 1, 1, 1}}} : Attributes{})};
  };
  return {"dequantized_" + op, {any_bytes(DType::U8, input, 1)}, build};
}

/// With keys of 0, each query gets the mean of the values that it sees.
OpCase cache_case(const std::string& name, const Tensor& past, const Tensor& fresh, const Integers& last,
                  int64_t total, const std::vector<float>& means, const Tensor& present) {
  const auto build = [=](GraphBuilder& g, const Vars& x) {
    const auto zeros = [](Var like) { return apply("full_like", like, {{"value", 0.0}}); };
    const Vars y = g.op_with_outputs(
        "cached_attention", 3, {x[1], zeros(x[1]), x[1], x[2], g.integers({total}), {}, zeros(x[0]), x[0]});
    return Vars{y[0], y[2]};
  };
  return {"cached_attention_" + name, {past, fresh, ints(last)}, build, {f32(fresh.shape(), means), present}};
}

}  // namespace

OpCases quantization_cases() {
  const Integers ones{1, 1, 1, 1};
  OpCases cases{
      op_case("unpack_nibbles", "unpack_nibbles", {bytes_of(DType::U8, {2}, {0x7f, 0x08})}, {ints({3})},
              {{"signed", true}}, {bytes_of(DType::I8, {3}, {-1, 7, -8})}),
      // Codes 1 to 4 and 15 to 12 in blocks of two, with the packed zero points 1, 2 and 15, 0.
      op_case("packed_matmul_by_hand", "packed_matmul", {f32({4}, {1, 10, 100, 1000})},
              {bytes_of(DType::U8, {2, 2}, {0x21, 0x43, 0xef, 0xcd}), f32({4}, {1, 2, 3, 0.5}),
               bytes_of(DType::U8, {2}, {0x21, 0x0f})},
              {{"block", 2}}, {f32({2}, {4210, 6620})}),
      op_case("integer_matmul_does_not_saturate", "integer_matmul", {Tensor::full({DType::U8, {2, 64}}, 255)},
              {Tensor::full({DType::I8, {64, 2}}, -128)}, {}, {Tensor::full({DType::I32, {2, 2}}, -2088960)}),
      op_case("integer_matmul_of_batches", "integer_matmul",
              {any_bytes(DType::I8, {2, 3, 9, 21}, 1), any_bytes(DType::U8, {3, 21, 18}, 2),
               any_bytes(DType::I8, {9}, 3)},
              {}, {}, {}),
      op_case("integer_matmul_of_reduced_range", "integer_matmul", {Tensor::full({DType::U8, {7, 70}}, 255)},
              {Tensor::full({DType::I8, {70, 20}}, -64)}, {},
              {Tensor::full({DType::I32, {7, 20}}, -1142400)}),
      op_case("integer_matmul_past_reduced_range", "integer_matmul",
              {Tensor::full({DType::U8, {2, 64}}, 255)}, {Tensor::full({DType::I8, {64, 2}}, 65)}, {},
              {Tensor::full({DType::I32, {2, 2}}, 1060800)}),
      op_case("integer_matmul_of_seven_bits", "integer_matmul",
              {bytes_of(DType::U8, {2, 2}, {255, 255, 1, 2})},
              {bytes_of(DType::U8, {2, 2}, {128, 0, 127, 3}), Tensor::scalar(DType::U8, 0),
               Tensor::scalar(DType::U8, 60)},
              {}, {bytes_of(DType::I32, {2, 2}, {34425, -29835, 202, -174})}),
      quantize_case("to_u8", 0.0473F, DType::U8),
      quantize_case("to_i8", 1.9999999F, DType::I8),
      quantize_case("of_a_tiny_scale", 3e-38F, DType::U8),
      integer_matmul_case("one_row", DType::U8, DType::I8, 1, 130, 33),
      integer_matmul_case("odd_sizes", DType::I8, DType::U8, 13, 67, 19),
      integer_matmul_case("tiled", DType::U8, DType::I8, 100, 400, 120),
      integer_matmul_case("tiled_odd_depth", DType::U8, DType::U8, 100, 403, 110),
      integer_conv_case("tiled", {1, 32, 22, 22}, {32, 32, 3, 3}, {{"pads", ones}}, false),
      integer_conv_case("dilated", {2, 32, 11, 10}, {35, 32, 3, 3},
                        {{"pads", Integers{2, 2, 2, 2}}, {"dilations", Integers{2, 2}}}, true),
      integer_conv_case("in_wide_groups", {1, 14, 9, 8}, {34, 7, 3, 3}, {{"pads", ones}, {"groups", 2}},
                        true),
      // The sums of Winograd's larger patches would pass the range of i32.
      op_case("integer_conv_of_the_largest_sums", "integer_conv",
              {Tensor::full({DType::U8, {1, 128, 22, 22}}, 255)},
              {Tensor::full({DType::I8, {32, 128, 3, 3}}, -128)}, {},
              {Tensor::full({DType::I32, {1, 32, 20, 20}}, -37601280)}),
      integer_conv_case("of_an_image", {2, 3, 13, 11}, {10, 3, 3, 3},
                        {{"pads", ones}, {"strides", Integers{2, 2}}}, true),
      integer_conv_case("in_groups", {1, 10, 17}, {6, 5, 3},
                        {{"padding", "same_upper"}, {"dilations", Integers{2}}, {"groups", 2}}, true),
      integer_conv_case("depthwise", {1, 8, 6, 6}, {8, 1, 3, 3}, {{"pads", ones}, {"groups", 8}}, true),
      dequantized_case("matmul", {2, 5, 80}, {80, 60}, 1),
      dequantized_case("conv", {1, 24, 6, 6}, {20, 24, 3, 3}, 0),
      cache_case("appends", f32({1, 1, 1, 1}, {1}), f32({1, 1, 2, 1}, {3, 8}), {2}, 3, {2, 4},
                 f32({1, 1, 3, 1}, {1, 3, 8})),
      cache_case("with_room", f32({1, 1, 4, 1}, {1, NAN, NAN, NAN}), f32({1, 1, 1, 1}, {3}), {1}, 2, {2},
                 f32({1, 1, 4, 1}, {1, 3, 0, 0})),
      cache_case("of_two_lengths", f32({2, 1, 2, 1}, {1, 2, 5, 99}), f32({2, 1, 1, 1}, {6, 7}), {2, 1}, 3,
                 {3, 6}, f32({2, 1, 3, 1}, {1, 2, 6, 5, 7, 0})),
      op_case("cache_positions", "cache_positions", {noise({2, 1, 2, 1}), ints({4, 2})}, {ints({5})}, {},
              {i64({2, 2}, {3, 4, 1, 2})}),
  };
  for (OpCase& packed : packed_cases()) cases.push_back(std::move(packed));
  return cases;
}

}  // namespace graphrun::test
