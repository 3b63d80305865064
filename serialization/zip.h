// Zip archives, zip64 included, with stored and deflated entries.
//
// Built directly on zlib, because Debian 12's minizip 1.1 ignores zip64 sizes and offsets on 64-bit systems.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "serialization/bytes.h"

namespace graphrun {

/// The most that the entries of one archive may add up to.
inline constexpr uint64_t kMostUnpackedBytes = uint64_t{64} << 30;

bool is_zip(const SharedBytes& bytes);

class ZipReader {
 public:
  struct Entry {
    std::string name;
    uint64_t size = 0;  // unpacked
    uint64_t packed_size = 0;
    uint64_t header_offset = 0;
    uint32_t crc = 0;
    uint16_t method = 0;
    bool encrypted = false;
  };

  /// Reads the directory. Fails if it is damaged or claims more than the limit or than deflate can hold.
  explicit ZipReader(SharedBytes archive);

  /// Files only, in the order of the directory.
  const std::vector<Entry>& entries() const { return entries_; }
  const Entry* find(std::string_view name) const;

  /// Checks the CRC. A stored entry shares the archive's bytes. Errors name the entry.
  SharedBytes read(const Entry& entry) const;
  SharedBytes read(std::string_view name) const;

  /// Unpacks no more than it takes to tell.
  bool starts_with(const Entry& entry, std::string_view prefix) const;

 private:
  SharedBytes archive_;
  std::vector<Entry> entries_;
};

/// The contents are the pieces one after another, so that large ones need not be copied together.
struct ZipMember {
  std::string name;
  std::vector<std::string_view> pieces;
};

enum class ZipMethod { Store, Deflate };

/// Writes an AtomicFile. The same members give the same bytes.
void write_zip(const std::filesystem::path& path, const std::vector<ZipMember>& members,
               ZipMethod method = ZipMethod::Store);

}  // namespace graphrun
