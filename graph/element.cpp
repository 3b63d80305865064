#include "graph/element.h"

#include "graph/format.h"

namespace graphrun {

Scalar Scalar::lowest(DType dtype) {
  return dtype == DType::Bool ? Scalar(false)
                              : Scalar(-std::numeric_limits<double>::infinity()).converted(dtype);
}

Scalar Scalar::highest(DType dtype) {
  return Scalar(std::numeric_limits<double>::infinity()).converted(dtype);
}

Scalar Scalar::converted(DType dtype) const {
  return visit_dtype(dtype, [&]<class T>() { return Scalar(as<T>()); });
}

std::string to_string(Scalar scalar) {
  if (scalar.kind_ == Scalar::Kind::Signed) return std::to_string(scalar.as<int64_t>());
  if (scalar.kind_ == Scalar::Kind::Unsigned) return std::to_string(scalar.as<uint64_t>());
  return format("{}", scalar.as<double>());
}

}  // namespace graphrun
