#pragma once

#include <set>
#include <string>
#include <vector>

#include "serialization/dl4j/normalizer.h"
#include "serialization/dl4j/topology.h"
#include "serialization/dl4j/translation.h"
#include "serialization/read_options.h"
#include "serialization/zip.h"

namespace graphrun::dl4j {

inline constexpr const char* kConfigurationEntry = "configuration.json";
inline constexpr const char* kCoefficientsEntry = "coefficients.bin";

/// Walks a MultiLayerNetwork or a ComputationGraph in the order of its parameters.
class NetworkReader {
 public:
  NetworkReader(const ZipReader& zip, const ReadOptions& options);
  NetworkReader(const NetworkReader&) = delete;  // the topology points into the configuration
  NetworkReader& operator=(const NetworkReader&) = delete;

  /// The graph for inference.
  Graph read();

  /// Adds the inputs, the layers and the outputs.
  void translate(Translation& network);

  const Config& config() const { return config_; }
  const Topology& topology() const { return topology_; }
  const Tensor& parameters() const { return parameters_; }
  const Normalizer& normalizer() const { return normalizer_; }
  const InputShape& input_shape(size_t index) const { return shapes_[index]; }

 private:
  Var as_delivered(Translation& network, const std::string& name, Var y) const;
  bool takes_single_steps(const InputShape& shape) const;
  void add_input(Translation& network, size_t index, const std::set<std::string>& names);
  Mask add_mask(Translation& network, const std::string& name, Layout layout) const;
  void add_notes(Translation& network) const;

  Config config_;
  Topology topology_;
  Tensor parameters_;
  std::vector<InputShape> shapes_;
  Normalizer normalizer_;
  bool reads_image_masks_ = false;
  bool has_state_ = false;
};

}  // namespace graphrun::dl4j
