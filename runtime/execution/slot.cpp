#include "runtime/execution/slot.h"

#include "graph/error.h"

namespace graphrun {
namespace {

/// A short cache would otherwise move again and again.
constexpr int64_t kLeastCapacity = 256;

/// The same tensor in new memory, which is `capacity` long on the axis.
Slot moved(Stream& stream, const Slot& slot, int64_t axis, int64_t capacity) {
  const Shape& shape = slot.type.shape;
  const int64_t step = element_count({shape.begin() + axis + 1, shape.end()}) * size_of(slot.type.dtype);
  const int64_t runs = element_count({shape.begin(), shape.begin() + axis});
  const int64_t old_capacity = slot.room ? slot.room->capacity : shape[axis];
  Slot copy{.type = slot.type,
            .owner = stream.allocate(element_count({runs, capacity, step})),
            .origins = slot.origins};
  copy.data = copy.owner.get();
  for (int64_t run = 0; run < runs; ++run) {
    stream.copy(copy.data + run * capacity * step, slot.data + run * old_capacity * step, shape[axis] * step,
                Transfer::OnDevice);
  }
  return copy;
}

}  // namespace

Slot Slot::with_room(Stream& stream, int64_t axis, int64_t length) const {
  // Growing by a quarter keeps the copying linear, and wastes little of what may be most of a card.
  const int64_t capacity = round_up(length + length / 4, kLeastCapacity);
  Slot copy = moved(stream, *this, axis, capacity);
  copy.room = std::make_shared<Room>(Room{axis, capacity, type.shape[axis]});
  return copy;
}

Slot Slot::allocate(Stream& stream, const TensorType& type) {
  Slot slot{.type = type, .owner = stream.allocate(type.byte_size())};
  slot.data = slot.owner.get();
  return slot;
}

Slot Slot::allocated(Stream& stream) const {
  Slot slot = allocate(stream, type);
  slot.origins = origins;
  return slot;
}

Slot Slot::upload(Stream& stream, const Tensor& tensor) {
  Slot slot = allocate(stream, tensor.type());
  stream.copy(slot.data, tensor.data(), tensor.byte_size(), Transfer::ToDevice);
  return slot;
}

Slot Slot::on_device(Stream& stream) const {
  if (constant && data == nullptr) return upload(stream, constant->value());
  if (room) return moved(stream, *this, room->axis, type.shape[room->axis]);
  return {type, data, owner, std::nullopt, list, constant ? std::vector<SizeOrigin>() : origins};
}

Tensor Slot::download(Stream& stream) const {
  if (list) fail_argument("a list is used as a tensor");
  if (constant) return constant->value();
  if (room) return on_device(stream).download(stream);
  Tensor tensor = Tensor::uninitialized(type);
  stream.copy(tensor.mutable_data(), data, tensor.byte_size(), Transfer::ToHost);
  stream.synchronize();
  return tensor;
}

void Slot::clear() {
  data = nullptr;
  owner.reset();
  constant.reset();
  list.reset();
  origins.clear();
  room.reset();
}

}  // namespace graphrun
