#include "tests/ops/op_case.h"

#include "graph/format.h"
#include "graph/random.h"

namespace graphrun::test {

// Each is defined in the file of its name.
OpCases attention_cases();
OpCases block_cases();
OpCases compaction_cases();
OpCases core_cases();
OpCases decoding_cases();
OpCases long_row_cases();
OpCases lone_conv_cases();
OpCases scatter_cases();
OpCases fourier_cases();
OpCases fusion_cases();
OpCases gradient_cases();
OpCases numeric_cases();
OpCases persistent_product_cases();
OpCases pitfall_cases();
OpCases primitive_cases();
OpCases quantization_cases();
OpCases rearranging_cases();
OpCases recurrent_cases();
OpCases sampling_cases();
OpCases schedule_cases();
OpCases short_line_cases();
OpCases slice_assignment_cases();
OpCases tiled_product_cases();
OpCases window_index_cases();

const OpCases& all_op_cases() {
  static const OpCases all = [] {
    // clang-format off
    const std::vector<OpCases> families = {
        block_cases(),
        compaction_cases(),
        core_cases(),
        fusion_cases(),
        primitive_cases(),
        quantization_cases(),
        rearranging_cases(),
        recurrent_cases(),
        sampling_cases(),
        schedule_cases(),
        attention_cases(),
        numeric_cases(),
        pitfall_cases(),
        gradient_cases(),
        decoding_cases(),
        long_row_cases(),
        lone_conv_cases(),
        scatter_cases(),
        short_line_cases(),
        tiled_product_cases(),
        fourier_cases(),
        persistent_product_cases(),
        slice_assignment_cases(),
        window_index_cases(),
    };
    // clang-format on
    OpCases cases;
    for (const OpCases& family : families) cases.insert(cases.end(), family.begin(), family.end());
    return cases;
  }();
  return all;
}

Graph OpCase::graph() const {
  GraphBuilder g;
  Vars placeholders;
  for (const auto& [input_name, tensor] : named_inputs())
    placeholders.push_back(g.placeholder(input_name, tensor.dtype()));
  const Vars results = build(g, placeholders);
  for (size_t i = 0; i < results.size(); ++i) g.output(format("y{}", i), results[i]);
  return g.finish();
}

std::vector<NamedTensor> OpCase::named_inputs() const {
  std::vector<NamedTensor> named;
  for (const Tensor& input : inputs) named.push_back({format("x{}", named.size()), input});
  return named;
}

OpCase op_case(std::string name, std::string op, std::vector<Tensor> inputs, std::vector<Tensor> constants,
               Attributes attributes, std::vector<Tensor> expected) {
  const size_t outputs = std::max<size_t>(expected.size(), 1);
  const auto build = [=](GraphBuilder& g, Vars operands) {
    for (const Tensor& constant : constants) operands.push_back(g.constant(constant));
    return g.op_with_outputs(op, outputs, operands, attributes);
  };
  return {std::move(name), std::move(inputs), build, std::move(expected)};
}

OpCase unary_case(std::string name, Tensor input, const std::function<Var(Var)>& function) {
  return {std::move(name), {std::move(input)}, [=](GraphBuilder&, const Vars& x) {
            return Vars{function(x[0])};
          }};
}

Tensor f32(Shape shape, const std::vector<float>& values) { return Tensor::of(std::move(shape), values); }
Tensor i64(Shape shape, const Integers& values) { return Tensor::of(std::move(shape), values); }
Tensor bools(Shape shape, const Integers& values) { return i64(std::move(shape), values).cast(DType::Bool); }

Tensor noise(Shape shape, DType dtype, uint64_t seed) {
  const double low = is_float(dtype) ? -1 : is_signed(dtype) ? -9 : 0;
  return random_tensor({dtype, std::move(shape)}, seed, low, is_float(dtype) ? 1 : 10);
}

}  // namespace graphrun::test
