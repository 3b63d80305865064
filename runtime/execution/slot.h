#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "ir/constant.h"
#include "runtime/device.h"

namespace graphrun {

/// Where a size that varies comes from. Equal sizes of one origin are one symbol in a later stage.
struct SizeOrigin {
  uint64_t identity = 0;  // 0 for a size that does not vary
  int64_t typical = 0;

  /// Of an input's axis, or of a size that only a run can tell. Odd, so that it promises no alignment.
  static SizeOrigin of_batch(uint64_t identity) { return {identity, 31}; }
  static SizeOrigin of_length(uint64_t identity) { return {identity, 251}; }
  static SizeOrigin of_samples(uint64_t identity) { return {identity, 65521}; }
};

/// Memory that is longer than its tensors on one axis, so that they can grow in place.
struct Room {
  int64_t axis = 0;
  int64_t capacity = 0;
  int64_t filled = 0;  // the length of the longest tensor in it that may still be read
};

/// What a graph value holds during a run: a tensor on the device, a constant, both of these, or a list.
struct Slot {
  /// Lists that grew from one another share their elements, so that appending need not copy.
  struct List {
    using Elements = std::vector<std::shared_ptr<const Slot>>;  // null where nothing was written

    std::shared_ptr<Elements> elements;
    size_t size = 0;
  };

  TensorType type;
  std::byte* data = nullptr;
  std::shared_ptr<std::byte> owner;  // null for the caller's memory
  std::optional<ir::Constant> constant;
  std::shared_ptr<const List> list;
  std::vector<SizeOrigin> origins;  // of each axis, or of a constant's elements; empty if none varies
  std::shared_ptr<Room> room;       // null if it is dense

  static Slot of(ir::Constant constant) { return {.type = constant.type(), .constant = std::move(constant)}; }
  static Slot allocate(Stream& stream, const TensorType& type);
  static Slot upload(Stream& stream, const Tensor& tensor);

  /// New memory for a tensor of the same type and origins.
  Slot allocated(Stream& stream) const;

  /// A copy with room for at least this length.
  Slot with_room(Stream& stream, int64_t axis, int64_t length) const;

  /// The same tensor or list, dense, on the device and no longer known as a constant.
  Slot on_device(Stream& stream) const;

  /// Waits for the device, unless the contents are known.
  Tensor download(Stream& stream) const;

  /// Keeps the shape's storage for the next run.
  void clear();
};

}  // namespace graphrun
