#pragma once

#include <array>
#include <filesystem>
#include <memory>
#include <span>
#include <vector>

#include "runtime/training/step_runner.h"

namespace graphrun::training {

/// A model in training, with its parameters and moments on the device. One thread at a time may use it.
///
/// A step never overwrites what it reads, so one that fails changes nothing. The state before the current one
/// is kept too, because a step that diverges shows only in the loss of the next.
class Trainer {
 public:
  Trainer(TrainableModel model, const std::shared_ptr<Device>& device);

  const Graph& graph() const { return training_.graph(); }
  std::span<const DataInput> data() const { return training_.data(); }
  Counts counts() const { return generations_[current_].counts; }

  /// One step, or under truncated BPTT one for each piece. Gives the last one's loss from before its update.
  /// If that is not finite, it goes back to the last good state and fails.
  double fit(std::span<const BatchArray> batch);

  /// The loss in inference mode.
  double score(std::span<const BatchArray> batch);

  void end_epoch() { ++generations_[current_].counts.epoch; }

  /// If the last step made a value that is not finite, these first undo it, with a warning.
  std::vector<NamedTensor> arrays() { return arrays_of_(finite_state()); }
  void save(const std::filesystem::path& path);

 private:
  static constexpr size_t kGenerations = 3;

  double take_step(std::span<const BatchArray> batch);
  double fit_in_pieces(std::span<const BatchArray> batch);
  bool undo_step();
  std::vector<Tensor> download_state();
  std::vector<Tensor> finite_state();

  StepRunner training_;
  StepRunner evaluation_;
  decltype(TrainableModel::arrays) arrays_of_;
  decltype(TrainableModel::save) write_;
  int64_t piece_length_;
  std::array<Generation, kGenerations> generations_;  // a ring: previous, current, next
  size_t current_ = 0;
  bool has_previous_ = false;
};

}  // namespace graphrun::training
