#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "graph/builder.h"
#include "serialization/dl4j/config.h"
#include "serialization/training/trainable.h"

namespace graphrun::training {

/// Both libraries describe updaters, penalties and schedules in the same JSON.
using dl4j::Config;

/// Makes a Step of the graph that `g` is building.
class StepBuilder {
 public:
  explicit StepBuilder(GraphBuilder& builder);

  GraphBuilder& g;

  /// Gives its position. Unless set_next says otherwise, it stays as it is.
  size_t add_state(Tensor initial);

  /// The same for a variable that the graph has already.
  size_t adopt_state(Var variable);

  Var state(size_t position) const { return {&g, step_.state[position].input}; }
  const std::vector<Tensor>& initial_state() const { return initial_; }

  /// Rounds it to the state's dtype.
  void set_next(size_t position, Var value);

  Var add_memory(DType dtype, int64_t width);
  void set_next_memory(Var memory, Var value);

  void add_data(DataInput input) { step_.data.push_back(input); }

  /// The value of a schedule at each step, in the dtype of `like`. `settings` and `what` identify it, so that
  /// layers with equal settings share one number, and so their kernels.
  Var scheduled(const Config& settings, std::string_view what, Schedule schedule, Var like);

  /// Uniform in [0, 1) or standard normal, and new at each step. `shape` is an i64 vector.
  Var draw(const char* distribution, Var shape, Var like);

  Step finish(Var loss);

 private:
  struct Coefficient {
    const Config* settings;
    std::string what;
    Var value;
  };

  Step step_;
  std::vector<Tensor> initial_;
  std::vector<Coefficient> coefficients_;
  int64_t draws_ = 0;
};

Var sum_of_all(Var x);

/// `text` with the top-level iterationCount and epochCount replaced.
std::string with_counts(std::string_view json, Counts counts);
Counts read_counts(const Config& settings);

}  // namespace graphrun::training
