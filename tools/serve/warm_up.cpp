#include "tools/serve/warm_up.h"

#include <algorithm>
#include <utility>

#include "graph/error.h"
#include "tools/serve/batch.h"
#include "tools/serve/dry_run.h"

namespace graphrun::serve {
namespace {

/// Tried in turn for the extents that a model leaves open but does not take at 1: 16 for what is cut into
/// heads or pairs, 64 and 256 for images that are halved five times or more, 4096 for audio that is cut into
/// frames.
constexpr int64_t kGuessedExtents[] = {1, 2, 16, 64, 256, 4096};
constexpr int64_t kMostGuessedElements = 1 << 22;

struct Sample {
  Request request;
  bool is_guessed = false;  // some extent comes from neither the model nor the user
};

struct Guess {
  int64_t extent = 1;  // of each open axis but a batch
  int64_t factor = 1;  // on every axis that the model leaves open, whether guessed or given
};

Sample make_sample(const LoadedModel& model, const Settings& settings, Guess guess) {
  Sample sample{{.outputs = model.outputs()}};
  for (const TensorMetadata& input : model.inputs()) {
    const auto given = settings.warm_up_shapes.find(input.name);
    const bool is_given = given != settings.warm_up_shapes.end();
    if (input.is_optional && !is_given) continue;
    TensorType type{*input.dtype, is_given ? given->second : input.shape};
    for (size_t axis = 0; axis < type.shape.size(); ++axis) {
      int64_t& extent = type.shape[axis];
      if (extent == kUnknownDim) {
        extent = axis == 0 && type.rank() > 1 ? 1 : guess.extent;
        sample.is_guessed = true;
      }
      if (input.shape.size() != type.shape.size() || input.shape[axis] == kUnknownDim) extent *= guess.factor;
    }
    if (guess.extent > 1 && type.size() > kMostGuessedElements) fail_argument("the guess is too large");
    sample.request.inputs[input.name] = Tensor::full(type, 0);
  }
  return sample;
}

StopCondition at_timeout_or_stop(const Settings& settings, const Health& health) {
  return [&health, deadline = seconds_from_now(settings.queue.timeout_seconds)] {
    return health.is_stopping || Clock::now() > deadline;
  };
}

class WarmUp {
 public:
  WarmUp(LoadedModel& model, const std::string& name, const Settings& settings, const Health& health)
      : model_(model), name_(name), settings_(settings), health_(health) {}

  void run() {
    const Sample sample = make_sample(model_, settings_, {});
    if (try_first_run(sample) && settings_.queue.max_batch > 1) run_batches(sample.request);
  }

 private:
  Tensors run_once(const Request& request) {
    if (health_.is_stopping) fail(ErrorKind::Cancelled, "the server is stopping");
    return model_.run(request, at_timeout_or_stop(settings_, health_));
  }

  bool try_first_run(const Sample& sample) {
    try {
      run_once(sample.request);
      return true;
    } catch (const Error& error) {
      const bool needs_values = error.kind() == ErrorKind::RunFailed || error.kind() == ErrorKind::Cancelled;
      // A wrong name given to --output is an error of the same kind, which no later request could mend.
      const bool needs_shapes =
          error.kind() == ErrorKind::InvalidArgument && sample.is_guessed && settings_.outputs.empty();
      if (health_.is_stopping || (!needs_values && !needs_shapes)) throw;
      settings_.note(format("warning: {} is not warmed up, since it does not run on {}: {}", name_,
                            needs_values ? "zeros" : "guessed shapes (see --shape)", error.what()));
      return false;
    }
  }

  void run_batches(const Request& sample) {
    if (rows_of(sample) == 0) fail_argument("--max-batch needs inputs that agree on their first extent");
    for (const int64_t rows : batch_sizes(settings_.queue.max_batch)) {
      Request batch = sample;
      for (auto& [name, tensor] : batch.inputs) tensor = Tensor::full(with_rows(tensor.type(), rows), 0);
      with_context(format("--max-batch: with {} rows", rows), [&] {
        if (!all_have_rows(run_once(batch), rows))
          fail_argument("every output must have one row for each row of the inputs");
      });
    }
  }

  LoadedModel& model_;
  const std::string& name_;
  const Settings& settings_;
  const Health& health_;
};

}  // namespace

void infer_output_types(LoadedModel& model, const Settings& settings, const Health& health) {
  Runner runner(*model_for_dry_runs(model.handle()));
  const StopCondition should_stop = at_timeout_or_stop(settings, health);
  const auto learns_from = [&](Guess guess) {
    try {
      model.learn_from(runner.run(make_sample(model, settings, guess).request, should_stop));
      return true;
    } catch (const Error&) {
      return false;
    }
  };
  // With each open extent of the inputs doubled, those of the outputs that follow them change too.
  const int64_t* extent =
      std::ranges::find_if(kGuessedExtents, [&](int64_t guessed) { return learns_from({guessed}); });
  if (extent == std::end(kGuessedExtents) || !learns_from({*extent, 2})) model.open_all_output_extents();
}

void warm_up(LoadedModel& model, const std::string& name, const Settings& settings, const Health& health) {
  with_context(name, [&] { WarmUp(model, name, settings, health).run(); });
}

}  // namespace graphrun::serve
