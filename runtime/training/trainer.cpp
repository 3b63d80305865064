#include "runtime/training/trainer.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "graph/error.h"
#include "graph/log.h"

namespace graphrun::training {
namespace {

bool holds_only_finite(const Tensor& tensor) {
  const auto is_finite = [](auto x) { return std::isfinite(x); };
  if (tensor.dtype() == DType::F32) return std::ranges::all_of(tensor.values<float>(), is_finite);  // no copy
  return std::ranges::all_of(tensor.to_reals(), is_finite);
}

Tensor host_view(const BatchArray& array) {
  if (array.data == nullptr && array.type.size() > 0)
    fail_argument("input {}: its address is null", quote(array.name));
  return Tensor::view_of(array.type, array.data, nullptr);
}

/// Null if there is none.
const BatchArray* find_non_finite(std::span<const BatchArray> batch) {
  const auto found = std::ranges::find_if(batch, [](const BatchArray& array) {
    return array.memory == Memory::Host && !holds_only_finite(host_view(array));
  });
  return found == batch.end() ? nullptr : &*found;
}

Tensor steps_of(const Tensor& series, int64_t axis, int64_t first, int64_t most) {
  const Integers strides = row_major_strides(series.shape());
  Shape shape = series.shape();
  shape[axis] = std::min(most, shape[axis] - first);
  return series.strided(shape, strides, first * strides[axis]);
}

}  // namespace

Trainer::Trainer(TrainableModel model, const std::shared_ptr<Device>& device)
    : training_(std::move(model.training), device),
      evaluation_(std::move(model.evaluation), device),
      arrays_of_(std::move(model.arrays)),
      write_(std::move(model.save)),
      piece_length_(model.piece_length) {
  for (Generation& generation : generations_) {
    for (const Tensor& tensor : model.state) generation.state.push_back(training_.upload(tensor));
    generation.counts = model.counts;
  }
  training_.stream().synchronize();  // the evaluation has a stream of its own
}

bool Trainer::undo_step() {
  if (!std::exchange(has_previous_, false)) return false;
  current_ = (current_ + kGenerations - 1) % kGenerations;
  return true;
}

double Trainer::take_step(std::span<const BatchArray> batch) {
  const size_t next = (current_ + 1) % kGenerations;
  const Counts before = counts();
  const double loss = training_.run(batch, generations_[current_], &generations_[next]);
  if (!std::isfinite(loss)) {
    const BatchArray* culprit = find_non_finite(batch);
    if (culprit == nullptr) undo_step();
    fail(ErrorKind::RunFailed, "the loss is {} at iteration {}, {}; the state after {} iterations is kept",
         std::isnan(loss) ? "NaN" : "infinite", before.iteration,
         culprit != nullptr ? format("where input {} is not finite", quote(culprit->name))
                            : "so the learning rate may be too high",
         counts().iteration);
  }
  generations_[next].counts = {before.iteration + 1, before.epoch};
  current_ = next;
  has_previous_ = true;
  return loss;
}

double Trainer::fit_in_pieces(std::span<const BatchArray> batch) {
  std::vector<std::optional<int64_t>> time_axes;
  std::optional<int64_t> length;
  for (const BatchArray& array : batch) {
    auto& axis = time_axes.emplace_back(training_.find_data(array.name).time_axis);
    if (array.type.size() == 0) axis.reset();  // an absent mask
    if (!axis) continue;
    if (array.memory != Memory::Host) fail_unsupported("truncated BPTT takes its series in host memory");
    axis =
        with_context("input " + quote(array.name), [&] { return normalize_axis(*axis, array.type.rank()); });
    const int64_t steps = array.type.shape[*axis];
    if (length.value_or(steps) != steps)
      fail_argument("truncated BPTT needs series of one length, but input {} has {} steps, not {}",
                    quote(array.name), steps, *length);
    length = steps;
  }
  const int64_t rows = batch.empty() || batch[0].type.rank() == 0 ? 0 : batch[0].type.shape[0];
  for (Generation& generation : generations_) generation.memory.clear();
  for (Generation& generation : generations_) generation.memory = training_.zero_memory(rows);

  double loss = 0;
  for (int64_t first = 0; first < length.value_or(1); first += piece_length_) {
    std::vector<BatchArray> piece(batch.begin(), batch.end());
    std::vector<Tensor> cut(batch.size());
    for (size_t i = 0; i < batch.size(); ++i) {
      if (!time_axes[i]) continue;
      cut[i] = steps_of(host_view(batch[i]), *time_axes[i], first, piece_length_);
      piece[i] = {batch[i].name, cut[i].type(), cut[i].data()};
    }
    loss = take_step(piece);
  }
  return loss;
}

double Trainer::fit(std::span<const BatchArray> batch) {
  for (const BatchArray& array : batch) {
    if (array.type.size() == 0 && !graph().values[training_.find_data(array.name).value].data)
      fail_argument("input {} is empty: {}", quote(array.name), array.type);
  }
  return piece_length_ > 0 ? fit_in_pieces(batch) : take_step(batch);
}

double Trainer::score(std::span<const BatchArray> batch) {
  return evaluation_.run(batch, generations_[current_], nullptr);
}

std::vector<Tensor> Trainer::download_state() {
  std::vector<Tensor> state;
  for (const DeviceArray& array : generations_[current_].state) {
    Tensor& tensor = state.emplace_back(Tensor::uninitialized(array.type));
    training_.stream().copy(tensor.mutable_data(), array.data.get(), tensor.byte_size(), Transfer::ToHost);
  }
  training_.stream().synchronize();
  return state;
}

std::vector<Tensor> Trainer::finite_state() {
  std::vector<Tensor> state = download_state();
  if (!std::ranges::all_of(state, holds_only_finite) && undo_step()) {
    log_warning("the last step gave values that are not finite; the state after {} iterations is kept",
                counts().iteration);
    state = download_state();
  }
  return state;
}

void Trainer::save(const std::filesystem::path& path) {
  const std::vector<Tensor> state = finite_state();  // which may change the counts
  write_(path, state, counts());
}

}  // namespace graphrun::training
