#pragma once

#include <cstdint>

namespace graphrun::ir {

/// Of a matmul's right operand; or of an attention's heads, where the columns are those of its values.
struct ProductSides {
  int64_t depth = 0;
  int64_t columns = 0;

  bool operator==(const ProductSides&) const = default;
};

}  // namespace graphrun::ir
