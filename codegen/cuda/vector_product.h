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
  /// A block takes tiles of `tile_rows` by `tile_columns`.
  VectorProductWriter(const Kernel& product, const Hardware& hardware, int threads, int64_t tile_rows,
                      int64_t tile_columns);

  /// Whether its weights may be fetched before the previous kernel has ended.
  bool has_constant_weights() const;

  /// What differs between the two, as source.
  struct Calls {
    std::function<void()> declare;                                 // `product`
    std::string fetch;                                             // starts the loads of its tile
    std::function<std::string(const std::string& rows)> multiply;  // given the pointer to the rows
    std::string is_live;                                           // whether the thread has a result
  };

  CudaKernel write(const std::string& name, std::string_view file, const Calls& calls);

  Source source;

 private:
  void start_epilogue(const std::string& is_live);
  void finish_epilogue();
  void take_tiles(const Calls& calls);
  void run_prologue();

  const Kernel& kernel_;
  const Hardware& hardware_;
  const int threads_;
  const int64_t tile_rows_;
  const int64_t tile_columns_;
  const int64_t tiles_per_block_;
  ExprWriter epilogue_;
};

}  // namespace graphrun::codegen::cuda
