// Writes small SameDiff files. Fields are addressed by slot number, apart from the reader's schema.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace graphrun::test {

/// A FlatArray as it is stored.
struct SavedArray {
  Integers shape;
  std::string buffer;
  DType dtype = DType::F32;
  int8_t byte_order = 0;
  int64_t blob_offset = 0;
  int64_t blob_size = 0;

  /// Big-endian, with ND4J's description of the layout, as releases up to M2.1 write it.
  static SavedArray classic(const Tensor& tensor);
};

struct SavedVariable {
  enum Kind : int8_t { kVariable, kConstant, kArray, kPlaceholder };

  std::string name;
  Kind kind = kArray;
  DType dtype = DType::F32;
  std::optional<Shape> shape;
  std::optional<SavedArray> array;
  Texts waits_for;
};

struct SavedNode {
  std::string op;
  Texts inputs;
  Texts outputs;
  Integers integers;
  Reals reals;
  DType dtype = DType::F32;  // of the outputs
  std::optional<double> scalar;
  Texts waits_for;
  bool legacy = false;         // as any node with a scalar is
  std::optional<Shape> shape;  // a property
};

class SavedGraph {
 public:
  std::vector<SavedVariable> variables;
  std::vector<SavedNode> nodes;
  Texts losses;
  Texts outputs;
  std::string training_config;  // JSON; empty for none

  void placeholder(const std::string& name, DType dtype = DType::F32);
  void constant(const std::string& name, const Tensor& value, const Texts& waits_for = {});
  void weights(const std::string& name, const Tensor& value);
  void add(SavedNode node) { nodes.push_back(std::move(node)); }

  /// Adds the nodes that carry one variable round a loop. In the condition it is called `name`, in the body
  /// "<name>:1", and afterwards "<name>/exit".
  void loop_variable(int64_t frame, const std::string& name, const std::string& initial,
                     const std::string& predicate, const std::string& next, DType dtype = DType::F32);

  /// A bare FlatGraph, with the nodes in reverse order, since real files keep to none.
  std::string bytes() const;

  /// An SDNB file. Blobs, if any, start at `blobs_offset`.
  std::string sdnb(const std::string& blobs = "", size_t blobs_offset = 0,
                   const std::string& manifest = "") const;

  Graph read() const;
};

}  // namespace graphrun::test
