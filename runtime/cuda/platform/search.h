// Where NVIDIA's libraries lie on this machine. Nothing is loaded or judged here.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/cuda/platform/host.h"

namespace graphrun::cuda {

enum class LibraryKind { Driver, Nvrtc, CublasLt, Cudnn };

/// In the order of the search.
enum class Origin { Process, CudaPath, Pip, Conda, Toolkit, System, JavaCpp };

std::string to_string(LibraryKind kind);
std::string to_string(Origin origin);

struct SearchFolder {
  std::string path;
  Origin origin = Origin::System;
};

struct LibraryFile {
  LibraryKind kind = LibraryKind::Driver;
  std::string path;
  int major = 0;  // from the file's name
  Origin origin = Origin::System;
};

/// What a file is, going by its name.
std::optional<LibraryFile> recognize_library(const std::string& path, Origin origin);

/// Those that exist, in order and each once. GRAPHRUN_CUDA_PATH's are listed even if they do not.
std::vector<SearchFolder> search_folders(const Host& host);

/// Those already in the process, then those in `folders`; each file once, however many links lead to it.
std::vector<LibraryFile> find_libraries(const std::vector<SearchFolder>& folders);

}  // namespace graphrun::cuda
