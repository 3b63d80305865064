// Small models to train, and a trainer that takes tensors.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/training/trainer.h"
#include "tests/deeplearning4j/saved_network.h"

namespace graphrun::test {

using Batch = std::vector<NamedTensor>;

class Trainee {
 public:
  explicit Trainee(const std::string& file_contents, const std::string& device = "reference",
                   uint64_t seed = 0);

  double fit(const Batch& batch);
  double score(const Batch& batch);
  training::Trainer& trainer() { return trainer_; }

  /// The contents of the file that it saves.
  std::string saved();

 private:
  training::Trainer trainer_;
};

/// The parameters and then the moments that a file holds, end to end.
Reals stored_state(const std::string& file_contents);

/// The JSON of an instance of one of ND4J's classes, as dl4j::object gives it.
std::string nd4j_object(const std::string& class_name, const std::string& members = "");

std::string sgd(double rate);
std::string adam();

/// An output layer without a bias, under the squared error. `members` must hold its updater.
std::string regression_layer(int inputs, const std::string& members);

/// y = w x, from w = 1, under the squared error.
dl4j::SavedNetwork slope_network(const std::string& updater, const std::string& more_members = "");

/// For that network.
Batch point(float x, float y);

}  // namespace graphrun::test
