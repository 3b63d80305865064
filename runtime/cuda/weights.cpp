#include "runtime/cuda/weights.h"

#include <map>

#include "runtime/parallel.h"

namespace graphrun::cuda {

std::vector<std::shared_ptr<std::byte>> Weights::upload(const std::vector<ir::Constant>& constants,
                                                        const Gpu& gpu, Device& device) {
  constexpr int64_t kAlignment = 256;
  const std::lock_guard lock(mutex_);
  std::erase_if(resident_, [](const auto& entry) { return entry.second.expired(); });

  std::vector<std::shared_ptr<std::byte>> addresses;
  std::map<Hash, int64_t> offsets;
  std::vector<const ir::Constant*> missing;
  int64_t bytes = 0;
  for (const ir::Constant& constant : constants) {
    if (addresses.emplace_back(resident_[constant.key()].lock()) ||
        !offsets.emplace(constant.key(), bytes).second)
      continue;
    missing.push_back(&constant);
    bytes += round_up(constant.type().byte_size(), kAlignment);
  }
  if (missing.empty()) return addresses;

  const std::shared_ptr<std::byte> slab = device.allocate(bytes);
  const Owned<CUstream> stream = create_stream_on(gpu);
  std::vector<std::function<void()>> copies;
  for (const ir::Constant* constant : missing) {
    copies.emplace_back([&, constant] {
      const ContextGuard guard(gpu);
      const Tensor value = constant->value();
      gpu.driver().cuMemcpyHtoDAsync(device_pointer(slab.get() + offsets.at(constant->key())), value.data(),
                                     value.byte_size(), stream.get());
    });
  }
  run_in_parallel(copies);
  gpu.driver().cuStreamSynchronize(stream.get());

  for (size_t i = 0; i < constants.size(); ++i) {
    if (!addresses[i])
      resident_[constants[i].key()] = addresses[i] = {slab, slab.get() + offsets.at(constants[i].key())};
  }
  return addresses;
}

}  // namespace graphrun::cuda
