// A GPU, with the driver, the compiler and the libraries that were chosen for it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "codegen/cuda/hardware.h"
#include "runtime/cuda/platform/compiler.h"
#include "runtime/cuda/platform/convolution.h"
#include "runtime/cuda/platform/driver.h"
#include "runtime/cuda/platform/gpu_facts.h"
#include "runtime/cuda/platform/matmul.h"

namespace graphrun::cuda {

/// Any thread may use it. It lives, and keeps its libraries loaded, until the process ends.
class Gpu {
 public:
  /// Opens the GPU on first use. Fails with DeviceUnavailable, giving the cause and the remedy.
  static const Gpu& open(int ordinal);

  virtual const GpuFacts& facts() const = 0;
  virtual const Driver& driver() const = 0;

  /// The newest CUDA release that the driver supports.
  virtual Version driver_version() const = 0;

  /// The primary context, which is shared with any other user of CUDA in the process.
  virtual CUcontext context() const = 0;

  virtual const Compiler& compiler() const = 0;

  /// cuModuleLoadData on the compiler's output, with the context current. Fails with DeviceUnavailable and a
  /// remedy if the driver cannot read that kind of code.
  virtual CUmodule load_module(const std::string& image) const = 0;

  /// Each is opened on first use, which takes a tenth of a second or more, and is null, after one warning,
  /// if it is absent or broken.
  virtual const MatmulLibrary* cublas() const = 0;
  virtual const ConvolutionLibrary* cudnn() const = 0;

  /// Whether the user wants them even for products on which generated kernels are likely faster.
  virtual bool prefers_libraries() const = 0;

  /// The card that the user wants kernels scheduled and compiled for, to test its code on this one.
  virtual std::optional<codegen::cuda::Hardware> imitated_card() const = 0;

  /// One line on the GPU, the driver, the compiler and the libraries. One not yet opened shows its major
  /// version.
  virtual std::string description() const = 0;

 protected:
  ~Gpu() = default;
};

/// Makes the GPU's context current on this thread, and puts back the one before it.
class ContextGuard {
 public:
  explicit ContextGuard(const Gpu& gpu);
  ~ContextGuard();
  ContextGuard(const ContextGuard&) = delete;
  ContextGuard& operator=(const ContextGuard&) = delete;

 private:
  const Driver& driver_;
  bool pushed_ = false;
};

}  // namespace graphrun::cuda
