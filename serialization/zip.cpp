// The records and their fields are those of PKWARE's APPNOTE.TXT, section 4.3.
#include "serialization/zip.h"

#include <zlib.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "graph/error.h"
#include "graph/run_control.h"
#include "serialization/atomic_file.h"

namespace graphrun {
namespace {

constexpr std::string_view kZipLocalHeader = "PK\3\4";
constexpr std::string_view kZipDirectoryEntry = "PK\1\2";
constexpr std::string_view kZipEnd = "PK\5\6";
constexpr std::string_view kZip64End = "PK\6\6";
constexpr std::string_view kZip64Locator = "PK\6\7";
constexpr uint64_t kZipEndSize = 22;
constexpr uint64_t kZip64LocatorSize = 20;
constexpr uint16_t kZip64Extra = 1;
constexpr uint32_t kSeeZip64 = 0xffffffff;  // in place of a size or an offset
constexpr uint16_t kZipStored = 0;
constexpr uint16_t kZipDeflated = 8;
constexpr uint64_t kBestDeflateRatio = 1032;
constexpr uint64_t kLargestZlibStep = uint64_t{1} << 30;  // zlib counts in 32 bits

uint32_t update_crc(uint32_t crc, std::string_view bytes) {
  return bytes.empty() ? crc : crc32_z(crc, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

ByteReader zip_record(const SharedBytes& archive, uint64_t offset, std::string_view signature) {
  if (offset > archive.size() || !archive.view().substr(offset).starts_with(signature)) {
    fail_file("the zip archive is damaged at offset {}", offset);
  }
  return {archive.from(offset + signature.size()), std::endian::little};
}

SharedBytes find_zip_directory(const SharedBytes& archive) {
  constexpr uint64_t kLongestComment = 0xffff;
  const uint64_t tail = archive.size() - std::min(archive.size(), kZipEndSize + kLongestComment);
  const size_t found = archive.view().substr(tail).rfind(kZipEnd);
  if (found == std::string_view::npos) fail_file("the zip archive is truncated: it has no directory");
  const uint64_t end = tail + found;

  if (end >= kZip64LocatorSize && archive.view().substr(end - kZip64LocatorSize).starts_with(kZip64Locator)) {
    ByteReader locator = zip_record(archive, end - kZip64LocatorSize, kZip64Locator);
    locator.skip(4);  // disk
    ByteReader record = zip_record(archive, locator.read<uint64_t>(), kZip64End);
    record.skip(36);  // its size, versions, disks, counts
    const auto size = record.read<uint64_t>();
    return archive.slice(record.read<uint64_t>(), size);
  }
  ByteReader record = zip_record(archive, end, kZipEnd);
  record.skip(8);  // disks, counts
  const auto size = record.read<uint32_t>();
  return archive.slice(record.read<uint32_t>(), size);
}

void read_zip64_extra(ByteReader extras, ZipReader::Entry& entry) {
  while (extras.remaining() >= 4) {
    const auto kind = extras.read<uint16_t>();
    ByteReader extra(extras.read_bytes(extras.read<uint16_t>()), std::endian::little);
    if (kind != kZip64Extra) continue;
    for (uint64_t* field : {&entry.size, &entry.packed_size, &entry.header_offset}) {
      if (*field == kSeeZip64) *field = extra.read<uint64_t>();
    }
  }
}

ZipReader::Entry read_zip_entry(ByteReader& directory) {
  if (directory.read_bytes(4).view() != kZipDirectoryEntry) fail_file("the zip directory is damaged");
  ZipReader::Entry entry;
  directory.skip(4);  // versions
  entry.encrypted = (directory.read<uint16_t>() & 1) != 0;
  entry.method = directory.read<uint16_t>();
  directory.skip(4);  // time
  entry.crc = directory.read<uint32_t>();
  entry.packed_size = directory.read<uint32_t>();
  entry.size = directory.read<uint32_t>();
  const auto name_size = directory.read<uint16_t>();
  const auto extras_size = directory.read<uint16_t>();
  const auto comment_size = directory.read<uint16_t>();
  directory.skip(8);  // disk, attributes
  entry.header_offset = directory.read<uint32_t>();
  entry.name = directory.read_bytes(name_size).view();
  read_zip64_extra({directory.read_bytes(extras_size), std::endian::little}, entry);
  directory.skip(comment_size);
  return entry;
}

/// The first `size` bytes.
SharedBytes inflate_entry(const SharedBytes& packed, uint64_t size) {
  const std::shared_ptr<std::byte> memory = allocate_for_run(static_cast<int64_t>(size));
  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) fail(ErrorKind::OutOfMemory, "out of host memory");
  stream.next_in = const_cast<Bytef*>(packed.data());
  stream.next_out = reinterpret_cast<Bytef*>(memory.get());
  int status = Z_OK;
  while (status == Z_OK) {
    stream.avail_in = std::min(packed.size() - stream.total_in, kLargestZlibStep);
    stream.avail_out = std::min(size - stream.total_out, kLargestZlibStep);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  const bool whole = stream.total_out == size;
  inflateEnd(&stream);
  if (!whole) fail_file("the compressed data is damaged");
  return {{reinterpret_cast<const char*>(memory.get()), size}, memory};
}

SharedBytes unpack_start(const SharedBytes& archive, const ZipReader::Entry& entry, uint64_t size) {
  if (entry.encrypted) fail_unsupported("encrypted zip entries are not supported");
  if (entry.method != kZipStored && entry.method != kZipDeflated) {
    fail_unsupported("zip compression method {} is not supported; use deflate", entry.method);
  }
  ByteReader local = zip_record(archive, entry.header_offset, kZipLocalHeader);
  local.skip(22);  // what the directory says too
  const uint64_t name_size = local.read<uint16_t>();
  local.skip(name_size + local.read<uint16_t>());
  const SharedBytes packed = local.read_bytes(entry.packed_size);
  return entry.method == kZipStored ? packed.slice(0, size) : inflate_entry(packed, size);
}

std::string deflate_pieces(const std::vector<std::string_view>& pieces) {
  z_stream stream{};
  if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, -MAX_WBITS, 8, Z_DEFAULT_STRATEGY) != Z_OK) {
    fail(ErrorKind::OutOfMemory, "out of host memory");
  }
  const std::unique_ptr<z_stream, int (*)(z_stream*)> closer(&stream, deflateEnd);
  std::string packed;
  const auto feed = [&](std::string_view bytes, int flush) {
    stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data()));
    stream.avail_in = bytes.size();
    do {
      Bytef block[1 << 14];
      stream.next_out = block;
      stream.avail_out = sizeof block;
      deflate(&stream, flush);
      packed.append(block, stream.next_out);
    } while (stream.avail_out == 0);
  };
  for (const std::string_view piece : pieces) {
    for (size_t done = 0; done < piece.size(); done += kLargestZlibStep) {
      feed(piece.substr(done, kLargestZlibStep), Z_NO_FLUSH);
    }
  }
  feed({}, Z_FINISH);
  return packed;
}

