// CUDA C++ to loadable code, through NVRTC.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/cuda/platform/target.h"

namespace graphrun::cuda {

struct Nvrtc;

/// Cheap to copy; any thread may use it. Arithmetic keeps to IEEE 754: subnormals are kept and division and
/// square root are exact. A product and a sum may be contracted into one FMA.
class Compiler {
 public:
  Compiler(std::shared_ptr<const Nvrtc> nvrtc, Architecture target);

  /// A compiler that needs neither driver nor GPU, from the first NVRTC found that offers `target`.
  static std::optional<Compiler> find(Architecture target);

  /// The capabilities that the first NVRTC found offers, ascending. Empty if there is no NVRTC.
  static std::vector<int> offered_capabilities();

  Architecture target() const { return target_; }
  Version version() const;

  /// Whether it compiles for sm_90a, which adds wgmma to sm_90 and runs on nothing newer.
  bool has_warpgroups() const;

  /// Differs whenever the same source could compile to other code: NVRTC's build, the target, the options.
  const std::string& identity() const { return identity_; }

  /// An image for Gpu::load_module: a CUBIN, or PTX text. `source` can include no header. Fails with
  /// Internal and NVRTC's log if the source is at fault.
  std::string compile(const std::string& source) const;

 private:
  std::shared_ptr<const Nvrtc> nvrtc_;
  Architecture target_;
  std::vector<std::string> options_;
  std::string identity_;
};

}  // namespace graphrun::cuda
