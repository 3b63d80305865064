// The data of `graphrun train`, and its division into batches.
#pragma once

#include <graphrun/training.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "serialization/training/dataset.h"
#include "tools/command/arguments.h"

namespace graphrun::command {

class TrainingData {
 public:
  /// Some rows of one source.
  struct Batch {
    size_t source = 0;
    Integers rows;
  };

  /// Arrays by name are one source, and each saved data set is another. A batch never spans two.
  TrainingData(const graphrun_trainer& trainer, const DataFiles& files);

  bool is_empty() const { return sources_.empty(); }

  /// One pass over all rows: in order, or shuffled by a seed. With a `size` of 0, each source is one batch.
  std::vector<Batch> batches(int64_t size, std::optional<uint64_t> seed = std::nullopt) const;

  /// In the dtypes that the trainer takes.
  std::vector<NamedTensor> read(const Batch& batch) const;

 private:
  struct Column {
    const graphrun_input_info* input;
    training::StoredArray array;
  };
  using Source = std::vector<Column>;

  void add_source(Source source);

  std::vector<Source> sources_;
};

}  // namespace graphrun::command
