// The machine's files and environment, as a value that a test can replace with a folder tree.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/cuda/hardware.h"

namespace graphrun::cuda {

/// The words of GRAPHRUN_CUDA_OPTIONS.
struct PlatformOptions {
  bool only_path = false;  // take no library but the driver from outside GRAPHRUN_CUDA_PATH
  bool no_cublas = false;
  bool no_cudnn = false;
  bool prefer_libraries = false;
  bool ptx = false;
  std::optional<codegen::cuda::Hardware> imitated_card;  // as-sm86; it implies `ptx`
};

struct Host {
  std::string root;  // goes before well-known paths such as /usr and /proc; empty on the real machine
  std::map<std::string, std::string> variables;

  static Host current();

  std::optional<std::string> variable(const std::string& name) const;

  /// The entries of a variable like PATH.
  std::vector<std::string> path_list(const std::string& name) const;

  /// Fails with InvalidArgument on a word that it does not know.
  PlatformOptions options() const;
};

/// The non-empty pieces of `text` between separators.
std::vector<std::string> split(std::string_view text, char separator);

inline bool mentions(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }

// None of these fails: what cannot be read is not there.

bool path_exists(const std::string& path);
std::string read_text(const std::string& path);

/// With links followed.
std::string real_path(const std::string& path);
std::string folder_of(const std::string& path);
std::string file_name_of(const std::string& path);

/// The existing paths made of `folder` and a shell pattern such as "/python3*/lib", higher versions first.
std::vector<std::string> matching_paths(const std::string& folder, const std::string& pattern);

}  // namespace graphrun::cuda
