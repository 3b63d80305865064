#include "runtime/execution/batch_of_one.h"

#include <vector>

#include "graph/log.h"

namespace graphrun {
namespace {

/// Nothing if that changes no input.
std::optional<std::vector<Input>> with_batch_of_one(const Graph& graph, std::span<const Input> inputs) {
  std::vector<Input> single(inputs.begin(), inputs.end());
  std::optional<int64_t> batch;
  for (Input& input : single) {
    const std::optional<Shape>& declared = graph.values[input.value].shape;
    if (input.type.rank() < 2 || !declared || declared->empty() || declared->front() != kUnknownDim) continue;
    int64_t& size = input.type.shape[0];
    if (size == batch.value_or(size)) batch = std::exchange(size, 1);
  }
  return batch > 1 ? std::optional(std::move(single)) : std::nullopt;
}

}  // namespace

BatchOfOnePlanning::BatchOfOnePlanning(std::shared_ptr<Engine> engine, std::span<const Input> inputs,
                                       std::span<const Output> outputs) {
  std::optional<std::vector<Input>> single = with_batch_of_one(engine->graph(), inputs);
  if (!single) return;
  executor_.emplace(std::move(engine));
  thread_ =
      std::jthread([this, inputs = std::move(*single),
                    outputs = std::vector(outputs.begin(), outputs.end())](const std::stop_token& token) {
        executor_->control().wants_to_stop = [token] { return token.stop_requested(); };
        try {
          executor_->prepare(inputs, outputs);
        } catch (const std::exception& error) {
          log_debug("a batch of 1 is not planned ahead: {}", error.what());
        }
      });
}

BatchOfOnePlanning::~BatchOfOnePlanning() {
  if (executor_) executor_->cancel();
}

void BatchOfOnePlanning::wait() {
  if (thread_.joinable()) thread_.join();
}

}  // namespace graphrun
