// What training reads from a bare FlatGraph, and writes to one.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/attributes.h"
#include "serialization/bytes.h"

namespace graphrun::samediff {

struct TrainingRecord {
  struct Variable {
    std::string name;
    std::vector<NamedTensor> moments;
    std::optional<Tensor> value{};  // only to write
  };

  std::string settings;  // the TrainingConfig, as JSON; empty if there is none
  std::vector<Variable> variables{};
};

TrainingRecord read_training_record(const SharedBytes& file);

/// Fails unless these variables are stored in a way that can be written back.
void check_writable(const SharedBytes& file, const Texts& variables);

/// The file with these values, moments and settings. All else in it stays as it is, known to us or not.
std::string with_training_record(const SharedBytes& file, const TrainingRecord& record);

}  // namespace graphrun::samediff
