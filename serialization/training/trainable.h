// A saved model as something to train: its own settings turned into graphs, and a way to write it back.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "graph/graph.h"
#include "serialization/bytes.h"
#include "serialization/read_options.h"

namespace graphrun::training {

/// How far training has come, which schedules and bias corrections read.
struct Counts {
  int64_t iteration = 0;
  int64_t epoch = 0;
};

using Schedule = std::function<double(Counts)>;

/// What an array is in a DataSet or a MultiDataSet.
enum class Role : uint8_t { Features, Labels, FeaturesMask, LabelsMask };

struct DataInput {
  ValueId value = kNoValue;
  std::optional<Role> role;          // none if it can only be given by name
  size_t position = 0;               // among the arrays of that role
  std::optional<int64_t> time_axis;  // along which truncated BPTT cuts it
};

/// A placeholder, and the result that takes its place in the next step.
struct Carried {
  ValueId input = kNoValue;
  ValueId output = kNoValue;
};

/// A pure function from a batch and the state to the loss and the next state.
struct Step {
  Graph graph;
  std::vector<DataInput> data;
  ValueId loss = kNoValue;      // an f64 scalar
  std::vector<Carried> state;   // the parameters, then the updaters' moments
  std::vector<Carried> memory;  // of recurrent layers, from one piece of a series to the next: [batch, width]

  // Numbers that change from step to step are inputs, so that all steps share one plan.
  ValueId coefficients = kNoValue;  // an f64 for each schedule
  std::vector<Schedule> schedules;
  ValueId random_key = kNoValue;  // a u64 scalar; none if nothing is drawn
};

struct TrainableModel {
  Step training;
  Step evaluation;  // the loss in inference mode. It reads the parameters alone, and gives no state

  std::vector<Tensor> state;
  Counts counts;
  int64_t piece_length = 0;  // of truncated BPTT; 0 for whole series

  /// The arrays of the file that hold this state.
  std::function<std::vector<NamedTensor>(std::span<const Tensor> state)> arrays;

  /// Writes the original file with this state, whole or not at all.
  std::function<void(const std::filesystem::path&, std::span<const Tensor> state, Counts)> save;
};

/// A Deeplearning4j zip or a SameDiff .fb. Fails, naming the cause, on whatever cannot be trained.
TrainableModel parse_trainable_model(const SharedBytes& bytes, const ReadOptions& options = {});
TrainableModel read_trainable_model(const std::filesystem::path& path, const ReadOptions& options = {});

}  // namespace graphrun::training
