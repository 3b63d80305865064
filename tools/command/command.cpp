#include <graphrun/graphrun.h>

#include "runtime/api/boundary.h"
#include "tools/command/console.h"
#include "tools/command/subcommands.h"

namespace graphrun::command {
namespace {

constexpr Subcommand kSubcommands[] = {
    {"run", "MODEL", "Run once, and print each output",
     kModelOptions | kRunOptions | kToleranceOptions | kJsonOption, run_model},
    {"inspect", "MODEL", "Describe a model, or print a stage of its compilation",
     kModelOptions | kInspectOptions | kJsonOption, inspect_model},
    {"convert", "MODEL OUT", "Write any readable model as a .fb file",
     kNormalizerOptions | kConvertOptions | kDeviceOption | kInputOptions | kShapeAndOutputOptions,
     convert_model},
    {"bench", "MODEL", "Time loading, compiling and running", kModelOptions | kBenchOptions | kJsonOption,
     bench_model},
    {"verify", "MODEL", "Compare each kernel with the reference interpreter",
     kModelOptions | kVerifyOptions | kJsonOption, verify_model},
    {"train", "MODEL OUT", "Train a Deeplearning4j or SameDiff model by its saved settings",
     kDeviceOption | kEngineOptions | kNormalizerOptions | kInputOptions | kTrainOptions | kJsonOption,
     train_model},
    {"doctor", "", "Say whether CUDA works here, and if not, why and what to do", kJsonOption,
     examine_machine},
#ifdef GRAPHRUN_HAS_SERVER
    {"serve", "MODEL...", "Serve models over HTTP, by the Open Inference Protocol",
     kDeviceOption | kEngineOptions | kNormalizerOptions | kShapeAndOutputOptions | kServeOptions,
     serve_models},
#endif
};

ExitCode exit_code_for(graphrun_error_kind kind) {
  switch (kind) {
    case GRAPHRUN_INVALID_ARGUMENT:
    case GRAPHRUN_INVALID_FILE: return kBadUsage;
    case GRAPHRUN_UNSUPPORTED: return kUnsupported;
    case GRAPHRUN_DEVICE_UNAVAILABLE: return kDeviceUnavailable;
    default: return kRunFailed;
  }
}

}  // namespace
}  // namespace graphrun::command

/// The whole command. It is exported for tools/main.cpp and the Python package, and is no part of the API.
extern "C" GRAPHRUN_API int graphrun_private_main(int argc, const char* const* argv) {
  using namespace graphrun::command;
  ExitCode code = kSuccess;
  graphrun_status* status = graphrun::api::guarded([&] {
    show_library_log();
    const Invocation invocation = parse_command_line(argc, argv, kSubcommands);
    if (invocation.subcommand != nullptr) code = invocation.subcommand->run(invocation.arguments);
    finish_output();
  });
  if (status != nullptr) {
    note("graphrun: {}", graphrun_status_message(status));
    code = exit_code_for(graphrun_status_kind(status));
    graphrun_status_release(status);
  }
  return code;
}
