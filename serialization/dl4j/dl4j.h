// Networks saved by Deeplearning4j's ModelSerializer; see docs/deeplearning4j.md.
//
//   network.cpp       walks a MultiLayerNetwork or a ComputationGraph in the order of its parameters
//   layers_*.cpp, preprocessors.cpp, vertices.cpp, activations.cpp   translate one Java class each into ops
//   early_json.cpp    first brings the JSON of 0.5 to 1.0.0-alpha into the later form
//   masks.cpp         carries the optional feature masks beside the values
//   input_shape.cpp   works out the input shapes, which the file does not state
#pragma once

#include <string>

#include "graph/graph.h"
#include "serialization/bytes.h"
#include "serialization/read_options.h"

namespace graphrun {

/// A zip archive with a configuration.json.
bool is_dl4j_model(const SharedBytes& bytes);

Graph read_dl4j_model(const SharedBytes& bytes, const ReadOptions& options = {});

/// Fails if a graph from any file cannot follow `options`: it has no statistics of labels to revert with, or
/// it was converted with its normalizer applied.
void expect_normalizer_as_asked(const Graph& graph, const ReadOptions& options);

/// The classes that are translated, as Markdown.
std::string dl4j_class_reference();

}  // namespace graphrun
