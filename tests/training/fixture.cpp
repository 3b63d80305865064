#include "tests/training/fixture.h"

#include "tests/ops/op_case.h"
#include "tests/support/temporary_folder.h"

namespace graphrun::test {
namespace {

std::vector<training::BatchArray> arrays_of(const Batch& batch) {
  std::vector<training::BatchArray> arrays;
  for (const auto& [name, tensor] : batch) arrays.push_back({name, tensor.type(), tensor.data()});
  return arrays;
}

}  // namespace

Trainee::Trainee(const std::string& file_contents, const std::string& device, uint64_t seed)
    : trainer_(training::parse_trainable_model(SharedBytes::copy_of(file_contents)),
               open_device(device, {.seed = seed})) {}

double Trainee::fit(const Batch& batch) { return trainer_.fit(arrays_of(batch)); }
double Trainee::score(const Batch& batch) { return trainer_.score(arrays_of(batch)); }

std::string Trainee::saved() {
  const TemporaryFolder folder;
  trainer_.save(folder / "trained");
  return std::string(SharedBytes::map_file(folder / "trained").view());
}

Reals stored_state(const std::string& file_contents) {
  const training::TrainableModel model = training::parse_trainable_model(SharedBytes::copy_of(file_contents));
  Reals numbers;
  for (const Tensor& tensor : model.state) {
    for (const double number : tensor.to_reals()) numbers.push_back(number);
  }
  return numbers;
}

std::string nd4j_object(const std::string& class_name, const std::string& members) {
  return format("{{'@class': 'org.nd4j.linalg.{}'{}{}}}", class_name, members.empty() ? "" : ", ", members);
}

std::string sgd(double rate) { return nd4j_object("Sgd", format("'learningRate': {}", rate)); }

std::string adam() {
  return nd4j_object("Adam", "'learningRate': 0.125, 'beta1': 0.5, 'beta2': 0.75, 'epsilon': 1e-12");
}

std::string regression_layer(int inputs, const std::string& members) {
  return dl4j::object("OutputLayer", format("'nin': {}, 'nout': 1, 'hasBias': false, 'lossFn': {}, {}",
                                            inputs, nd4j_object("LossL2"), members));
}

dl4j::SavedNetwork slope_network(const std::string& updater, const std::string& more_members) {
  const std::string members = "'iupdater': " + updater + (more_members.empty() ? "" : ", " + more_members);
  return {dl4j::layer_stack({regression_layer(1, members)}), {1}};
}

Batch point(float x, float y) { return {{"input", f32({1, 1}, {x})}, {"output.labels", f32({1, 1}, {y})}}; }

}  // namespace graphrun::test
