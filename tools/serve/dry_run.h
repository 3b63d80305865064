#pragma once

#include <graphrun/graphrun.h>

#include <memory>

namespace graphrun::serve {

/// The same graph on a device that compiles nothing, and whose every result is zeros. Running it tells the
/// dtypes and shapes of the outputs, even of a model that would fail or never end on made-up inputs.
std::shared_ptr<graphrun_model> model_for_dry_runs(const graphrun_model& model);

}  // namespace graphrun::serve
