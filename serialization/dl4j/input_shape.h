// The files declare no input shapes, so each layer reports what it needs to the inputs that it stems from.
#pragma once

#include <array>
#include <optional>
#include <set>

#include "graph/shape.h"

namespace graphrun::dl4j {

inline constexpr int64_t kMostSpatialAxes = 3;

/// Rows have no spatial axis, series have one (time), images two and volumes three.
struct Layout {
  int64_t space = 0;
  bool channels_last = false;

  int64_t channel_axis() const { return channels_last ? space + 1 : 1; }
  int64_t first_spatial_axis() const { return channels_last ? 1 : 2; }
};

/// What the layers have said about one input of the network.
struct InputShape {
  std::optional<Layout> layout;
  bool holds_tokens = false;  // [batch, time], without channels
  bool is_flexible = false;   // other ranks or channels may be accepted too
  int64_t channels = kUnknownDim;

  // A strided window accepts several sizes for one result, so these are examples rather than rules.
  std::array<int64_t, kMostSpatialAxes> least{};   // the smallest that leaves every layer some data
  std::array<int64_t, kMostSpatialAxes> wanted{};  // one that a later layer of fixed size accepts, or 0

  /// Absent if even the rank is unknown.
  std::optional<Shape> shape() const;

  /// Whether shapes other than shape() may work.
  bool is_hint() const;
};

/// How the axes of a value derive from those of network inputs. Once they no longer do, it is empty and
/// reports go nowhere.
class ShapeTrace {
 public:
  ShapeTrace() = default;
  explicit ShapeTrace(InputShape& input) : inputs_{&input} {}

  /// For a value that is combined with another of the same spatial size.
  void join(const ShapeTrace& other);

  void expect(Layout layout, int64_t channels = kUnknownDim) const;
  void expect_tokens() const;
  void expect_extent(int64_t spatial_axis, int64_t size) const;
  void allow_other_ranks() const;

  /// Whether the value still has the shape of its inputs.
  bool is_unchanged() const {
    return keeps_channels_ && added_channels_ == 0 && extents_ == decltype(extents_){};
  }

  void change_channels() { keeps_channels_ = false; }
  void add_channels(int64_t count) { added_channels_ += count; }

  /// A result of size n along this axis comes from an operand of size scale * n + offset.
  void change_extent(int64_t spatial_axis, double scale, double offset);

 private:
  struct Extent {
    double scale = 1;
    double offset = 0;

    /// 0 if there is no sensible one.
    int64_t input_size(int64_t size) const;
    bool operator==(const Extent&) const = default;
  };

  std::set<InputShape*> inputs_;
  bool keeps_channels_ = true;  // apart from the added ones
  int64_t added_channels_ = 0;
  std::array<Extent, kMostSpatialAxes> extents_;
};

}  // namespace graphrun::dl4j
