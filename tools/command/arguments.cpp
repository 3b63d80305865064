#include "tools/command/arguments.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <string_view>
#include <utility>

#include "graph/error.h"
#include "tools/command/console.h"

namespace graphrun::command {
namespace {

constexpr unsigned kEveryOption = ~0U;
constexpr int kMostCallers = 1024;
constexpr int kMostOfServeCount = 65536;
constexpr int64_t kMostRuns = 100'000'000;

/// The position of `value` among `choices`, which are separated by bars.
int choose(std::string_view option, std::string_view choices, const std::string& value) {
  const std::vector<std::string> names = CLI::detail::split(std::string(choices), '|');
  const auto found = std::ranges::find(names, value);
  if (found == names.end()) fail_argument("{}: expected {}, found {}", option, choices, quote(value));
  return static_cast<int>(found - names.begin());
}

/// Binds some sets of options to the fields of an Arguments.
class Parser {
 public:
  Parser(unsigned sets, Arguments& to) {
    app_.set_help_flag();
    app_.add_option("operands", to.operands)->group("");
    if (sets & kDeviceOption) add("--device", to.device, "DEVICE", "auto (default), cpu, cuda or cuda:N");
    if (sets & kEngineOptions) add_engine_options(to);
    if (sets & kNormalizerOptions) {
      app_.add_flag("--no-normalizer", to.no_normalizer,
                    "Inputs are normalized already; ignore a saved normalizer");
      app_.add_flag("--revert-labels", to.revert_labels, "Give outputs in the units of the raw labels");
    }
    if (sets & kInputOptions) {
      add("--input", to.inputs, "NAME=VALUE", "A .npy, .json, .csv or .pb file, or a JSON literal");
      add("--inputs", to.inputs_file, "FILE.npz", "Several inputs by name");
    }
    if (sets & kShapeAndOutputOptions) {
      add("--shape", to.shapes, "NAME=1x3x8", "The shape of a generated input; 1x5..300 is a range");
      add("--output", to.outputs, "NAME", "Any named value, in place of the default outputs");
    }
    if (sets & kRunOptions) {
      add("--save", to.save, "FILE", "Write the outputs to a .npz or .csv file");
      add("--expect", to.expect, "FILE.npz", "Compare the outputs, and name the worst element");
    }
    if (sets & kToleranceOptions) {
      add("--rtol", to.rtol, "X", "The relative tolerance");
      add("--atol", to.atol, "X", "The absolute tolerance");
    }
    if (sets & kInspectOptions) {
      add("--stage", to.stage, "STAGE", "Print one level: graph, ir, kernels or plan");
      app_.add_flag("--dot", to.dot, "Print the graph for Graphviz")->excludes("--stage");
    }
    if (sets & kBenchOptions) {
      add("--callers", to.callers, "N", "Threads that call at once")->check(CLI::Range(1, kMostCallers));
      add("--runs", to.runs, "N", "Timed runs for each caller")->check(CLI::Range(int64_t{1}, kMostRuns));
      app_.add_flag("--profile", to.profile, "Time each kernel");
      add("--trace", to.trace, "FILE", "Write the kernels' times for Perfetto");
    }
    if (sets & kVerifyOptions)
      add("--reproducer", to.reproducer, "NAME", "Save a kernel that departs as NAME.fb, with NAME.npz");
    if (sets & kConvertOptions) {
      const auto set_bits = [&to](const std::string& name) {
        to.weight_bits = choose("--weights", "int8|int4", name) == 0 ? 8 : 4;
      };
      app_.add_option_function<std::string>("--weights", set_bits,
                                            "Quantise large weights to int8 or int4, and compare the outputs")
          ->option_text("FORM");
    }
    if (sets & kServeOptions) add_serve_options(to.http, to.queue, to.sequences);
    if (sets & kTrainOptions) add_training_options(to.training);
    if (sets & kJsonOption) app_.add_flag("--json", to.json, "Print the results as JSON");
    app_.add_flag("-h,--help", wants_help, "Print this help");
    app_.add_flag("--version", wants_version, "Print the version");
  }

  void parse(int argc, const char* const* argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      fail_argument("{}", escape(error.what()));
    }
  }

  std::string option_help() const {
    std::string text = "Options:\n";
    for (const CLI::Option* option : app_.get_options()) {
      if (!option->nonpositional()) continue;
      const std::string form = option->get_name(false, true) + " " + option->get_option_text();
      text += format("  {:<22}{}\n", form, option->get_description());
    }
    return text;
  }

