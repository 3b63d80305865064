#include "serialization/training/schedules.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <iterator>
#include <map>
#include <string>

#include "graph/error.h"

namespace graphrun::training {
namespace {

using dl4j::Config;

/// Of the count that the schedule follows.
using Curve = std::function<double(double)>;

Curve read_steps(const Config& values) {
  std::map<double, double> steps;
  for (const Config& entry : values.items()) {
    const std::string& key = entry.key();
    int32_t from = 0;
    if (std::from_chars(key.data(), key.data() + key.size(), from).ec != std::errc{})
      fail_file("the key {} of a MapSchedule is no integer", quote(key));
    steps[from] = values.real(key);
  }
  if (steps.empty() || steps.begin()->first > 0) fail_file("a MapSchedule has no value for 0");
  return [=](double n) { return std::prev(steps.upper_bound(n))->second; };
}

/// Up in a line, down in a line, and then a geometric decay to the end of the cycle.
Curve read_cycle(const Config& c) {
  return [low = c.real("initialLearningRate"), high = c.real("maxLearningRate"),
          length = c.real("cycleLength"), half = c.real("stepSize"), annealing = c.real("annealingLength"),
          decay = c.real("annealingDecay")](double n) {
    const double q = std::fmod(n, length);
    if (q >= 2 * half) return low * std::pow(decay, annealing - length + q);
    return high - (high - low) * std::abs(q - half) / half;
  };
}

Curve read_curve(const std::string& name, const Config& c) {
  if (name == "MapSchedule") return read_steps(c["values"]);
  if (name == "CycleSchedule") return read_cycle(c);
  const auto initial = [&] { return c.real("initialValue"); };
  if (name == "StepSchedule") {
    return [v = initial(), rate = c.real("decayRate"), step = c.real("step")](double n) {
      return v * std::pow(rate, std::floor(n / step));
    };
  }
  if (name == "ExponentialSchedule")
    return [v = initial(), gamma = c.real("gamma")](double n) { return v * std::pow(gamma, n); };
  if (name == "InverseSchedule") {
    return [v = initial(), gamma = c.real("gamma"), power = c.real("power")](double n) {
      return v / std::pow(1 + gamma * n, power);
    };
  }
  if (name == "SigmoidSchedule") {
    return [v = initial(), gamma = c.real("gamma"), middle = c.real("stepSize")](double n) {
      return v / (1 + std::exp(-gamma * (n - middle)));
    };
  }
  if (name == "PolySchedule") {  // it does grow, in ND4J too
    return [v = initial(), last = c.real("maxIter"), power = c.real("power")](double n) {
      return n >= last ? 0 : v * std::pow(1 + n / last, power);
    };
  }
  fail_unsupported("the schedule {} is not supported", quote(name));
}

}  // namespace

Schedule read_schedule(const Config& schedule) {
  const std::string name = schedule.class_name();
  if (name == "FixedSchedule") return [value = schedule.real("value")](Counts) { return value; };
  if (name == "RampSchedule") {
    return
        [base = read_schedule(schedule["baseSchedule"]), length = schedule.real("numIter")](Counts counts) {
          return base(counts) * std::min(1.0, static_cast<double>(counts.iteration + 1) / length);
        };
  }
  const bool by_epoch = schedule.choice("scheduleType", {"ITERATION", "EPOCH"}) == 1;
  return [by_epoch, curve = read_curve(name, schedule)](Counts counts) {
    return curve(static_cast<double>(by_epoch ? counts.epoch : counts.iteration));
  };
}

Schedule read_number_or_schedule(const Config& owner, std::string_view number_key,
                                 std::string_view schedule_key) {
  if (owner.has(schedule_key)) return read_schedule(owner[schedule_key]);
  if (owner[number_key].is_text("NaN")) {
    fail_unsupported(
        "{} is NaN, and its schedule was not saved, as AdaGrad's never is; set a fixed value and save the "
        "model again",
        quote(number_key));
  }
  return [value = owner.real(number_key)](Counts) { return value; };
}

}  // namespace graphrun::training
