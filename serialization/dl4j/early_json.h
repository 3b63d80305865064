// Up to 1.0.0-alpha, configuration.json wraps each object in a short name, as in {"dense": {...}}.
#pragma once

#include "serialization/dl4j/config.h"

namespace graphrun::dl4j {

/// Set on a 1-D convolution from those releases, which store its kernel as [out, in, size].
inline constexpr const char* kHasEarlyKernel = "graphrun.hasEarlyKernel";

/// Rewrites the objects of a network in the form of later releases, so that the rest of the reader knows only
/// that. Objects that have it already stay as they are.
void upgrade_early_json(Config& network);

}  // namespace graphrun::dl4j
