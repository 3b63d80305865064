// Networks saved by Deeplearning4j's ModelSerializer; see docs/deeplearning4j.md.
//
//   network.cpp       walks a MultiLayerNetwork or a ComputationGraph in the order of its parameters
//   layers_*.cpp, preprocessors.cpp, vertices.cpp, activations.cpp   translate one Java class each into ops
//   masks.cpp         carries the optional feature masks beside the values
//   input_shape.cpp   works out the input shapes, which the file does not state
#pragma once

#include <string>

#include "graph/graph.h"
#include "serialization/bytes.h"

namespace graphrun {

/// A zip archive with a configuration.json.
bool is_dl4j_model(const SharedBytes& bytes);

Graph read_dl4j_model(const SharedBytes& bytes);

/// The classes that are translated, as Markdown.
std::string dl4j_class_reference();

}  // namespace graphrun
