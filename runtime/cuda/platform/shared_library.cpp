#include "runtime/cuda/platform/shared_library.h"

#include <dlfcn.h>
#include <link.h>

#include "graph/error.h"

namespace graphrun::cuda {

SharedLibrary::SharedLibrary(const std::string& path) : handle_(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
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
