// Runs a model with one f32 input on a batch of one, filled with 0.5, and prints its first output.
#include <algorithm>
#include <cstdio>
#include <graphrun/graphrun.hpp>

int main(int argc, char** argv) try {
  if (argc != 2) return std::fputs("usage: run_from_cpp MODEL\n", stderr), 2;
  const graphrun::Model model(argv[1]);
  graphrun::Context context(model);

  const graphrun_input_info input = model.inputs().at(0);
  graphrun::Tensor x{GRAPHRUN_F32, graphrun::Shape(input.shape, input.shape + std::max(input.rank, 0))};
  std::replace(x.shape.begin(), x.shape.end(), GRAPHRUN_UNKNOWN_DIM, 1);
  const std::vector<float> values(x.size(), 0.5f);
  x.data = values.data();

  const graphrun::Tensors results = context.run({{input.name, x}});
  for (const float value : results.at(model.outputs().at(0)).to_vector<float>()) std::printf("%.4f\n", value);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
