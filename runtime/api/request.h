// From the C API's descriptions of a run to the executor's.
#pragma once

#include <span>

#include "runtime/api/handles.h"

namespace graphrun::api {

void translate_input(const Engine& engine, const graphrun_tensor& tensor, Input& input);

/// Fills the context's inputs and outputs, and runs those.
void translate_request(graphrun_context& context, std::span<const graphrun_tensor> inputs,
                       std::span<const graphrun_output> outputs);
void run_request(graphrun_context& context, std::span<graphrun_output> requests, Draws draws);

}  // namespace graphrun::api
