#include "runtime/cuda/platform/search.h"

#include <fnmatch.h>

#include <algorithm>
#include <cstdlib>
#include <set>

#include "runtime/cuda/platform/shared_library.h"

namespace graphrun::cuda {
namespace {

class FolderSearch {
 public:
  explicit FolderSearch(const Host& host) : host_(host) {}

  std::vector<SearchFolder> run() {
    add_cuda_path();
    add_pip();
    add_conda();
    add_toolkits();
    add_system();
    add_javacpp();
    return std::move(folders_);
  }

 private:
  void add(Origin origin, const std::string& base, const std::string& pattern) {
    for (const std::string& path : matching_paths(base, pattern)) {
      if (path_exists(path) && seen_.insert(real_path(path)).second) folders_.push_back({path, origin});
    }
  }

  // A relative entry would let whoever can write to the working folder supply a library.
  std::vector<std::string> absolute_paths(const std::string& variable) const {
    std::vector<std::string> paths = host_.path_list(variable);
    std::erase_if(paths, [](const std::string& path) { return !path.starts_with('/'); });
    return paths;
  }

  // The installations whose bin folder is on PATH and holds `program`.
  std::vector<std::string> prefixes_of(const std::string& program, bool follow_links) const {
    std::vector<std::string> prefixes;
    for (std::string folder : absolute_paths("PATH")) {
      while (folder.ends_with('/')) folder.pop_back();
      const std::string path = folder + "/" + program;
      if (path_exists(path)) prefixes.push_back(folder_of(folder_of(follow_links ? real_path(path) : path)));
    }
    return prefixes;
  }

  void add_wheels(Origin origin, const std::string& base, const std::string& site_packages) {
    add(origin, base, site_packages + "/nvidia/{cu[0-9]*,cuda_nvrtc,cublas,cudnn}/lib");
    add(origin, base, site_packages + "/torch/lib");
  }

  void add_python(Origin origin, const std::string& prefix) {
    add_wheels(origin, prefix, "/lib{,64}/python3*/{site,dist}-packages");
  }

  void add_toolkit(Origin origin, const std::string& base, const std::string& pattern = "") {
    add(origin, base, pattern + "/{lib64,targets/*-linux/lib}");
  }

  // An entry is a folder of libraries, or the top of a toolkit, an environment or a site-packages folder.
  void add_cuda_path() {
    for (const std::string& entry : host_.path_list("GRAPHRUN_CUDA_PATH")) {
      const std::string path = real_path(entry);
      if (seen_.insert(path).second) folders_.push_back({path, Origin::CudaPath});
      add_wheels(Origin::CudaPath, path, "");
      add_python(Origin::CudaPath, path);
      add_toolkit(Origin::CudaPath, path);
      add(Origin::CudaPath, path, "/lib");
    }
  }

  void add_pip() {
    for (const std::string& prefix : absolute_paths("VIRTUAL_ENV")) add_python(Origin::Pip, prefix);
    for (const std::string& folder : absolute_paths("PYTHONPATH")) add_wheels(Origin::Pip, folder, "");
    for (const std::string& prefix : absolute_paths("CONDA_PREFIX")) add_python(Origin::Pip, prefix);
    // A Python that has loaded us need not be on PATH, but its extension modules show where it lives.
    for (const std::string& path : loaded_library_paths()) {
      const size_t end = path.find("-packages/");
      if (end != path.npos) add_wheels(Origin::Pip, path.substr(0, end) + "-packages", "");
    }
    for (const std::string& prefix : prefixes_of("python3", /*follow_links=*/false)) {
      add_python(Origin::Pip, prefix);
    }
    for (const std::string& home : absolute_paths("HOME")) {
      add_python(Origin::Pip, home + "/.local");
      add_python(Origin::Pip, home + "/.local/share/graphrun");  // where tools/setup.sh puts them
    }
    add_python(Origin::Pip, host_.root + "/usr/local");
    add_python(Origin::Pip, host_.root + "/usr");
  }

  void add_conda() {
    for (const std::string& prefix : absolute_paths("CONDA_PREFIX")) {
      add(Origin::Conda, prefix, "/lib");
      add_toolkit(Origin::Conda, prefix);
    }
  }

