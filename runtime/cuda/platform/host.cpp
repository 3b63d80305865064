#include "runtime/cuda/platform/host.h"

#include <glob.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "graph/error.h"

namespace graphrun::cuda {
namespace {

std::optional<codegen::cuda::Hardware> card_named(const std::string& word) {
  constexpr std::string_view kPrefix = "as-sm";
  if (!word.starts_with(kPrefix)) return std::nullopt;
  int capability = 0;
  const char* const end = word.data() + word.size();
  const bool is_number = std::from_chars(word.data() + kPrefix.size(), end, capability).ptr == end;
  return is_number ? codegen::cuda::typical_card(capability) : std::nullopt;
}

}  // namespace

Host Host::current() {
  Host host;
  for (char** entry = environ; entry && *entry; ++entry) {
    if (const char* equals = std::strchr(*entry, '=')) {
      host.variables.emplace(std::string(*entry, equals - *entry), equals + 1);
    }
  }
  return host;
}

std::optional<std::string> Host::variable(const std::string& name) const {
  const auto found = variables.find(name);
  return found == variables.end() ? std::nullopt : std::optional(found->second);
}

std::vector<std::string> Host::path_list(const std::string& name) const {
  return split(variable(name).value_or(""), ':');
}

PlatformOptions Host::options() const {
  PlatformOptions options;
  const std::map<std::string, bool*> flags = {{"only-path", &options.only_path},
                                              {"no-cublas", &options.no_cublas},
                                              {"no-cudnn", &options.no_cudnn},
                                              {"prefer-libraries", &options.prefer_libraries},
                                              {"ptx", &options.ptx}};
  for (const std::string& word : split(variable("GRAPHRUN_CUDA_OPTIONS").value_or(""), ',')) {
    if (const auto card = card_named(word)) {
      options.imitated_card = card;
      options.ptx = true;
      continue;
    }
    if (!flags.contains(word)) {
      fail_argument(
          "GRAPHRUN_CUDA_OPTIONS: {} is none of only-path, no-cublas, no-cudnn, prefer-libraries, ptx, and "
          "as-smN for N of 50, 61, 70, 75, 80, 86, 89, 90 or 120",
          quote(word));
    }
    *flags.at(word) = true;
  }
  return options;
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> pieces;
  for (size_t begin = 0; begin < text.size();) {
    const size_t end = std::min(text.find(separator, begin), text.size());
    if (end > begin) pieces.emplace_back(text.substr(begin, end - begin));
    begin = end + 1;
  }
  return pieces;
}

bool path_exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

std::string read_text(const std::string& path) {
  std::string text;
  if (std::FILE* file = std::fopen(path.c_str(), "re")) {
    char block[4096];
    while (const size_t size = std::fread(block, 1, sizeof block, file)) text.append(block, size);
    std::fclose(file);
  }
  return text;
}

std::string real_path(const std::string& path) {
  char resolved[PATH_MAX];
  return realpath(path.c_str(), resolved) ? resolved : path;
}

std::string folder_of(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == path.npos ? "." : path.substr(0, slash);
}

std::string file_name_of(const std::string& path) { return path.substr(path.rfind('/') + 1); }

std::vector<std::string> matching_paths(const std::string& folder, const std::string& pattern) {
  std::string escaped;
  for (const char letter : folder) {
    if (std::strchr("*?[]{}\\", letter)) escaped += '\\';
    escaped += letter;
  }
  std::vector<std::string> paths;
  glob_t matches{};
  if (glob((escaped + pattern).c_str(), GLOB_BRACE | GLOB_NOSORT, nullptr, &matches) == 0) {
    paths.assign(matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
  }
  globfree(&matches);
  std::sort(paths.begin(), paths.end(),
            [](const std::string& a, const std::string& b) { return strverscmp(a.c_str(), b.c_str()) > 0; });
  return paths;
}

}  // namespace graphrun::cuda
