// Products of halves with tiles enough for Hopper's persistent kernel. None fills its last tiles.
#include "tests/ops/op_case.h"

namespace graphrun::test {
namespace {

Tensor halves(Shape shape, uint64_t seed = 1) { return noise(std::move(shape), DType::F16, seed); }

OpCase dense(const std::string& name, const Shape& shape, int64_t columns, DType dtype,
             const std::function<Vars(Var sum, Var residual)>& epilogue) {
  return {"persistent_" + name,
          {noise(shape, dtype), noise({shape[0], columns}, dtype, 2)},
          [=](GraphBuilder& g, const Vars& x) {
            return epilogue(matmul(x[0], g.constant(noise({shape[1], columns}, dtype, 3))) +
                                g.constant(noise({columns}, dtype, 4)),
                            x[1]);
          }};
}

OpCase conv(const std::string& name, const Shape& image, const Shape& filters, Attributes attributes) {
  attributes.set({"channels_last", true});
  attributes.set({"weight_layout", "o*i"});
  return op_case("persistent_" + name, "conv", {halves(image)}, {halves(filters, 2), halves({filters[0]}, 3)},
                 std::move(attributes), {});
}

}  // namespace

OpCases persistent_product_cases() {
  return {
      dense("gelu", {1100, 88}, 1176, DType::F16, [](Var sum, Var) { return Vars{apply("gelu", sum)}; }),
      dense("two_results", {9001, 72}, 180, DType::BF16,
            [](Var sum, Var residual) { return Vars{sum + residual, sum * residual}; }),
      op_case("persistent_heads", "matmul", {halves({5, 7, 200, 64}), halves({5, 7, 170, 64}, 2)}, {},
              {{"transpose_b", true}}, {}),
      conv("images", {3, 47, 131, 64}, {56, 2, 2, 64},
           {{"strides", Integers{1, 2}}, {"dilations", Integers{3, 1}}, {"pads", Integers{2, -1, 1, 3}}}),
      conv("line", {2, 4500, 72}, {40, 2, 72}, {{"dilations", Integers{200}}, {"pads", Integers{300, 7}}}),
      conv("volume", {2, 19, 15, 31, 64}, {24, 2, 1, 2, 64},
           {{"strides", Integers{2, 1, 1}}, {"pads", Integers{1, 0, 0, 0, 1, 2}}}),
  };
}

}  // namespace graphrun::test
