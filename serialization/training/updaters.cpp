#include "serialization/training/updaters.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <string>

#include "graph/error.h"
#include "serialization/training/schedules.h"

namespace graphrun::training {
namespace {

Schedule rate_schedule(const Config& settings) {
  if (!settings.has("learningRate") && !settings.has("learningRateSchedule"))
    return [](Counts) { return 1.0; };
  return read_number_or_schedule(settings, "learningRate", "learningRateSchedule");
}

/// 1 - βᵗ
double bias_correction(double beta, Counts counts) { return 1 - std::pow(beta, counts.iteration + 1); }

}  // namespace

/// What an updater's formula sees.
struct Update {
  StepBuilder& step;
  const Config& settings;
  Var g;
  Vars& moments;

  double epsilon() const { return settings.real("epsilon"); }
  Var rate() const { return step.scheduled(settings, "rate", rate_schedule(settings), g); }

  /// The rate over the first moment's bias correction, and on request times the root of the second's.
  Var corrected_rate(bool for_both_moments) const {
    const auto corrected = [=, rate = rate_schedule(settings), beta1 = settings.real("beta1"),
                            beta2 = settings.real("beta2")](Counts counts) {
      return rate(counts) * (for_both_moments ? std::sqrt(bias_correction(beta2, counts)) : 1) /
             bias_correction(beta1, counts);
    };
    return step.scheduled(settings, "corrected rate", corrected, g);
  }

  /// Moves a moment towards `sample`, keeping the share of it that the setting `decay` gives.
  Var average(size_t moment, const char* decay, Var sample) const {
    return moments[moment] = moments[moment] * settings.real(decay) + sample * (1 - settings.real(decay));
  }

