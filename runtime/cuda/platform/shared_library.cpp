#include "runtime/cuda/platform/shared_library.h"

#include <dlfcn.h>
#include <link.h>

#include <cstdint>
#include <fstream>

#include "graph/error.h"

namespace graphrun::cuda {
namespace {

// The loader maps a file without looking at its length, and dies of SIGBUS on one whose download was cut
// short.
bool is_truncated(const std::string& path) {
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  const uint64_t size = file.tellg();
  ElfW(Ehdr) header{};
  file.seekg(0).read(reinterpret_cast<char*>(&header), sizeof header);
  if (!file || header.e_ident[EI_CLASS] != ELFCLASS64) return false;  // the loader says what it is instead
  file.seekg(header.e_phoff);
  for (int k = 0; k < header.e_phnum; ++k) {
    ElfW(Phdr) segment{};
    file.read(reinterpret_cast<char*>(&segment), sizeof segment);
    if (segment.p_offset + segment.p_filesz > size) return true;
  }
  return false;
}

}  // namespace

SharedLibrary::SharedLibrary(const std::string& path) {
  const bool is_bare_name = path.find('/') == path.npos;
  if (!is_bare_name && is_truncated(path)) fail(ErrorKind::DeviceUnavailable, "the file is cut short");
  handle_ = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle_) return;
  std::string reason = dlerror();
  if (reason.starts_with(path + ": ")) reason.erase(0, path.size() + 2);
  fail(ErrorKind::DeviceUnavailable, "it does not load: {}", escape(reason));
}

std::string SharedLibrary::path() const {
  link_map* map = nullptr;
  return dlinfo(handle_, RTLD_DI_LINKMAP, &map) == 0 ? map->l_name : "";
}

void SharedLibrary::close() {
  dlclose(handle_);
  handle_ = nullptr;
}

void* SharedLibrary::find(const char* symbol, bool required) const {
  void* address = dlsym(handle_, symbol);
  if (!address && required) fail(ErrorKind::DeviceUnavailable, "it lacks the function {}", symbol);
  return address;
}

std::vector<std::string> loaded_library_paths() {
  std::vector<std::string> paths;
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void* list) {
        static_cast<std::vector<std::string>*>(list)->emplace_back(library->dlpi_name);
        return 0;
      },
      &paths);
  return paths;
}

}  // namespace graphrun::cuda
