// The command line, parsed. docs/command-line.md gives the meaning of each option.
#pragma once

#include <graphrun/graphrun.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tools/serve/settings.h"

namespace graphrun::command {

enum ExitCode : int {
  kSuccess = 0,
  kResultsDiffer = 1,
  kBadUsage = 2,  // or a bad input or file
  kUnsupported = 3,
  kDeviceUnavailable = 4,
  kRunFailed = 5,
  kInterrupted = 130,  // as shells report Ctrl-C
};

/// The sets of options that a subcommand may take.
enum OptionSet : unsigned {
  kDeviceOption = 1 << 0,   // --device
  kEngineOptions = 1 << 1,  // --precision, --threads, --memory-limit, --tune, --no-fusion and so on
  kInputOptions = 1 << 2,   // --input, --inputs
  kToleranceOptions = 1 << 3,
  kJsonOption = 1 << 4,
  kRunOptions = 1 << 5,
  kInspectOptions = 1 << 6,
  kBenchOptions = 1 << 7,
  kVerifyOptions = 1 << 8,
  kServeOptions = 1 << 9,
  kShapeAndOutputOptions = 1 << 10,
  kConvertOptions = 1 << 15,
  kNormalizerOptions = 1 << 16,
  kTrainOptions = 1 << 20,
  kModelOptions =
      kNormalizerOptions | kDeviceOption | kEngineOptions | kInputOptions | kShapeAndOutputOptions,
};

struct DataFiles {
  std::vector<std::string> inputs;  // NAME=FILE
  std::string inputs_file;
  std::vector<std::string> datasets;
};

struct TrainingOptions {
  std::vector<std::string> datasets;
  DataFiles validation;
  std::optional<int64_t> steps;
  int64_t epochs = 1;
  int64_t batch = 0;  // 0 for all rows
  bool shuffle = false;
  int64_t checkpoint_period = 0;  // in steps; 0 for none
  std::string loss_curve;
};

struct Arguments {
  std::vector<std::string> operands;  // as many as the subcommand takes

  std::string device = "auto";
  graphrun_precision precision = GRAPHRUN_PRECISION_MODEL;
  int threads = 0;
  bool tune = false;
  bool no_fusion = false;
  int64_t memory_limit = 0;
  bool no_normalizer = false;
  bool revert_labels = false;
  uint64_t seed = 0;
  bool map_files = false;
  bool exact_shapes = false;

  std::vector<std::string> inputs;
  std::string inputs_file;
  std::vector<std::string> shapes;
  std::vector<std::string> outputs;

  std::optional<double> rtol;
  std::optional<double> atol;
  bool json = false;

  std::string save;
  std::string expect;

  std::string stage;
  bool dot = false;

  int callers = 1;
  int64_t runs = 0;  // 0 to go by the clock
  bool profile = false;
  std::string trace;

  std::string reproducer;

  int weight_bits = 0;  // 0 to leave them as they are

  TrainingOptions training;

  serve::HttpSettings http;
  serve::QueueSettings queue;
  serve::SequenceSettings sequences;

  const std::string& model() const { return operands.at(0); }

  /// Points into this object.
  graphrun_options options() const;
};

struct Subcommand {
  const char* name;
  const char* operands;  // "MODEL OUT"; "MODEL..." for one or more
  const char* summary;
  unsigned options;
  ExitCode (*run)(const Arguments& arguments);
};

struct Invocation {
  const Subcommand* subcommand = nullptr;  // null if help or the version was asked for, and has been printed
  Arguments arguments;
};

/// The first of `subcommands` is the one meant when none is named. Fails on bad usage.
Invocation parse_command_line(int argc, const char* const* argv, std::span<const Subcommand> subcommands);

}  // namespace graphrun::command
