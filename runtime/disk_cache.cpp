// An entry is the file <folder>/<shard>/<key>: a checksum of the key and the bytes, then the bytes. Files
// appear by rename, so processes need no locks. Each shard is bounded on its own, so that a store has to list
// only a small part of the cache.
#include "runtime/disk_cache.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <fstream>
#include <vector>

#include "graph/log.h"
#include "serialization/atomic_file.h"

namespace graphrun {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kCacheShards = 64;
constexpr uint64_t kShardBytes = 16 << 20;  // 1 GiB in all
constexpr uint64_t kDiskBlockBytes = 4096;  // what even the smallest file occupies

/// Listing a full shard takes longer than compiling a small kernel, so that is done about once for this many
/// bytes stored. The key serves as the random number.
constexpr uint64_t kBytesBetweenTrims = kShardBytes / 64;

/// Empty if the environment names none. A set-user-id program has none, since entries hold machine code.
fs::path cache_folder() {
  const auto variable = [](const char* name) {
    const char* value = ::secure_getenv(name);
    return fs::path(value != nullptr ? value : "");
  };
  if (fs::path folder = variable("GRAPHRUN_CACHE_DIR"); !folder.empty()) return folder;
  if (const fs::path base = variable("XDG_CACHE_HOME"); base.is_absolute()) return base / "graphrun";
  if (const fs::path home = variable("HOME"); home.is_absolute()) return home / ".cache" / "graphrun";
  return {};
}

fs::path entry_path(const fs::path& folder, Hash key) {
  return folder / format("{:02x}", key.low % kCacheShards) / to_string(key);
}

Hash entry_checksum(Hash key, std::string_view bytes) { return combine(key, hash_text(bytes)); }

/// The folder may be one that the user keeps other files in, and those are never removed.
bool is_entry_name(const std::string& name) {
  return name.size() == 2 * sizeof(Hash) && name.find_first_not_of("0123456789abcdef") == std::string::npos;
}

/// Removes the least recently used entries that do not fit. Other processes may be doing the same.
void trim_shard(const fs::path& shard) {
  struct Entry {
    fs::path path;
    int64_t used_at;
    uint64_t bytes;
  };
  std::vector<Entry> entries;
  for (const fs::path& path : fs::directory_iterator(shard)) {
    struct stat status{};
    if (!is_entry_name(path.filename()) || ::lstat(path.c_str(), &status) != 0) continue;
    entries.push_back({path, status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec,
                       std::max<uint64_t>(status.st_size, kDiskBlockBytes)});
  }
  std::ranges::sort(entries, std::ranges::greater(), &Entry::used_at);
  uint64_t total = 0;
  for (const Entry& entry : entries) {
    total += entry.bytes;
    std::error_code ignored;
    if (total > kShardBytes) fs::remove(entry.path, ignored);
  }
}

}  // namespace

std::optional<std::string> load_from_disk_cache(Hash key) {
  const fs::path folder = cache_folder();
  if (folder.empty()) return std::nullopt;
  const fs::path path = entry_path(folder, key);
  std::error_code error;
  const uint64_t size = fs::file_size(path, error);
  if (error) return std::nullopt;

  if (size >= sizeof(Hash) && size <= kShardBytes) {
    Hash checksum;
    std::string bytes(size - sizeof(Hash), '\0');
    std::ifstream file(path, std::ios::binary);
    file.read(reinterpret_cast<char*>(&checksum), sizeof(Hash)).read(bytes.data(), std::ssize(bytes));
    if (file && checksum == entry_checksum(key, bytes)) {
      ::utimensat(AT_FDCWD, path.c_str(), nullptr, 0);  // marks it as used, unless the cache is read-only
      return bytes;
    }
  }
  log_debug("disk cache: {} is damaged or unreadable", escape(path.string()));
  return std::nullopt;
}

void store_in_disk_cache(Hash key, std::string_view bytes) {
  const fs::path folder = cache_folder();
  if (folder.empty() || sizeof(Hash) + bytes.size() > kShardBytes) return;
  try {
    const fs::path path = entry_path(folder, key);
    fs::create_directories(path.parent_path());
    const Hash checksum = entry_checksum(key, bytes);
    AtomicFile file(path);
    file.write({reinterpret_cast<const char*>(&checksum), sizeof(Hash)});
    file.write(bytes);
    file.commit(/*durable=*/false);  // the checksum catches what a power cut leaves
    if (key.high % kBytesBetweenTrims < bytes.size() + kDiskBlockBytes) trim_shard(path.parent_path());
  } catch (const std::exception& error) {
    log_debug("disk cache: {}", error.what());
  }
}

std::string cached_on_disk(Hash key, const std::function<std::string()>& make) {
  if (std::optional<std::string> found = load_from_disk_cache(key)) return *std::move(found);
  std::string made = make();
  store_in_disk_cache(key, made);
  return made;
}

}  // namespace graphrun
