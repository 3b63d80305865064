#include "runtime/execution/slot.h"

#include "graph/error.h"

namespace graphrun {

Slot Slot::allocate(Stream& stream, const TensorType& type) {
  Slot slot{.type = type, .owner = stream.allocate(type.byte_size())};
  slot.data = slot.owner.get();
  return slot;
}

Slot Slot::upload(Stream& stream, const Tensor& tensor) {
  Slot slot = allocate(stream, tensor.type());
  stream.copy(slot.data, tensor.data(), tensor.byte_size(), Transfer::ToDevice);
  return slot;
}

Slot Slot::on_device(Stream& stream) const {
  if (constant && data == nullptr) return upload(stream, constant->value());
  return {type, data, owner, std::nullopt, list};
}

Tensor Slot::download(Stream& stream) const {
  if (list) fail_argument("a list is used as a tensor");
  if (constant) return constant->value();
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
}

}  // namespace graphrun
