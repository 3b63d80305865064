// The two limits of a device, measured rather than looked up.
#pragma once

#include <map>
#include <optional>

#include "graph/dtype.h"
#include "tools/command/arguments.h"

namespace graphrun::command {

/// Each limit is measured when it is first asked for, with a graph of one op on the device and with the
/// options of the model that is being profiled.
class Roofline {
 public:
  Roofline(const Arguments& arguments, std::string device);

  /// Bytes read plus written by an elementwise kernel over far more memory than the caches hold.
  double bytes_per_microsecond();

  /// Of a large square matmul.
  double operations_per_microsecond(DType dtype);

 private:
  Arguments arguments_;
  std::optional<double> bandwidth_;
  std::map<DType, double> arithmetic_;
};

}  // namespace graphrun::command
