#include "serialization/dl4j/training/stored_state.h"

#include <algorithm>
#include <memory>
#include <utility>

namespace graphrun::dl4j {
namespace {

void paste_into(Tensor& vector, int64_t offset, const Tensor& part) {
  const Tensor converted = part.cast(vector.dtype());
  std::copy_n(converted.data(), converted.byte_size(),
              vector.mutable_data() + offset * size_of(vector.dtype()));
}

}  // namespace

std::optional<training::Updater> updater_of(const Parameter& parameter) {
  if (parameter.use == Parameter::Use::Statistic || parameter.use == Parameter::Use::Frozen)
    return std::nullopt;
  const Config& layer = *parameter.layer;
  if (parameter.is_bias && layer.has("biasUpdater")) return training::Updater(layer["biasUpdater"]);
  for (const char* key : {"iupdater", "iUpdater", "updater"}) {  // the last in layers that SameDiff defines
    if (layer.has(key)) return training::Updater(layer[key]);
  }
  fail_unsupported("layer {} has no updater", quote(parameter.step));
}

MomentLayout::MomentLayout(std::span<const Parameter> parameters) : offsets(parameters.size()) {
  const auto block_key = [&](size_t i) {
    return std::pair(updater_of(parameters[i]), parameters[i].use == Parameter::Use::Pretraining);
  };
  for (size_t first = 0, end = 0; first < parameters.size(); first = end) {
    const auto key = block_key(first);
    while (end < parameters.size() && block_key(end) == key) ++end;
    for (size_t moment = 0; key.first && moment < key.first->moment_names().size(); ++moment) {
      for (size_t i = first; i < end; ++i) {
        offsets[i].push_back(size);
        size += parameters[i].size;
      }
    }
  }
}

StoredVector StoredVector::fresh(std::span<const Parameter> parameters, const MomentLayout& layout,
                                 DType dtype) {
  Tensor elements = Tensor::uninitialized({dtype, {layout.size}});
  for (size_t i = 0; i < parameters.size(); ++i) {
    for (const int64_t offset : layout.offsets[i])
      paste_into(elements, offset,
                 Tensor::full({dtype, {parameters[i].size}}, updater_of(parameters[i])->initial_moment()));
  }
  return StoredVector(elements);
}

Tensor StoredVector::part(int64_t offset, int64_t count) const {
  const DType dtype = elements_.dtype();
  return Tensor::view_of({dtype, {count}}, elements_.data() + offset * size_of(dtype),
                         std::make_shared<Tensor>(elements_));
}

Tensor StoredVector::updated(std::span<const Tensor> state) const {
  Tensor result = Tensor::copy_of({elements_.dtype(), {size()}}, elements_.data());
  for (const auto& [position, offset] : places_) paste_into(result, offset, state[position]);
  return result;
}

}  // namespace graphrun::dl4j
