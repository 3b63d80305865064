#include <gtest/gtest.h>
#include <sys/resource.h>

#include <csignal>
#include <filesystem>
#include <iterator>
#include <string>

#include "serialization/atomic_file.h"
#include "serialization/bytes.h"
#include "serialization/zip.h"
#include "tests/support/errors.h"
#include "tests/support/temporary_folder.h"

namespace graphrun::test {
namespace {

std::string contents_of(const std::filesystem::path& path) {
  return std::string(SharedBytes::map_file(path).view());
}

int64_t files_in(const TemporaryFolder& folder) {
  return std::distance(std::filesystem::directory_iterator(folder.path()), {});
}

TEST(Bytes, ReadsBigEndianFieldsAndStopsAtTheEnd) {
  ByteReader reader(SharedBytes::copy_of({"\x01\x02\x3f\x80\x00\x00\xff\xfe\x00\x03", 10}), std::endian::big);
  EXPECT_EQ(reader.read<uint16_t>(), 0x0102);
  EXPECT_EQ(reader.read<float>(), 1.0F);
  EXPECT_EQ(reader.read_tensor({DType::I16, {2}}), Tensor::of<int16_t>({2}, {-2, 3}));
  EXPECT_TRUE(fails_with(ErrorKind::InvalidFile, "truncated", [&] { reader.read<uint8_t>(); }));
}

TEST(Bytes, RefusesASliceWhoseEndWrapsAround) {
  EXPECT_TRUE(
      fails_with(ErrorKind::InvalidFile, "truncated", [] { SharedBytes::copy_of("abc").slice(2, ~0ULL); }));
}

TEST(AtomicFile, KeepsTheOldContentsUntilCommitted) {
  const TemporaryFolder folder;
  write_file(folder / "a", "old");
  AtomicFile(folder / "a").write("abandoned");
  EXPECT_EQ(contents_of(folder / "a"), "old");
  write_file(folder / "a", "new");
  EXPECT_EQ(contents_of(folder / "a"), "new");
  EXPECT_EQ(files_in(folder), 1);
}

TEST(AtomicFile, WritesThroughALinkAndKeepsPermissions) {
  const TemporaryFolder folder;
  const auto owner_only = std::filesystem::perms::owner_read | std::filesystem::perms::owner_write;
  write_file(folder / "a", "old");
  std::filesystem::permissions(folder / "a", owner_only);
  std::filesystem::create_symlink(folder / "a", folder / "link");
  write_file(folder / "link", "new");
  EXPECT_EQ(contents_of(folder / "a"), "new");
  EXPECT_EQ(std::filesystem::status(folder / "a").permissions(), owner_only);
}

TEST(AtomicFile, LeavesNothingWhenSpaceRunsOut) {
  const TemporaryFolder folder;
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{1000, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const auto refused = fails_with(ErrorKind::InvalidFile, "a.zip: cannot be written", [&] {
    write_zip(folder / "a.zip", {{"big", {std::string(100'000, 'x')}}});
  });
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  EXPECT_TRUE(refused);
  EXPECT_EQ(files_in(folder), 0);
}

TEST(AtomicFile, NamesAMissingFolder) {
  const TemporaryFolder folder;
  EXPECT_TRUE(fails_with(ErrorKind::InvalidFile, "missing/a: cannot be written: No such file",
                         [&] { write_file(folder / "missing/a", ""); }));
}

TEST(Zip, ReadsBackBothMethods) {
  const TemporaryFolder folder;
  const std::string repeated(100'000, 'x');
  for (const ZipMethod method : {ZipMethod::Store, ZipMethod::Deflate}) {
    write_zip(folder / "a.zip", {{"dir/é", {"ab", repeated}}, {"empty", {}}}, method);
    const ZipReader archive(SharedBytes::map_file(folder / "a.zip"));
    EXPECT_EQ(archive.entries().size(), 2);
    EXPECT_EQ(archive.read("dir/é").view(), "ab" + repeated);
    EXPECT_EQ(archive.read("empty").size(), 0);
    EXPECT_TRUE(fails_with(ErrorKind::InvalidFile, "no entry 'other'", [&] { archive.read("other"); }));
  }
}

TEST(Zip, RefusesDamage) {
  const TemporaryFolder folder;
  write_zip(folder / "a.zip", {{"a", {"payload"}}});
  const std::string sound = contents_of(folder / "a.zip");
  const auto refuses = [](const std::string& bytes, std::string_view why) {
    return fails_with(ErrorKind::InvalidFile, why, [&] { ZipReader(SharedBytes::copy_of(bytes)).read("a"); });
  };
  EXPECT_TRUE(refuses(sound.substr(0, sound.size() / 2), "truncated"));
  EXPECT_TRUE(refuses(std::string(sound).replace(sound.find("payload"), 1, "P"), "checksum"));
  const size_t unpacked_size_field = sound.find("PK\1\2") + 24;
  EXPECT_TRUE(
      refuses(std::string(sound).replace(unpacked_size_field, 4, "\xf0\xff\xff\x7f"), "over the limit"));
}

}  // namespace
}  // namespace graphrun::test
