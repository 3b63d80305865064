// A changed byte in a zip archive only ever fails its checksum. So most mutations of one change a member and
// pack the archive again.
#include <algorithm>
#include <cstring>
#include <random>

#include "serialization/zip.h"
#include "tests/support/temporary_folder.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t capacity);

namespace graphrun::test {
namespace {

constexpr size_t kRoomToGrow = 64;

SharedBytes with_mutated_member(const ZipReader& archive, size_t chosen) {
  static const TemporaryFolder folder;
  std::vector<std::string> contents;
  for (const ZipReader::Entry& entry : archive.entries()) contents.emplace_back(archive.read(entry).view());
  std::string& changed = contents[chosen];
  const size_t size = changed.size();
  changed.resize(size + kRoomToGrow);
  changed.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(changed.data()), size, changed.size()));
  std::vector<ZipMember> members;
  for (const ZipReader::Entry& entry : archive.entries())
    members.push_back({entry.name, {contents[members.size()]}});
  write_zip(folder / "mutant", members);
  return SharedBytes::map_file(folder / "mutant");
}

}  // namespace
}  // namespace graphrun::test

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity, unsigned seed) {
  using namespace graphrun;
  std::minstd_rand choose(seed);
  const SharedBytes bytes({reinterpret_cast<const char*>(data), size}, nullptr);
  if (!is_zip(bytes) || choose() % 8 == 0) return LLVMFuzzerMutate(data, size, capacity);
  try {
    const ZipReader archive(bytes);
    if (archive.entries().empty()) return LLVMFuzzerMutate(data, size, capacity);
    const SharedBytes mutant = test::with_mutated_member(archive, choose() % archive.entries().size());
    if (mutant.size() > capacity) return LLVMFuzzerMutate(data, size, capacity);
    std::memcpy(data, mutant.data(), mutant.size());
    return mutant.size();
  } catch (const Error&) {
    return LLVMFuzzerMutate(data, size, capacity);
  }
}
