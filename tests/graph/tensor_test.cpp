#include "graph/tensor.h"

#include <cmath>

#include "graph/compare.h"
#include "tests/support/errors.h"

namespace graphrun::test {
namespace {

TEST(Element, EveryHalfSurvivesARoundTrip) {
  for (uint32_t bits = 0; bits <= 0xffff; ++bits) {
    const float f16 = Float16{static_cast<uint16_t>(bits)}.widen();
    const float bf16 = BFloat16{static_cast<uint16_t>(bits)}.widen();
    ASSERT_TRUE(std::isnan(f16) || Float16::from(f16).bits == bits);
    ASSERT_TRUE(std::isnan(bf16) || BFloat16::from(bf16).bits == bits);
  }
}

TEST(Element, HalvesRoundToNearestEven) {
  EXPECT_EQ(Float16::from(2049).widen(), 2048);
  EXPECT_EQ(Float16::from(2051).widen(), 2052);
  EXPECT_EQ(Float16::from(65519).widen(), 65504);
  EXPECT_EQ(Float16::from(65520).widen(), INFINITY);
  EXPECT_EQ(Float16::from(0x1p-25F).widen(), 0);
  EXPECT_EQ(BFloat16::from(257).widen(), 256);
  EXPECT_TRUE(std::isnan(Float16::from(NAN).widen()));
}

TEST(Tensor, FloatsSaturateIntoIntegers) {
  const Tensor x = Tensor::of<float>({5}, {-1.9F, 300, -300, NAN, INFINITY});
  EXPECT_EQ(x.cast(DType::I8).to_integers(), (Integers{-1, 127, -128, 0, 127}));
}

TEST(Tensor, TransposesAndChecksStrides) {
  const Tensor x = Tensor::integers({1, 2, 3, 4, 5, 6}).reshaped({2, 3});
  EXPECT_EQ(x.transposed({1, 0}).to_integers(), (Integers{1, 4, 2, 5, 3, 6}));
  EXPECT_TRUE(fails_with(ErrorKind::InvalidArgument, "reaches outside", [&] { x.strided({2, 3}, {4, 1}); }));
}

TEST(Tensor, CopiesByAnyStrides) {
  constexpr int64_t kStart = 200;
  const Tensor positions = Tensor::integers(axis_range(0, 60'000));
  for (const Shape& shape : {Shape{2, 35, 37}, {3, 130, 2}, {5, 1, 9}}) {
    const Integers choices{0, 1, -1, 2, shape[2], shape[1] * shape[2]};
    for (size_t choice = 0; choice < 216; ++choice) {
      const Integers strides{choices[choice % 6], choices[choice / 6 % 6] % 500, choices[choice / 36] % 300};
      Integers expected;
      for (int64_t i = 0; i < element_count(shape); ++i) {
        expected.push_back(kStart + i / shape[2] / shape[1] * strides[0] +
                           i / shape[2] % shape[1] * strides[1] + i % shape[2] * strides[2]);
      }
      ASSERT_EQ(positions.strided(shape, strides, kStart).to_integers(), expected)
          << format("{} by {}", shape, strides);
    }
  }
}

TEST(Tensor, RefusesHugeShapesBeforeAllocating) {
  EXPECT_TRUE(fails_with(ErrorKind::InvalidArgument, "over the limit",
                         [] { Tensor::uninitialized({DType::F32, {1LL << 32, 1LL << 32}}); }));
}

TEST(Compare, NamesTheWorstElement) {
  const Tensor expected = Tensor::of<float>({2, 2}, {1, NAN, 3, 4});
  EXPECT_EQ(find_difference(Tensor::of<float>({2, 2}, {1.5, NAN, 5, 4}), expected, {.absolute = 0.1}),
            "2 of 4 elements differ; the worst is at [1,0]: expected 3, found 5");
  EXPECT_EQ(find_difference(Tensor::of<float>({2, 2}, {1.05F, NAN, 3, 4}), expected, {.absolute = 0.1}),
            std::nullopt);
}

TEST(Format, EscapesControlCharactersAndKeepsAccents) {
  EXPECT_EQ(quote("é\x1b[0m\xff"), "'é\\x1b[0m\\xff'");
  EXPECT_EQ(escape("\xe2\x80\xae"), "\\xe2\\x80\\xae");  // the right-to-left override
}

}  // namespace
}  // namespace graphrun::test
