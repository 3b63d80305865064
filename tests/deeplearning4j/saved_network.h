// Writes small model zips as Deeplearning4j's ModelSerializer does.
#pragma once

#include <iterator>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "serialization/read_options.h"

namespace graphrun::test::dl4j {

/// Big-endian, as Java's DataOutputStream writes it.
template <class Number>
std::string java_number(Number value) {
  const char* bytes = reinterpret_cast<const char*>(&value);
  return {std::make_reverse_iterator(bytes + sizeof value), std::make_reverse_iterator(bytes)};
}

std::string java_text(const std::string& text);
std::string nd4j_vector(const std::vector<float>& values);

/// The JSON of an instance of one of Deeplearning4j's own classes. Strings in `members` may be in single
/// quotes.
std::string object(const std::string& class_name, const std::string& members = "");

struct SavedNetwork {
  std::string configuration;
  std::vector<float> parameters;
  std::string normalizer;  // what follows its header, or a whole Java stream; empty for none

  std::string zip() const;
  Graph read(const ReadOptions& options = {}) const;
};

/// The configuration of a MultiLayerNetwork. `preprocessors` are members, keyed by the position of a layer.
std::string layer_stack(const Texts& layers, const std::string& preprocessors = "");

}  // namespace graphrun::test::dl4j