  Var over_root(Var numerator, Var square) const { return numerator / (sqrt(square) + epsilon()); }
};

namespace {

/// The velocity is stored negated, and times the rate.
Var nesterovs(const Update& u) {
  const Var momentum = u.step.scheduled(
      u.settings, "momentum", read_number_or_schedule(u.settings, "momentum", "momentumISchedule"), u.g);
  const Var kept = momentum * u.moments[0];
  u.moments[0] = kept - u.rate() * u.g;
  return kept - (1 + momentum) * u.moments[0];
}

Var adam(const Update& u) {
  const Var m = u.average(0, "beta1", u.g);
  const Var v = u.average(1, "beta2", u.g * u.g);
  return u.over_root(u.corrected_rate(true) * m, v);
}

Var amsgrad(const Update& u) {
  const Var m = u.average(0, "beta1", u.g);
  u.moments[2] = u.step.g.op("maximum", {u.moments[2], u.average(1, "beta2", u.g * u.g)});
  return u.over_root(u.corrected_rate(true) * m, u.moments[2]);
}

Var nadam(const Update& u) {
  const double beta1 = u.settings.real("beta1");
  const Var ahead = u.average(0, "beta1", u.g) * beta1 + u.g * (1 - beta1);
  const Var v = u.average(1, "beta2", u.g * u.g);
  return u.over_root(u.corrected_rate(false) * ahead, v);
}

Var adamax(const Update& u) {
  constexpr double kLeastNorm = 1e-32;
  const Var m = u.average(0, "beta1", u.g);
  u.moments[1] =
      u.step.g.op("maximum", {u.moments[1] * u.settings.real("beta2"), apply("abs", u.g)}) + kLeastNorm;
  return u.corrected_rate(false) * m / u.moments[1];
}

Var adabelief(const Update& u) {
  const Var m = u.average(0, "beta1", u.g);
  u.moments[1] = u.average(1, "beta2", apply("square", u.g - m)) + u.epsilon();
  return u.over_root(u.corrected_rate(true) * m, u.moments[1]);
}

Var rmsprop(const Update& u) { return u.over_root(u.rate() * u.g, u.average(0, "rmsDecay", u.g * u.g)); }

Var adagrad(const Update& u) {
  u.moments[0] = u.moments[0] + u.g * u.g;
  return u.over_root(u.rate() * u.g, u.moments[0]);
}

Var adadelta(const Update& u) {
  const Var squares = u.average(0, "rho", u.g * u.g);
  const Var change = u.g * sqrt(u.moments[1] + u.epsilon()) / sqrt(squares + u.epsilon());
  u.average(1, "rho", change * change);
  return change;
}

enum class Penalty : uint8_t { L1, L2, WeightDecay };

Penalty kind_of_penalty(const Config& penalty) {
  const std::string name = penalty.class_name();
  if (name == "L1Regularization") return Penalty::L1;
  if (name == "L2Regularization") return Penalty::L2;
  if (name == "WeightDecay") return Penalty::WeightDecay;
  fail_unsupported("the penalty {} is not supported", quote(name));
}

Var strength_of(StepBuilder& step, const Config& penalty, Var like) {
  const Penalty kind = kind_of_penalty(penalty);
  const Config& schedule = penalty[kind == Penalty::L1 ? "l1" : kind == Penalty::L2 ? "l2" : "coeff"];
  return step.scheduled(schedule, "value", read_schedule(schedule), like);
}

std::span<const Config> entries_of(const Config* list) {
  return list != nullptr ? std::span(list->items()) : std::span<const Config>();
}

}  // namespace

struct UpdaterClass {
  std::string_view name;
  Var (*change)(const Update&);
  std::array<std::string_view, 3> moments{};
  double (*initial_moment)(const Config&) = [](const Config&) { return 0.0; };
};

namespace {

const UpdaterClass& find_updater_class(const std::string& name) {
  static const UpdaterClass classes[] = {
      {"Sgd", [](const Update& u) { return u.rate() * u.g; }},
      {"NoOp", [](const Update& u) { return u.g; }},
      {"Nesterovs", nesterovs, {"V"}},
      {"Adam", adam, {"M", "V"}},
      {"AMSGrad", amsgrad, {"M", "V", "V_HAT"}},
      {"Nadam", nadam, {"M", "V"}},
      {"AdaMax", adamax, {"M", "V"}},
      {"AdaBelief", adabelief, {"M", "S"}},
      {"RmsProp", rmsprop, {"G"}, [](const Config& settings) { return settings.real("epsilon"); }},
      {"AdaGrad", adagrad, {"grad"}, [](const Config&) { return 1e-6; }},
      {"AdaDelta", adadelta, {"msg", "msdx"}},
  };
  const auto* found = std::ranges::find(classes, name, &UpdaterClass::name);
  if (found == std::end(classes)) fail_unsupported("the updater {} is not supported", quote(name));
  return *found;
}

}  // namespace

Updater::Updater(const Config& settings)
    : settings_(&settings), class_(&find_updater_class(settings.class_name())) {}

std::span<const std::string_view> Updater::moment_names() const {
  return {class_->moments.begin(), std::ranges::find(class_->moments, "")};
}

double Updater::initial_moment() const { return class_->initial_moment(*settings_); }

Var Updater::change(StepBuilder& step, Var gradient, Vars& moments) const {
  return class_->change({step, *settings_, gradient, moments});
}

Var Updater::learning_rate(StepBuilder& step, Var like) const {
  return step.scheduled(*settings_, "rate", rate_schedule(*settings_), like);
}

Descent begin_descent(StepBuilder& step, size_t parameter, Updater updater, const Config* penalties,
                      std::span<const Tensor> saved) {
  Descent descent{parameter, updater, penalties};
  TensorType type = step.initial_state()[parameter].type();
  type.dtype = compute_dtype(type.dtype);  // squares of gradients would vanish in f16
  for (size_t i = 0; i < updater.moment_names().size(); ++i) {
    if (!saved.empty() && saved[i].size() != type.size())
      fail_file("the updater's state is {}, but its parameter is {}", saved[i].type(), type);
    descent.moments.push_back(step.add_state(saved.empty() ? Tensor::full(type, updater.initial_moment())
                                                           : saved[i].cast(type.dtype).reshaped(type.shape)));
  }
  return descent;
}

Var with_penalties(StepBuilder& step, Var loss, Var parameter, const Config* penalties) {
  const Var p = apply("widen", parameter);
  for (const Config& penalty : entries_of(penalties)) {
    const Var size =
        kind_of_penalty(penalty) == Penalty::L1 ? sum_of_all(apply("abs", p)) : sum_of_all(p * p) * 0.5;
    loss = loss + step.g.op("cast_like", {strength_of(step, penalty, p) * size, loss});
  }
  return loss;
}

Var descend(StepBuilder& step, const Descent& descent, Var gradient) {
  const Var p = apply("widen", step.state(descent.parameter));
  gradient = apply("widen", gradient);
  for (const Config& penalty : entries_of(descent.penalties)) {
    const Penalty kind = kind_of_penalty(penalty);
    if (kind != Penalty::WeightDecay)
      gradient = gradient + strength_of(step, penalty, p) * (kind == Penalty::L1 ? apply("sign", p) : p);
  }
  Vars moments;
  for (const size_t position : descent.moments) moments.push_back(step.state(position));
  Var change = descent.updater.change(step, gradient, moments);
  for (size_t i = 0; i < moments.size(); ++i) step.set_next(descent.moments[i], moments[i]);
  for (const Config& penalty : entries_of(descent.penalties)) {
    if (kind_of_penalty(penalty) != Penalty::WeightDecay) continue;
    const Var strength = strength_of(step, penalty, p);
    change =
        change + (penalty.flag("applyLR") ? strength * descent.updater.learning_rate(step, p) : strength) * p;
  }
  return change;
}

}  // namespace graphrun::training
