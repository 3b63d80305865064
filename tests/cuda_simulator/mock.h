// What every mock library needs: its settings, and a way to export C functions.
#pragma once

#include <dlfcn.h>

#include <cstdlib>
#include <fstream>
#include <sstream>
#include <string>

#define MOCK_API extern "C" __attribute__((visibility("default")))

namespace graphrun::simulator {

/// The file that this code was loaded from.
inline std::string own_path() {
  Dl_info info{};
  dladdr(reinterpret_cast<void*>(&own_path), &info);
  return info.dli_fname;
}

/// The value of the word "key=value" in the file settings-<this library> beside it, else in
/// GRAPHRUN_SIMULATOR.
inline std::string text_setting(const std::string& key, const std::string& fallback) {
  static const std::string settings = [] {
    std::string line;
    std::string path = own_path();
    std::getline(std::ifstream(path.insert(path.rfind('/') + 1, "settings-")), line);
    const char* variable = std::getenv("GRAPHRUN_SIMULATOR");
    return line + " " + (variable ? variable : "");
  }();
  std::istringstream words(settings);
  for (std::string word; words >> word;) {
    if (word.starts_with(key + "=")) return word.substr(key.size() + 1);
  }
  return fallback;
}

inline long long setting(const std::string& key, long long fallback) {
  return std::stoll(text_setting(key, std::to_string(fallback)));
}

}  // namespace graphrun::simulator
