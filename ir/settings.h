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

/// A weight is scale * (code - zero point), or scale * table[code]. Two codes of 4 bits share a byte, with
/// the first in its low half.
struct PackedSettings {
  static constexpr int64_t kSmallestBlock = 16;

  int64_t bits = 4;
  int64_t block = 32;     // the codes that share a scale: a multiple of kSmallestBlock
  int64_t has_table = 0;  // as the last operand, in place of zero points
  int64_t rounds_x = 0;   // whether a back end may round x to 8 bits, in groups along k

  /// The zero point, if none is given.
  int64_t middle_code() const { return int64_t{1} << (bits - 1); }

  bool operator==(const PackedSettings&) const = default;
  static void for_each_field(const auto& visit) {
    visit("bits", &PackedSettings::bits);
    visit("block", &PackedSettings::block);
    visit("has_table", &PackedSettings::has_table);
    visit("rounds_x", &PackedSettings::rounds_x);
  }
};

struct AttentionSettings {
  static constexpr int64_t kUnbounded = int64_t{1} << 40;

  double scale = 1;
  double cap = 0;        // unless it is 0, a scaled score x becomes cap tanh(x / cap) before any mask
  bool guarded = false;  // a row whose softmax is NaN has weights of 0

  // The window: a query sees only the keys this far before and after its own place. The first query's place
  // is the first key's, or with `from_end` the last query's is the last key's. Other keys need not be read.
  int64_t before = kUnbounded;
  int64_t after = kUnbounded;
  bool from_end = false;

  struct Keys {
    int64_t begin;
    int64_t end;
  };

  bool has_window() const { return before != kUnbounded || after != kUnbounded; }
  Keys seen_keys(int64_t query, int64_t queries, int64_t keys) const;

  bool operator==(const AttentionSettings&) const = default;
  static void for_each_field(const auto& visit) {
    visit("scale", &AttentionSettings::scale);
    visit("cap", &AttentionSettings::cap);
    visit("guarded", &AttentionSettings::guarded);
    visit("before", &AttentionSettings::before);
    visit("after", &AttentionSettings::after);
    visit("from_end", &AttentionSettings::from_end);
  }
};

struct SortSettings {
  bool descending = false;
  int64_t kept = 0;  // the result has only the first so many of each row; 0 for all

  bool operator==(const SortSettings&) const = default;
  static void for_each_field(const auto& visit) {
    visit("descending", &SortSettings::descending);
    visit("kept", &SortSettings::kept);
  }
};

struct ScanSettings {
  Combiner combiner = Combiner::Sum;
  int64_t axis = 0;

  bool operator==(const ScanSettings&) const = default;
  static void for_each_field(const auto& visit) { visit("axis", &ScanSettings::axis); }
};

struct FourierSettings {
  int64_t bins = 0;      // the result has only the first so many
  bool inverse = false;  // the primitive then takes only complex numbers
  bool turns = false;    // see turned() in ir/fourier.h

  bool operator==(const FourierSettings&) const = default;
  static void for_each_field(const auto& visit) {
    visit("bins", &FourierSettings::bins);
    visit("inverse", &FourierSettings::inverse);
    visit("turns", &FourierSettings::turns);
  }
};

struct ScatterSettings {
  Combiner combiner = Combiner::Sum;
  bool wraps = false;  // negative indices count from the end; only for a target that sorts scatters

  /// Unless 0, a promise: the rows are segments of this many, and each gets an equal stretch of the updates.
  int64_t segment_rows = 0;

  bool operator==(const ScatterSettings&) const = default;
  static void for_each_field(const auto& visit) {
    visit("wraps", &ScatterSettings::wraps);
    visit("segment_rows", &ScatterSettings::segment_rows);
  }
};

/// The settings of a head, of whichever type. Copies share them, so they may be as large as they need.
class HeadSettings {
 public:
  using Any = std::variant<NoSettings, ConvSettings, PackedSettings, AttentionSettings, SortSettings,
                           ScanSettings, FourierSettings, ScatterSettings>;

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
