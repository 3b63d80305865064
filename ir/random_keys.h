// Random ops are pure functions of a key. This gives one to those that have none, so that they draw anew at
// each run and each turn of a loop, while plans and recorded CUDA graphs stay as they are:
//
//   y = while (x) { ... random_normal shape ... }
//
//   =>   y, _ = while (x, k = key) { ... random_normal shape, -, k ...;  k = next_random_key k }
//        next = next_random_key key
#pragma once

#include <cstdint>
#include <optional>

#include "graph/graph.h"

namespace graphrun::ir {

struct KeyedBody {
  Region body;
  ValueId key = kNoValue;       // a u64 scalar that the body reads, though it is not among its parameters
  ValueId next_key = kNoValue;  // the key of the next run
};

/// Adds values to `graph`, and leaves its own body alone. Nothing if no op needs a key.
std::optional<KeyedBody> with_random_keys(Graph& graph);

/// The key that sequence number `stream` starts with. The first of seed 0 is 0.
uint64_t first_random_key(uint64_t seed, uint64_t stream);

}  // namespace graphrun::ir
