#pragma once

#include <string>
#include <vector>

namespace graphrun::cuda {

/// A library opened with private symbols. It stays loaded: NVIDIA's leave threads and exit handlers behind.
class SharedLibrary {
 public:
  /// Takes a path, or a bare name for the system's loader. Fails with DeviceUnavailable, in the loader's
  /// words.
  explicit SharedLibrary(const std::string& path);

  /// The file that was opened.
  std::string path() const;

  /// Fails with DeviceUnavailable if the library lacks `symbol`.
  template <class Function>
  void bind(Function*& function, const char* symbol) const {
    function = reinterpret_cast<Function*>(find(symbol, /*required=*/true));
  }

  template <class Function>
  void bind_if_present(Function*& function, const char* symbol) const {
    function = reinterpret_cast<Function*>(find(symbol, /*required=*/false));
  }

  /// Frees the name of a library that proved useless, so that others do not bind to it.
  void close();

 private:
  void* find(const char* symbol, bool required) const;

  void* handle_;
};

/// The paths of the libraries in this process.
std::vector<std::string> loaded_library_paths();

}  // namespace graphrun::cuda