  void add_toolkits() {
    for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
      for (const std::string& prefix : absolute_paths(variable)) add_toolkit(Origin::Toolkit, prefix);
    }
    for (const std::string& prefix : prefixes_of("nvcc", /*follow_links=*/true)) {
      add_toolkit(Origin::Toolkit, prefix);
    }
    for (const char* pattern : {"/usr/local/cuda", "/usr/local/cuda-*", "/opt/cuda"}) {
      add_toolkit(Origin::Toolkit, host_.root, pattern);
    }
  }

  void add_system() {
    add(Origin::System, host_.root, "/usr/lib/wsl/lib");
    for (const std::string& folder : absolute_paths("LD_LIBRARY_PATH")) add(Origin::System, folder, "");
    std::vector<std::string> lists = matching_paths(host_.root, "/etc/ld.so.conf{,.d/*.conf}");
    std::sort(lists.begin(), lists.end());
    for (const std::string& list : lists) {
      for (const std::string& line : split(read_text(list), '\n')) {
        if (line.starts_with('/'))
          add(Origin::System, host_.root + line.substr(0, line.find_first_of(" \t#")), "");
      }
    }
    for (const char* pattern :
         {"/usr/lib/*64-linux-gnu", "/usr/lib/*64-linux-gnu/nvidia/current", "/usr/lib64", "/usr/lib",
          "/usr/local/nvidia/lib64", "/run/opengl-driver/lib"}) {
      add(Origin::System, host_.root, pattern);
    }
  }

  void add_javacpp() {
    for (const std::string& home : absolute_paths("HOME")) {
      add(Origin::JavaCpp, home, "/.javacpp/cache/cuda-*/org/bytedeco/cuda/linux-*");
    }
  }

  const Host& host_;
  std::vector<SearchFolder> folders_;
  std::set<std::string> seen_;
};

}  // namespace

std::string to_string(LibraryKind kind) {
  constexpr const char* kNames[] = {"driver", "NVRTC", "cuBLASLt", "cuDNN"};
  return kNames[static_cast<int>(kind)];
}

std::string to_string(Origin origin) {
  constexpr const char* kNames[] = {
      "already loaded", "GRAPHRUN_CUDA_PATH", "pip", "conda", "toolkit", "system", "JavaCPP"};
  return kNames[static_cast<int>(origin)];
}

std::optional<LibraryFile> recognize_library(const std::string& path, Origin origin) {
  constexpr std::pair<const char*, LibraryKind> kPatterns[] = {
      {"libcuda.so.[0-9]*", LibraryKind::Driver},
      {"libnvrtc.so.[0-9]*", LibraryKind::Nvrtc},
      {"libnvrtc-[0-9a-f][0-9a-f]??????.so.[0-9]*", LibraryKind::Nvrtc},  // hashed, in older PyTorch wheels
      {"libcublasLt.so.[0-9]*", LibraryKind::CublasLt},
      {"libcudnn.so.[0-9]*", LibraryKind::Cudnn}};
  const std::string name = file_name_of(path);
  for (const auto& [pattern, kind] : kPatterns) {
    if (fnmatch(pattern, name.c_str(), 0) != 0) continue;
    const int major = std::atoi(name.substr(name.find(".so.") + 4, 4).c_str());
    return LibraryFile{.kind = kind, .path = path, .major = major, .origin = origin};
  }
  return std::nullopt;
}

std::vector<SearchFolder> search_folders(const Host& host) { return FolderSearch(host).run(); }

std::vector<LibraryFile> find_libraries(const std::vector<SearchFolder>& folders) {
  std::vector<LibraryFile> files;
  std::set<std::string> seen;
  const auto consider = [&](const std::string& path, Origin origin) {
    const std::optional<LibraryFile> file = recognize_library(path, origin);
    if (file && seen.insert(real_path(path)).second) files.push_back(*file);
  };
  for (const std::string& path : loaded_library_paths()) consider(path, Origin::Process);
  for (const SearchFolder& folder : folders) {
    std::vector<std::string> paths = matching_paths(folder.path, "/lib[cn][uv]*.so.*");
    // Of several links to one file, the shortest comes first: the name by which other libraries ask for it.
    std::sort(paths.begin(), paths.end());
    for (const std::string& path : paths) consider(path, folder.origin);
  }
  return files;
}

}  // namespace graphrun::cuda
