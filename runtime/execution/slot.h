#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "ir/constant.h"
#include "runtime/device.h"

namespace graphrun {

/// What a graph value holds during a run: a tensor on the device, a constant, both of these, or a list.
struct Slot {
  using List = std::vector<std::shared_ptr<const Slot>>;  // null where nothing was written

  TensorType type;
  std::byte* data = nullptr;
  std::shared_ptr<std::byte> owner;  // null for the caller's memory
  std::optional<ir::Constant> constant;
  std::shared_ptr<const List> list;

  static Slot of(ir::Constant constant) { return {.type = constant.type(), .constant = std::move(constant)}; }
  static Slot allocate(Stream& stream, const TensorType& type);
  static Slot upload(Stream& stream, const Tensor& tensor);

  /// The same tensor or list, on the device and no longer known as a constant.
  Slot on_device(Stream& stream) const;

  /// Waits for the device, unless the contents are known.
  Tensor download(Stream& stream) const;

  /// Keeps the shape's storage for the next run.
  void clear();
};

}  // namespace graphrun
