// Joins requests along the first axis of their inputs, and cuts the results apart again.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tools/serve/request.h"

namespace graphrun::serve {

/// The first extent of the inputs, scalars aside; 0 if they do not agree on one.
int64_t rows_of(const Request& request);

/// Whether the two differ only in their rows. Scalar inputs are shared by a batch, so they must be equal.
bool can_share_a_batch(const Request& a, const Request& b);

/// The sizes to which batches are padded, so that few shapes are ever run: 1, 2, 3, 4, 6, 8, 12, 16, ...
/// and `max_batch`.
std::vector<int64_t> batch_sizes(int64_t max_batch);

/// A scalar stays as it is.
TensorType with_rows(TensorType type, int64_t rows);

/// Pads with copies of the first row, since zeros might not be valid for the model.
Request join_rows(std::span<const Request* const> requests, int64_t padded_rows);

bool all_have_rows(const Tensors& tensors, int64_t rows);

/// These share the memory of `tensors`.
Tensors slice_rows(const Tensors& tensors, int64_t begin, int64_t count);

}  // namespace graphrun::serve
