// The values that pass between the protocol and the models.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graph/tensor.h"

namespace graphrun::serve {

using Clock = std::chrono::steady_clock;
using Names = std::vector<std::string>;
using Tensors = std::map<std::string, Tensor>;

inline Clock::time_point seconds_from_now(double seconds) {
  constexpr double kForever = 1e9;  // more would overflow the clock
  const std::chrono::duration<double> time(seconds < kForever ? seconds : kForever);
  return Clock::now() + std::chrono::duration_cast<Clock::duration>(time);
}

/// What to run a model on, and for.
struct Request {
  Tensors inputs;
  Names outputs;
};

/// A request's place in a sequence.
struct SequenceStep {
  std::string id;  // as JSON, since it may be a number or a string
  bool starts = false;
  bool ends = false;
};

/// Asked now and then whether work should be given up.
using StopCondition = std::function<bool()>;

struct TensorMetadata {
  std::string name;
  std::optional<DType> dtype;
  Shape shape = {kUnknownDim};  // the protocol has no word for an unknown rank
  bool is_optional = false;
};

struct ModelMetadata {
  std::string name;
  std::vector<TensorMetadata> inputs;
  std::vector<TensorMetadata> outputs;
  bool needs_sequences = false;
};

}  // namespace graphrun::serve