  bool wants_help = false;
  bool wants_version = false;

 private:
  template <class T>
  CLI::Option* add(const char* name, T& field, const char* value, const char* help) {
    return app_.add_option(name, field, help)->option_text(value)->allow_extra_args(false);
  }

  /// Takes units, as in 64MB or 2GiB.
  CLI::Option* add_size(const char* name, int64_t& bytes, const char* help) {
    return add(name, bytes, "SIZE", help)->transform(CLI::AsSizeValue(/*kb_is_1000=*/true));
  }

  void add_engine_options(Arguments& to) {
    const auto set_precision = [&to](const std::string& name) {
      to.precision = choose("--precision", "model|tf32|f16|bf16", name);
    };
    app_.add_option_function<std::string>("--precision", set_precision, "model (default), tf32, f16 or bf16")
        ->option_text("P");
    add("--threads", to.threads, "N", "CPU threads; default: all that the process may use");
    add_size("--memory-limit", to.memory_limit, "Fail rather than use more memory");
    app_.add_flag("--tune", to.tune, "Time the candidates for each library call, and cache the winners");
    app_.add_flag("--no-fusion", to.no_fusion, "One kernel for each primitive");
    app_.add_flag("--exact-shapes", to.exact_shapes, "Plan and compile for each shape apart");
    add("--seed", to.seed, "N", "Of the model's random ops; default: 0");
    app_.add_flag("--map-files", to.map_files,
                  "Spare a private copy of the model, which then must not change");
  }

  void add_training_options(TrainingOptions& to) {
    const auto add_count = [&](const char* name, auto& field, const char* value, const char* help) {
      return add(name, field, value, help)->check(CLI::Range(int64_t{1}, kMostRuns));
    };
    add("--dataset", to.datasets, "FILE", "What DataSet.save or MultiDataSet.save wrote; may be repeated");
    add_count("--epochs", to.epochs, "N", "Passes over the data; default: 1");
    add_count("--steps", to.steps, "N", "Batches to train on, without counting epochs")->excludes("--epochs");
    add_count("--batch", to.batch, "ROWS", "Default: all");
    app_.add_flag("--shuffle", to.shuffle,
                  "Take the rows in a new order in each pass, which follows from --seed");
    add("--val-input", to.validation.inputs, "NAME=FILE", "Validation data, scored after each epoch");
    add("--val-inputs", to.validation.inputs_file, "FILE", "The same from a .npz");
    add("--val-dataset", to.validation.datasets, "FILE", "The same from a saved data set");
    add_count("--checkpoint", to.checkpoint_period, "N", "Write OUT after every N steps too");
    add("--loss-curve", to.loss_curve, "FILE", "Write each step's loss as CSV");
  }

  void add_serve_options(serve::HttpSettings& http, serve::QueueSettings& queue,
                         serve::SequenceSettings& sequences) {
    const auto add_count = [&](const char* name, int& field, const char* help) {
      add(name, field, "N", help)->check(CLI::Range(1, kMostOfServeCount));
    };
    add("--host", http.host, "HOST", "The address to listen on; default: 127.0.0.1");
    add("--port", http.port, "PORT", "Default: 8000; 0 takes any that is free")->check(CLI::Range(0, 65535));
    add_count("--max-batch", queue.max_batch, "Join requests into up to N rows, which must be independent");
    add("--max-delay", queue.max_delay_ms, "MS", "How long a request waits for a batch to fill; default: 1");
    add_count("--workers", queue.workers, "Runs of one model at once; default: 2");
    add_count("--max-queue", queue.max_queue, "Requests that may wait for one model; default: 256");
    add_count("--max-connections", http.max_connections, "Default: 512");
    add_size("--max-body", http.max_body, "The largest request; default: 64MiB");
    add_size("--max-answer", http.max_answer, "The largest answer; default: 256MiB");
    add("--timeout", queue.timeout_seconds, "SECONDS", "Stop a run that lasts longer; default: 60");
    add("--message-timeout", http.message_seconds, "SECONDS",
        "The time to send a request's body, or to read an answer; default: 60");
    add("--keep-alive", http.keep_alive_seconds, "SECONDS",
        "Close a connection that is idle for longer; default: 120");
    add("--drain", http.drain_seconds, "SECONDS", "How long to go on answering after SIGTERM; default: 10");
    add("--state", sequences.state, "IN=OUT", "Keep an output as the next input of its sequence; or 'auto'");
    add_count("--max-sequences", sequences.max_sequences, "Open sequences of one model; default: 64");
    add("--max-idle", sequences.idle_seconds, "SECONDS",
        "Close a sequence that is idle for longer; default: 60");
    app_.add_flag("--allow-reload", http.allows_reload,
                  "Let clients unload a model, or have its file read again");
  }

