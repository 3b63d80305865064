// ND4J's updaters and penalties, as ops. They differ from PyTorch's in where ε goes and how moments start.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "serialization/training/step_builder.h"

namespace graphrun::training {

struct UpdaterClass;

class Updater {
 public:
  explicit Updater(const Config& settings);

  /// As SameDiff names them, in the order that Deeplearning4j stores them.
  std::span<const std::string_view> moment_names() const;
  double initial_moment() const;

  /// What to subtract from a parameter. Replaces the moments by their next values.
  Var change(StepBuilder& step, Var gradient, Vars& moments) const;

  /// 1 if the class has none.
  Var learning_rate(StepBuilder& step, Var like) const;

  bool operator==(const Updater& other) const { return settings_->items() == other.settings_->items(); }

 private:
  const Config* settings_;
  const UpdaterClass* class_;
};

/// One parameter's part in a step.
struct Descent {
  size_t parameter;  // its position in the state
  Updater updater;
  const Config* penalties;      // a list; may be null
  std::vector<size_t> moments;  // their positions in the state
};

/// Adds the moments to the state: `saved`, or fresh ones if there are none.
Descent begin_descent(StepBuilder& step, size_t parameter, Updater updater, const Config* penalties,
                      std::span<const Tensor> saved);

/// `loss` plus what these penalties add to the reported score.
Var with_penalties(StepBuilder& step, Var loss, Var parameter, const Config* penalties);

/// What to subtract from the parameter: L1 and L2 join the gradient, the updater makes a change of that, and
/// weight decay joins the change. Sets the next moments.
Var descend(StepBuilder& step, const Descent& descent, Var gradient);

}  // namespace graphrun::training
