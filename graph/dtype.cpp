#include "graph/dtype.h"

namespace graphrun {

std::string to_string(DType dtype) { return std::string(traits_of(dtype).name); }

std::optional<DType> parse_dtype(std::string_view name) {
  for (const DType dtype : kAllDTypes) {
    if (traits_of(dtype).name == name) return dtype;
  }
  return std::nullopt;
}

}  // namespace graphrun
