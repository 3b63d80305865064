#include "tools/serve/batch.h"

#include <algorithm>
#include <bit>
#include <memory>
#include <utility>

namespace graphrun::serve {
namespace {

int64_t row_bytes(const Tensor& tensor) { return tensor.byte_size() / tensor.shape()[0]; }

bool differ_only_in_rows(const Tensors::value_type& named_a, const Tensors::value_type& named_b) {
  const Tensor& a = named_a.second;
  const Tensor& b = named_b.second;
  if (named_a.first != named_b.first || a.dtype() != b.dtype() || a.rank() != b.rank()) return false;
  return a.rank() == 0 ? a == b : std::equal(a.shape().begin() + 1, a.shape().end(), b.shape().begin() + 1);
}

}  // namespace

int64_t rows_of(const Request& request) {
  int64_t rows = 0;
  for (const auto& [name, tensor] : request.inputs) {
    if (tensor.rank() == 0) continue;
    if (tensor.shape()[0] == 0 || (rows != 0 && rows != tensor.shape()[0])) return 0;
    rows = tensor.shape()[0];
  }
  return rows;
}

bool can_share_a_batch(const Request& a, const Request& b) {
  return a.outputs == b.outputs && std::ranges::equal(a.inputs, b.inputs, differ_only_in_rows);
}

std::vector<int64_t> batch_sizes(int64_t max_batch) {
  std::vector<int64_t> sizes;
  for (uint64_t size = 1; size < max_batch; size += std::max<uint64_t>(1, std::bit_floor(size) / 2)) {
    sizes.push_back(static_cast<int64_t>(size));
  }
  sizes.push_back(max_batch);
  return sizes;
}

TensorType with_rows(TensorType type, int64_t rows) {
  if (type.rank() > 0) type.shape[0] = rows;
  return type;
}

Request join_rows(std::span<const Request* const> requests, int64_t padded_rows) {
  Request joined = *requests[0];
  for (auto& [name, tensor] : joined.inputs) {
    if (tensor.rank() == 0 || tensor.shape()[0] == padded_rows) continue;
    Tensor whole = Tensor::uninitialized(with_rows(tensor.type(), padded_rows));
    std::byte* next = whole.mutable_data();
    const std::byte* const end = next + whole.byte_size();
    for (const Request* request : requests) {
      const Tensor& part = request->inputs.at(name);
      next = std::copy_n(part.data(), part.byte_size(), next);
    }
    while (next != end) next = std::copy_n(tensor.data(), row_bytes(tensor), next);
    tensor = std::move(whole);
  }
  return joined;
}

bool all_have_rows(const Tensors& tensors, int64_t rows) {
  return std::ranges::all_of(tensors, [&](const Tensors::value_type& named) {
    return named.second.rank() > 0 && named.second.shape()[0] == rows;
  });
}

Tensors slice_rows(const Tensors& tensors, int64_t begin, int64_t count) {
  Tensors slices;
  for (const auto& [name, tensor] : tensors) {
    slices[name] = Tensor::view_of(with_rows(tensor.type(), count), tensor.data() + begin * row_bytes(tensor),
                                   std::make_shared<Tensor>(tensor));
  }
  return slices;
}

}  // namespace graphrun::serve
