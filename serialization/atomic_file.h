#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

namespace graphrun {

/// A file that appears whole or not at all. Until commit(), the destination keeps its old contents, and on
/// most file systems the new ones have no name, so that even a killed process leaves nothing behind. A
/// destination that is a device or a pipe is written directly. Errors name the path.
class AtomicFile {
 public:
  explicit AtomicFile(const std::filesystem::path& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view bytes);
  uint64_t position() const { return position_; }

  /// `durable` also waits for the disk, so that a power cut cannot leave an incomplete file.
  void commit(bool durable = true);

 private:
  [[noreturn]] void fail_to_write() const;

  std::filesystem::path path_;       // as given
  std::filesystem::path target_;     // past any symbolic link; empty when writing directly
  std::filesystem::path temporary_;  // the name of the new contents, once they have one
  int descriptor_ = -1;
  uint64_t position_ = 0;
};

/// Writes a whole AtomicFile.
void write_file(const std::filesystem::path& path, std::string_view bytes);

}  // namespace graphrun
