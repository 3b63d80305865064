// Stores a graph's large weights as integers, rounded to nearest, and has the graph dequantise them. The
// activations stay as they are.
#pragma once

#include "graph/graph.h"

namespace graphrun::ir {

struct QuantizedWeights {
  int64_t count = 0;
  int64_t bytes_before = 0;
  int64_t bytes_after = 0;
};

/// `bits` is 4 or 8, and applies to the matrices of matmuls. Other weights take 8: tables that are gathered
/// from, filters, and the weights of recurrent layers. A weight that is not finite is left alone.
QuantizedWeights quantize_weights(Graph& graph, int bits);

}  // namespace graphrun::ir
