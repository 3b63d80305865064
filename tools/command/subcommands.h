// Each is in a file of its own, and has a row in command.cpp. An Error that leaves one becomes a message and
// an exit code.
#pragma once

#include "tools/command/arguments.h"

namespace graphrun::command {

ExitCode run_model(const Arguments& arguments);
ExitCode inspect_model(const Arguments& arguments);
ExitCode convert_model(const Arguments& arguments);
ExitCode bench_model(const Arguments& arguments);
ExitCode verify_model(const Arguments& arguments);
ExitCode train_model(const Arguments& arguments);
ExitCode examine_machine(const Arguments& arguments);
ExitCode serve_models(const Arguments& arguments);

}  // namespace graphrun::command