  CLI::App app_;
};

std::string usage_of(const Subcommand& subcommand) {
  return format("graphrun {} {}", subcommand.name, subcommand.operands);
}

std::string overview(std::span<const Subcommand> subcommands) {
  std::string text;
  for (const Subcommand& subcommand : subcommands) {
    text += format("  {:<29}{}\n", usage_of(subcommand), subcommand.summary);
  }
  return format("Usage:\n{}\nThe word '{}' may be left out. Each command takes --help.\n", text,
                subcommands[0].name);
}

void check_arguments(const Subcommand& subcommand, const Arguments& arguments) {
  const std::string_view form = subcommand.operands;
  const size_t wanted = form.empty() ? 0 : std::ranges::count(form, ' ') + 1;
  if (arguments.operands.size() < wanted) fail_argument("usage: {}; see --help", usage_of(subcommand));
  if (arguments.operands.size() > wanted && !form.ends_with("...")) {
    std::vector<std::string> given;
    for (const std::string& operand : arguments.operands) given.push_back(quote(operand));
    fail_argument("expected {}, found {}; see --help", usage_of(subcommand), join(given, " "));
  }
  if (!arguments.stage.empty()) choose("--stage", "graph|ir|kernels|plan", arguments.stage);
  if (!(arguments.rtol.value_or(0) >= 0 && arguments.atol.value_or(0) >= 0)) {
    fail_argument("--rtol and --atol must be zero or more");
  }
  if (!(arguments.queue.max_delay_ms >= 0 && arguments.queue.max_delay_ms <= 60'000)) {
    fail_argument("--max-delay must be from 0 to 60000");
  }
  if (!(arguments.queue.timeout_seconds > 0)) fail_argument("--timeout must be more than zero");
  if (!(arguments.http.drain_seconds >= 0)) fail_argument("--drain must be zero or more");
  for (const auto& [option, seconds] : {std::pair("--max-idle", arguments.sequences.idle_seconds),
                                        {"--message-timeout", arguments.http.message_seconds},
                                        {"--keep-alive", arguments.http.keep_alive_seconds}}) {
    if (!(seconds > 0 && seconds <= 1e9)) fail_argument("{} must be more than zero, and at most 1e9", option);
  }
  for (const std::string& pair : arguments.sequences.state) {
    if (pair != "auto" && pair.find('=') == std::string::npos)
      fail_argument("--state: expected auto or INPUT=OUTPUT, found {}", quote(pair));
  }
}

}  // namespace

graphrun_options Arguments::options() const {
  return {.size = sizeof(graphrun_options),
          .device = device.c_str(),
          .memory_limit = memory_limit,
          .precision = precision,
          .threads = threads,
          .tune = tune,
          .no_fusion = no_fusion,
          .no_normalizer = no_normalizer,
          .revert_labels = revert_labels,
          .seed = seed,
          .map_files = map_files,
          .exact_shapes = exact_shapes};
}

Invocation parse_command_line(int argc, const char* const* argv, std::span<const Subcommand> subcommands) {
  // Options may come before the subcommand, so finding it takes a first pass that knows them all.
  Arguments survey;
  Parser(kEveryOption, survey).parse(argc, argv);
  const auto named = std::ranges::find_if(subcommands, [&](const Subcommand& candidate) {
    return !survey.operands.empty() && survey.operands[0] == candidate.name;
  });
  const bool is_named = named != subcommands.end();
  const Subcommand& subcommand = is_named ? *named : subcommands[0];

  Arguments arguments;
  Parser parser(subcommand.options, arguments);
  with_context(subcommand.name, [&] { parser.parse(argc, argv); });
  if (parser.wants_version) {
    print("graphrun {}\n", graphrun_version());
    return {};
  }
  if (parser.wants_help) {
    const std::string usage = format("Usage: {}\n\n{}.\n", usage_of(subcommand), subcommand.summary);
    print("{}\n{}", is_named ? usage : overview(subcommands), parser.option_help());
    return {};
  }
  if (is_named) arguments.operands.erase(arguments.operands.begin());
  check_arguments(subcommand, arguments);
  return {&subcommand, std::move(arguments)};
}

}  // namespace graphrun::command
