// What is done with a model before its first request, on made-up inputs.
#pragma once

#include <string>

#include "tools/serve/health.h"
#include "tools/serve/loaded_model.h"
#include "tools/serve/settings.h"

namespace graphrun::serve {

/// Finds the dtypes and shapes of the outputs, without compiling or computing.
void infer_output_types(LoadedModel& model, const Settings& settings, const Health& health);

/// Compiles by running on zeros. Warns if only those are to blame for a failure, since the model may still
/// run on real requests. Fails with Cancelled if the server stops meanwhile.
void warm_up(LoadedModel& model, const std::string& name, const Settings& settings, const Health& health);

}  // namespace graphrun::serve
