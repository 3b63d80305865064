#pragma once

#include <cstdint>
#include <graphrun/graphrun.hpp>
#include <memory>
#include <utility>
#include <vector>

namespace graphrun::serve {

/// What to run a model on, and for. The inputs are in host memory that they own.
struct Request {
  Tensors inputs;
  Names outputs;
};

/// A tensor of zeros, and the address at which to fill it.
inline std::pair<Tensor, char*> allocate_tensor(graphrun_dtype dtype, Shape shape) {
  Tensor tensor{dtype, std::move(shape)};
  const auto memory = std::make_shared<std::vector<uint64_t>>(tensor.byte_size() / sizeof(uint64_t) + 1);
  tensor.data = memory->data();
  tensor.owner = memory;
  return {std::move(tensor), reinterpret_cast<char*>(memory->data())};
}

}  // namespace graphrun::serve