/// Little-endian fields, each as wide as its type.
template <class... Fields>
std::string zip_fields(Fields... fields) {
  std::string bytes;
  (bytes.append(reinterpret_cast<const char*>(&fields), sizeof fields), ...);
  return bytes;
}

constexpr uint16_t kZip64Version = 45;

/// Writes the member and returns its directory entry. Sizes and offsets always take their zip64 form.
std::string write_zip_member(AtomicFile& file, const ZipMember& member, ZipMethod method) {
  constexpr uint16_t kUtf8Names = 1 << 11;
  constexpr uint32_t kStartOf1980 = 0x21 << 16;
  if (member.name.size() > 0xffff)
    fail_argument("a name of {} bytes is too long for zip", member.name.size());
  uint64_t size = 0;
  uint32_t crc = 0;
  for (const std::string_view piece : member.pieces) {
    size += piece.size();
    crc = update_crc(crc, piece);
  }
  const bool stored = method == ZipMethod::Store;
  const std::string deflated = stored ? "" : deflate_pieces(member.pieces);
  const std::string sizes = zip_fields(size, stored ? size : uint64_t{deflated.size()});
  const std::string common =
      zip_fields(kZip64Version, kUtf8Names, stored ? kZipStored : kZipDeflated, kStartOf1980, crc, kSeeZip64,
                 kSeeZip64, static_cast<uint16_t>(member.name.size()));
  const uint64_t offset = file.position();
  file.write(std::string(kZipLocalHeader) + common + zip_fields(uint16_t{20}) + member.name +
             zip_fields(kZip64Extra, uint16_t{16}) + sizes);
  for (const std::string_view piece : stored ? member.pieces : std::vector<std::string_view>{deflated}) {
    file.write(piece);
  }
  const std::string no_comment_disk_or_attributes(10, '\0');
  return std::string(kZipDirectoryEntry) + zip_fields(kZip64Version) + common + zip_fields(uint16_t{28}) +
         no_comment_disk_or_attributes + zip_fields(kSeeZip64) + member.name +
         zip_fields(kZip64Extra, uint16_t{24}) + sizes + zip_fields(offset);
}

