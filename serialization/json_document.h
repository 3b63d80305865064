#pragma once

#include <cstddef>
#include <nlohmann/json.hpp>
#include <string_view>
#include <vector>

#include "serialization/json_elements.h"

namespace graphrun {

/// JSON that holds tensors. The value of each member named "data" stays text, for JsonElements to read, and
/// only the rest becomes a tree.
class JsonDocument {
 public:
  /// Limits on that rest.
  static constexpr size_t kMostBytes = 256 << 10;
  static constexpr int kDeepestNesting = 40;

  /// `text` must outlive this.
  explicit JsonDocument(std::string_view text);

  const nlohmann::json& root() const { return root_; }

  /// The elements that a member "data" of the tree stands for. Each can be taken once.
  JsonElements take_elements(const nlohmann::json& data);

 private:
  std::vector<std::string_view> elements_;
  nlohmann::json root_;
};

}  // namespace graphrun
