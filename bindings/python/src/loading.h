// What loading a model and loading a trainer have in common.
#pragma once

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <cstdint>
#include <optional>
#include <string>

#include "arrays.h"

namespace graphrun::python {

using FileContents = nb::ndarray<const uint8_t, nb::c_contig, nb::device::cpu>;

/// Owns the name of the device, which graphrun_options only points to.
struct Settings {
  std::string device;
  graphrun_precision precision;
  int32_t threads;
  int64_t memory_limit;
  bool tune;
  bool normalizer;
  bool revert_labels;
  uint64_t seed;
  bool map_files;
  bool exact_shapes;

  Options options() const {
    Options options;
    options.device = device.c_str();
    options.precision = precision;
    options.threads = threads;
    options.memory_limit = memory_limit;
    options.tune = tune;
    options.no_normalizer = !normalizer;
    options.revert_labels = revert_labels;
    options.seed = seed;
    options.map_files = map_files;
    options.exact_shapes = exact_shapes;
    return options;
  }
};

inline std::string path_from(const nb::bytes& path) {
  std::string name(path.c_str(), path.size());
  if (name.find('\0') != std::string::npos)
    throw Error(GRAPHRUN_INVALID_ARGUMENT, "a path cannot hold a null byte");
  return name;
}

template <class Loaded>
nb::list describe_inputs(const Loaded& loaded) {
  nb::list inputs;
  for (const graphrun_input_info& input : loaded.inputs()) {
    std::optional<Shape> shape;
    if (input.rank != GRAPHRUN_UNKNOWN_RANK) shape.emplace(input.shape, input.shape + input.rank);
    inputs.append(nb::make_tuple(input.name, input.dtype, shape, input.has_default != 0));
  }
  return inputs;
}

}  // namespace graphrun::python