void write_zip_directory(AtomicFile& file, const std::string& directory, uint64_t count) {
  constexpr uint32_t kFirstDisk = 0;
  const uint64_t offset = file.position();
  const uint64_t size = directory.size();
  file.write(directory);
  if (count >= 0xffff || offset + size >= kSeeZip64) {
    file.write(std::string(kZip64End) + zip_fields(uint64_t{44}, kZip64Version, kZip64Version, kFirstDisk,
                                                   kFirstDisk, count, count, size, offset));
    file.write(std::string(kZip64Locator) + zip_fields(kFirstDisk, offset + size, uint32_t{1}));
  }
  const auto short_count = static_cast<uint16_t>(std::min<uint64_t>(count, 0xffff));
  const auto narrow = [](uint64_t field) {
    return static_cast<uint32_t>(std::min<uint64_t>(field, kSeeZip64));
  };
  file.write(std::string(kZipEnd) +
             zip_fields(kFirstDisk, short_count, short_count, narrow(size), narrow(offset), uint16_t{0}));
}

}  // namespace

bool is_zip(const SharedBytes& bytes) {
  return bytes.view().starts_with(kZipLocalHeader) || bytes.view().starts_with(kZipEnd);
}

ZipReader::ZipReader(SharedBytes archive) : archive_(std::move(archive)) {
  // Counted over all entries, since they can overlap.
  uint64_t allowance = std::min(kMostUnpackedBytes, archive_.size() * kBestDeflateRatio);
  ByteReader directory(find_zip_directory(archive_), std::endian::little);
  while (directory.remaining() > 0) {
    Entry entry = read_zip_entry(directory);
    if (entry.size > allowance) {
      fail_file("zip entry {} claims {} bytes, which is over the limit for an archive of {} bytes",
                quote(entry.name), entry.size, archive_.size());
    }
    allowance -= entry.size;
    if (!entry.name.ends_with('/')) entries_.push_back(std::move(entry));
  }
}

const ZipReader::Entry* ZipReader::find(std::string_view name) const {
  const auto found = std::ranges::find(entries_, name, &Entry::name);
  return found == entries_.end() ? nullptr : &*found;
}

SharedBytes ZipReader::read(const Entry& entry) const {
  return with_context("entry " + quote(entry.name), [&] {
    SharedBytes contents = unpack_start(archive_, entry, entry.size);
    if (update_crc(0, contents.view()) != entry.crc) fail_file("it is damaged: the checksum does not match");
    return contents;
  });
}

bool ZipReader::starts_with(const Entry& entry, std::string_view prefix) const {
  return entry.size >= prefix.size() && with_context("entry " + quote(entry.name), [&] {
                                          return unpack_start(archive_, entry, prefix.size());
                                        }).view() == prefix;
}

SharedBytes ZipReader::read(std::string_view name) const {
  const Entry* entry = find(name);
  if (entry == nullptr) fail_file("the zip archive has no entry {}", quote(name));
  return read(*entry);
}

void write_zip(const std::filesystem::path& path, const std::vector<ZipMember>& members, ZipMethod method) {
  AtomicFile file(path);
  std::string directory;
  for (const ZipMember& member : members) directory += write_zip_member(file, member, method);
  write_zip_directory(file, directory, members.size());
  file.commit();
}

}  // namespace graphrun
