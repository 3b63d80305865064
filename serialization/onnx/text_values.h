// graphrun has no strings. The only ones that numerical models hold are the names of classes, which are
// picked and moved but never read, so i64 indices into the list of names stand for them.
#pragma once

#include <memory>
#include <string>
#include <unordered_map>

#include "graph/builder.h"
#include "serialization/onnx/messages.h"

namespace graphrun::onnx {

/// TensorProto.STRING
inline constexpr int64_t kStringType = 8;

/// "'a', 'b' and 7 more", for notes.
std::string some_of(const Texts& names);

class TextValues {
 public:
  /// A constant that stands for `names`, in this shape.
  Var constant(GraphBuilder& g, Texts names, const Shape& shape);

  /// Records that `indices` point into the same names as `source`, if that is text.
  Var inherit(Var indices, Var source);

  /// Null unless the value stands for text.
  const Texts* names_of(Var value) const;

  /// Whether the node only moves text from its first input to its first output. False if it reads no text;
  /// fails with Unsupported if it does anything else with it.
  bool is_moved_by(const NodeMessage& node, const Vars& inputs) const;

 private:
  std::unordered_map<ValueId, std::shared_ptr<const Texts>> names_;
};

}  // namespace graphrun::onnx
