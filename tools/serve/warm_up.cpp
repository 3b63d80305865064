#include "tools/serve/warm_up.h"

#include <algorithm>
#include <utility>

#include "graph/error.h"
#include "runtime/api/handles.h"
#include "runtime/dry_device.h"
#include "tools/serve/batch.h"

namespace graphrun::serve {
namespace {

/// Tried in turn for the extents that a model leaves open but does not take at 1: 16 for what is cut into
/// heads or pairs, 64 and 256 for images that are halved five times or more, 4096 for audio that is cut into
/// frames.
constexpr int64_t kGuessedExtents[] = {1, 2, 16, 64, 256, 4096};
constexpr int64_t kMostGuessedElements = 1 << 22;
constexpr int64_t kLargerExtent = 16;

/// A model that pads its images to a multiple of 32 gives the same shapes for extents of 1 and 2.
constexpr int64_t kPastAnyRounding = 128;

struct Sample {
  Request request;
  bool is_guessed = false;  // some extent comes from neither the model nor the user
  bool has_range = false;
};

struct Guess {
  int64_t extent = 1;  // of each open axis but a batch
  int factor = 1;      // on every axis that the model leaves open, whether guessed or given
  Shape ShapeBounds::* bound = &ShapeBounds::least;
};

Sample make_sample(const LoadedModel& model, const Settings& settings, Guess guess) {
  Sample sample{{.outputs = model.outputs()}};
  for (const TensorMetadata& input : model.inputs()) {
    const auto given = settings.warm_up_shapes.find(input.name);
    const bool is_given = given != settings.warm_up_shapes.end();
    if (input.is_optional && !is_given) continue;
    sample.has_range |= is_given && given->second.least != given->second.most;
    TensorType type{*input.dtype, is_given ? given->second.*guess.bound : input.shape};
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

Request zeros_with_rows(Request request, int64_t rows) {
  for (auto& [name, tensor] : request.inputs) tensor = Tensor::full(with_rows(tensor.type(), rows), 0);
  return request;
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
    if (!try_first_run(sample)) return;
    if (takes_batches()) run_batches(sample.request);
    if (sample.is_guessed) try_larger_guesses();
    if (sample.has_range || model_.needs_sequences()) cover_ranges(sample.request);
  }

 private:
  bool takes_batches() const { return settings_.queue.max_batch > 1 && !model_.needs_sequences(); }

  Runner make_runner() const {
    return model_.needs_sequences() ? model_.make_sequence_runner() : Runner(model_.handle());
  }

  Tensors run_once(const Request& request) {
    if (health_.is_stopping) fail(ErrorKind::Cancelled, "the server is stopping");
    const StopCondition should_stop = at_timeout_or_stop(settings_, health_);
    return model_.needs_sequences() ? make_runner().run(request, should_stop)
                                    : model_.run(request, should_stop);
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
      with_context(format("--max-batch: with {} rows", rows), [&] {
        if (!all_have_rows(run_once(zeros_with_rows(sample, rows)), rows))
          fail_argument("every output must have one row for each row of the inputs");
      });
    }
  }

  /// An extent of 1 has plans of its own, which serve no other.
  void try_larger_guesses() {
    for (const Guess guess : {Guess{kLargerExtent}, Guess{kLargerExtent, 2}}) {
      try {
        run_once(make_sample(model_, settings_, guess).request);
      } catch (const Error& error) {
        if (!blames_the_sample(error)) throw;
      }
    }
  }

  void cover_ranges(Request least) {
    Request most = make_sample(model_, settings_, {.bound = &ShapeBounds::most}).request;
    if (takes_batches()) {
      most = zeros_with_rows(most, std::max<int64_t>(rows_of(most), settings_.queue.max_batch));
      least = zeros_with_rows(least, 1);
    }
    try {
      make_runner().warm_up(least, most, [&] { return health_.is_stopping.load(); });
    } catch (const Error& error) {
      if (!blames_the_sample(error)) throw;
      settings_.note(format("warning: {} is warmed up only in part: {}", name_, error.what()));
    }
  }

  bool blames_the_sample(const Error& error) const {
    return !health_.is_stopping &&
           (error.kind() == ErrorKind::InvalidArgument || error.kind() == ErrorKind::RunFailed ||
            error.kind() == ErrorKind::Cancelled);
  }

  LoadedModel& model_;
  const std::string& name_;
  const Settings& settings_;
  const Health& health_;
};

}  // namespace

void infer_output_types(LoadedModel& model, const Settings& settings, const Health& health) {
  const Engine& engine = *model.handle().engine;
  DeviceOptions options = engine.device().options();
  options.exact_shapes = true;
  const StopCondition should_stop = at_timeout_or_stop(settings, health);
  const auto learns_from = [&](Guess guess) {
    try {
      const graphrun_model dry_model(engine.graph(), open_dry_device(options, guess.factor));
      Runner runner(dry_model, model.needs_sequences() ? settings.sequences.state : Names());
      model.learn_from(runner.run(make_sample(model, settings, guess).request, should_stop));
      return true;
    } catch (const Error&) {
      return false;
    }
  };
  // With each open extent and each count doubled, the extents of the outputs that follow them change too.
  const int64_t* extent =
      std::ranges::find_if(kGuessedExtents, [&](int64_t guessed) { return learns_from({guessed}); });
  if (extent == std::end(kGuessedExtents) || !learns_from({*extent, 2}))
    return model.open_all_output_extents();
  if (*extent < kPastAnyRounding && make_sample(model, settings, {}).is_guessed)
    learns_from({kPastAnyRounding});
}

void warm_up(LoadedModel& model, const std::string& name, const Settings& settings, const Health& health) {
  with_context(name, [&] { WarmUp(model, name, settings, health).run(); });
}

}  // namespace graphrun::serve
