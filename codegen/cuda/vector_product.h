// What GEMV and the packed product share: all but their tiles. The device's object is called `product`.
#pragma once

#include <optional>
#include <string>

#include "codegen/cuda/expressions.h"
#include "codegen/cuda/hardware.h"

namespace graphrun::codegen::cuda {

/// Of the kernel's Partner expressions, if it has any.
std::optional<int64_t> partner_distance(const Kernel& product);

class VectorProductWriter {
 public:
  VectorProductWriter(const Kernel& product, const Hardware& hardware, int threads);

  /// Whether its weights may be fetched before the previous kernel has ended.
  bool has_constant_weights() const;

  /// Writes the kernel. `fetch` declares `product` and starts its loads. `multiply` gives the call that
  /// returns the thread's sum, from the pointer to the rows. `is_live` tells whether the thread has a result.
  void write(const std::function<void()>& fetch, const std::string& is_live,
             const std::function<std::string(const std::string& rows)>& multiply);

  CudaKernel finish(const std::string& name, std::string_view file,
                    std::vector<RunTimeLaunch::Tiling> grid) const;

  Source source;

 private:
  void load_epilogue_operands();

  const Kernel& kernel_;
  const Hardware& hardware_;
  const int threads_;
  ExprWriter epilogue_;
};

}  // namespace graphrun::codegen::cuda
