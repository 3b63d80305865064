// Attention a block of queries at a time, so that their scores never leave the cache.
#pragma once

#include "codegen/cpu/schedule/product.h"

namespace graphrun::codegen::cpu {

/// A task takes `task_rows` queries of one batch, `block_rows` at a time.
struct AttentionSchedule {
  TileShape scoring;  // queries by keys
  TileShape mixing;   // weights by values
  int64_t task_rows = 0;
  int64_t block_rows = 0;
  int64_t cycles = 0;  // roughly, on one core
};

AttentionSchedule schedule_attention(const Kernel& kernel, const Machine& machine);

/// Whether packing the keys and values would cost more than it saves, as when decoding.
bool has_few_queries(const Kernel& kernel);

inline constexpr int kMostFewQueryRows = 4;

/// A task takes `task_rows` queries, of one head or of several that share their keys.
struct FewQueriesSchedule {
  int task_rows = 0;
  int64_t tasks = 0;
  int64_t cycles = 0;
};

FewQueriesSchedule schedule_few_queries(const Kernel& kernel, const Machine& machine);

}  // namespace graphrun::codegen::cpu
