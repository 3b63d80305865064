#pragma once

#include <compare>
#include <string>

namespace graphrun::cuda {

/// A release of CUDA or of one of its libraries.
struct Version {
  int major = 0;
  int minor = 0;

  auto operator<=>(const Version&) const = default;
};

/// "12.9"
inline std::string to_string(Version version) {
  return std::to_string(version.major) + "." + std::to_string(version.minor);
}

/// A compute capability is held as in the name of its target: 86 for 8.6, 120 for 12.0.
inline constexpr int kOldestCapability = 50;

/// "8.6"
inline std::string capability_text(int capability) { return to_string({capability / 10, capability % 10}); }

}  // namespace graphrun::cuda
