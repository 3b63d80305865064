#include "tools/serve/batch.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace graphrun::serve {
namespace {

size_t row_bytes(const Tensor& tensor) { return tensor.byte_size() / tensor.shape[0]; }

bool differ_only_in_rows(const Tensors::value_type& named_a, const Tensors::value_type& named_b) {
  const Tensor& a = named_a.second;
  const Tensor& b = named_b.second;
  if (named_a.first != named_b.first || a.dtype != b.dtype || a.shape.size() != b.shape.size()) return false;
  return a.shape.empty() ? std::memcmp(a.data, b.data, a.byte_size()) == 0
                         : std::equal(a.shape.begin() + 1, a.shape.end(), b.shape.begin() + 1);
}

}  // namespace

int64_t rows_of(const Request& request) {
  int64_t rows = 0;
  for (const auto& [name, tensor] : request.inputs) {
    if (tensor.shape.empty()) continue;
    if (tensor.shape[0] == 0 || (rows != 0 && rows != tensor.shape[0])) return 0;
    rows = tensor.shape[0];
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

Request join_rows(std::span<const Request* const> requests, int64_t padded_rows) {
  Request joined = *requests[0];
  for (auto& [name, tensor] : joined.inputs) {
    if (tensor.shape.empty() || tensor.shape[0] == padded_rows) continue;
    Shape shape = tensor.shape;
    shape[0] = padded_rows;
    auto [whole, next] = allocate_tensor(tensor.dtype, std::move(shape));
    const char* const end = next + whole.byte_size();
    for (const Request* request : requests) {
      const Tensor& part = request->inputs.at(name);
      next = std::copy_n(static_cast<const char*>(part.data), part.byte_size(), next);
    }
    while (next != end) next = std::copy_n(static_cast<const char*>(tensor.data), row_bytes(tensor), next);
    tensor = std::move(whole);
  }
  return joined;
}

bool all_have_rows(const Tensors& tensors, int64_t rows) {
  return std::ranges::all_of(tensors, [&](const Tensors::value_type& named) {
    return !named.second.shape.empty() && named.second.shape[0] == rows;
  });
}

Tensors slice_rows(Tensors tensors, int64_t begin, int64_t count) {
  for (auto& [name, tensor] : tensors) {
    tensor.data = static_cast<const char*>(tensor.data) + begin * row_bytes(tensor);
    tensor.shape[0] = count;
  }
  return tensors;
}

}  // namespace graphrun::serve
