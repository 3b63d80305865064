// The static settings of primitives. Each type lists its fields once, for the IR's printer and parser; a
// combiner is not among them, since it is part of the printed name.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>

#include "graph/shape.h"
#include "ir/primitive.h"

namespace graphrun::ir {

/// Of the primitives that are no heads. ir/primitive.h says which ones each uses; the rest keep their
/// defaults.
struct Settings {
  Integers axes;
  Integers starts;
  Integers sizes;
  Integers strides;
  Integers dilations;
  Integers before;
  Integers after;
  int64_t index = 0;
  Combiner combiner = Combiner::Sum;
  std::optional<DType> accuracy;
  std::string message;

  bool operator==(const Settings&) const = default;
  static void for_each_field(const auto& visit) {
    visit("axes", &Settings::axes);
    visit("starts", &Settings::starts);
    visit("sizes", &Settings::sizes);
    visit("strides", &Settings::strides);
    visit("dilations", &Settings::dilations);
    visit("before", &Settings::before);
    visit("after", &Settings::after);
    visit("index", &Settings::index);
    visit("accuracy", &Settings::accuracy);
    visit("message", &Settings::message);
  }
};

struct NoSettings {
  bool operator==(const NoSettings&) const = default;
  static void for_each_field(const auto& /*visit*/) {}
};

/// Each list has a value for each axis of space.
struct ConvSettings {
  Integers strides;
  Integers dilations;
  Integers before;  // zero padding
  Integers after;
  int64_t groups = 1;

  bool operator==(const ConvSettings&) const = default;
  static void for_each_field(const auto& visit) {
    visit("strides", &ConvSettings::strides);
    visit("dilations", &ConvSettings::dilations);
    visit("before", &ConvSettings::before);
    visit("after", &ConvSettings::after);
    visit("groups", &ConvSettings::groups);
  }
};

struct AttentionSettings {
  double scale = 1;
  bool guarded = false;  // a row whose softmax is NaN has weights of 0

  bool operator==(const AttentionSettings&) const = default;
  static void for_each_field(const auto& visit) {
    visit("scale", &AttentionSettings::scale);
    visit("guarded", &AttentionSettings::guarded);
  }
};

struct ScanSettings {
  Combiner combiner = Combiner::Sum;
  int64_t axis = 0;

  bool operator==(const ScanSettings&) const = default;
  static void for_each_field(const auto& visit) { visit("axis", &ScanSettings::axis); }
};

struct ScatterSettings {
  Combiner combiner = Combiner::Sum;

  bool operator==(const ScatterSettings&) const = default;
  static void for_each_field(const auto& /*visit*/) {}
};

/// The settings of a head, of whichever type. Copies share them, so they may be as large as they need.
class HeadSettings {
 public:
  using Any = std::variant<NoSettings, ConvSettings, AttentionSettings, ScanSettings, ScatterSettings>;

  HeadSettings() = default;
  template <class T>
    requires std::is_constructible_v<Any, T>
  HeadSettings(T settings) : shared_(std::make_shared<const Any>(std::move(settings))) {}

  /// Of the type that the primitive takes.
  static Any defaults_for(Primitive primitive);

  const Any& any() const;
  bool operator==(const HeadSettings& other) const;

 private:
  std::shared_ptr<const Any> shared_;
};

}  // namespace graphrun::ir
