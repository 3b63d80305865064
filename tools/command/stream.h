#pragma once

#include <graphrun/graphrun.h>

#include "tools/command/arguments.h"
#include "tools/command/request.h"

namespace graphrun::command {

/// Times requests of random shapes within `ranges`, compiling included, and then the same requests again.
void bench_stream(const graphrun_model& model, const Request& request, const ShapesByInput& ranges,
                  const Arguments& arguments);

}  // namespace graphrun::command
