#include <graphrun/training.h>

#include <algorithm>
#include <csignal>
#include <exception>
#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "graph/error.h"
#include "graph/hash.h"
#include "runtime/api/boundary.h"
#include "serialization/atomic_file.h"
#include "tools/command/console.h"
#include "tools/command/progress.h"
#include "tools/command/subcommands.h"
#include "tools/command/training_data.h"

namespace graphrun::command {
namespace {

volatile std::sig_atomic_t stop_signal = 0;

/// While it lives, the first Ctrl-C or SIGTERM only asks training to stop. A second one ends the process.
class StopOnSignal {
 public:
  StopOnSignal() {
    stop_signal = 0;
    struct sigaction action{};
    action.sa_handler = [](int number) { stop_signal = number; };
    action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
    ::sigaction(SIGINT, &action, &on_interrupt_);
    ::sigaction(SIGTERM, &action, &on_terminate_);
  }
  ~StopOnSignal() {
    ::sigaction(SIGINT, &on_interrupt_, nullptr);
    ::sigaction(SIGTERM, &on_terminate_, nullptr);
  }
  StopOnSignal(const StopOnSignal&) = delete;
  StopOnSignal& operator=(const StopOnSignal&) = delete;

 private:
  struct sigaction on_interrupt_{};
  struct sigaction on_terminate_{};
};

std::shared_ptr<graphrun_trainer> load_trainer(const Arguments& arguments) {
  HeldNotes notes;
  const graphrun_options options = arguments.options();
  graphrun_trainer* trainer = nullptr;
  api::check(graphrun_trainer_load(arguments.model().c_str(), &options, &trainer));
  notes.put_first(graphrun_trainer_device_description(trainer));
  return {trainer, graphrun_trainer_release};
}

class TrainingRun {
 public:
  explicit TrainingRun(const Arguments& arguments)
      : arguments_(arguments),
        options_(arguments.training),
        trainer_(load_trainer(arguments)),
        data_(*trainer_, {arguments.inputs, arguments.inputs_file, options_.datasets}),
        validation_(*trainer_, options_.validation) {
    if (data_.is_empty()) fail_argument("there is no data to train on; give --input, --inputs or --dataset");
    // Better to find out now that a result cannot be written. Without a commit, these leave nothing behind.
    const AtomicFile model(out());
    if (!options_.loss_curve.empty()) const AtomicFile curve(options_.loss_curve);
  }

  bool has_trained() const { return !losses_.empty(); }

  void train() {
    const int64_t steps_per_pass = std::ssize(data_.batches(options_.batch));
    const int64_t step_count = options_.steps.value_or(options_.epochs * steps_per_pass);
    Progress progress(step_count);
    std::vector<TrainingData::Batch> pass;
    for (int64_t step = 0; step < step_count && stop_signal == 0; ++step) {
      if (step % steps_per_pass == 0) pass = data_.batches(options_.batch, shuffle_seed());
      const TrainingData::Batch& batch = pass[step % steps_per_pass];
      const int64_t epoch = graphrun_trainer_epochs(trainer_.get());
      losses_.push_back(loss_from(graphrun_trainer_fit, data_, batch));
      progress.record_step(losses_.back(), std::ssize(batch.rows));
      examples_per_second_ = progress.examples_per_second();

      const bool is_last = step + 1 == step_count;
      const bool ends_epoch = !options_.steps && (step + 1) % steps_per_pass == 0;
      if (ends_epoch) graphrun_trainer_end_epoch(trainer_.get());
      const bool validates = (ends_epoch || is_last) && !validation_.is_empty();
      if (validates) {
        progress.end_line();
        note("step {}: validation loss {:.5g}", step + 1, validation_losses_.emplace_back(validation_loss()));
      }
      curve_ += format("{},{},{},{}\n", step + 1, epoch, losses_.back(),
                       validates ? format("{}", validation_losses_.back()) : "");
      if (options_.checkpoint_period > 0 && (step + 1) % options_.checkpoint_period == 0 && !is_last) save();
    }
  }

  void save() const {
    api::check(graphrun_trainer_save(trainer_.get(), out().c_str()));
    if (!options_.loss_curve.empty()) write_file(options_.loss_curve, curve_);
  }

  void report() const {
    const int64_t iterations = graphrun_trainer_iterations(trainer_.get());
    const int64_t epochs = graphrun_trainer_epochs(trainer_.get());
    if (!arguments_.json) {
      return print("{}: saved at iteration {} and epoch {}; the last loss was {:.6g}\n", escape(out()),
                   iterations, epochs, losses_.back());
    }
    const nlohmann::ordered_json summary{{"device", graphrun_trainer_device(trainer_.get())},
                                         {"losses", losses_},
                                         {"validation_losses", validation_losses_},
                                         {"iterations", iterations},
                                         {"epochs", epochs},
                                         {"examples_per_second", examples_per_second_}};
    print("{}\n", summary.dump());
  }

 private:
  const std::string& out() const { return arguments_.operands[1]; }

  /// It follows the model's own count, so that training that is resumed does not repeat its orders.
  std::optional<uint64_t> shuffle_seed() const {
    if (!options_.shuffle) return std::nullopt;
    return hash_text(format("{} {}", arguments_.seed, graphrun_trainer_iterations(trainer_.get()))).low;
  }

  double loss_from(decltype(graphrun_trainer_fit) call, const TrainingData& data,
                   const TrainingData::Batch& batch) const {
    const std::vector<NamedTensor> arrays = data.read(batch);
    std::vector<graphrun_tensor> tensors;
    for (const auto& [name, tensor] : arrays)
      tensors.push_back(api::tensor_for(name.c_str(), tensor.type(), GRAPHRUN_HOST, tensor.data()));
    double loss = 0;
    with_context(escape(arguments_.model()),
                 [&] { api::check(call(trainer_.get(), tensors.data(), tensors.size(), &loss)); });
    return loss;
  }

  double validation_loss() const {
    double total = 0;
    double rows = 0;
    for (const TrainingData::Batch& batch : validation_.batches(options_.batch)) {
      const auto count = static_cast<double>(batch.rows.size());
      total += count * with_context("validation",
                                    [&] { return loss_from(graphrun_trainer_score, validation_, batch); });
      rows += count;
    }
    return total / rows;
  }

  const Arguments& arguments_;
  const TrainingOptions& options_;
  const std::shared_ptr<graphrun_trainer> trainer_;
  const TrainingData data_;
  const TrainingData validation_;
  Reals losses_;
  Reals validation_losses_;
  double examples_per_second_ = 0;
  std::string curve_ = "step,epoch,loss,validation_loss\n";
};

}  // namespace

ExitCode train_model(const Arguments& arguments) {
  if (arguments.revert_labels) fail_argument("--revert-labels has no meaning in training");
  TrainingRun run(arguments);
  const StopOnSignal stop_on_signal;
  std::exception_ptr failure;
  try {
    run.train();
  } catch (const Error&) {
    failure = std::current_exception();
  }
  if (run.has_trained()) {  // whatever ended the run, its finished steps are not lost
    run.save();
    run.report();
  }
  if (failure) std::rethrow_exception(failure);
  if (stop_signal != 0) note("interrupted");
  return stop_signal != 0 ? kInterrupted : kSuccess;
}

}  // namespace graphrun::command
