// A changed byte in a zip archive only ever fails its checksum, and one in a graph mostly breaks its
// structure. So most mutations of these take the file apart, change a piece, and write it again.
#include <cstring>
#include <optional>

#include "serialization/native/native.h"
#include "serialization/zip.h"
#include "tests/fuzz/graph_mutation.h"
#include "tests/support/temporary_folder.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t capacity);

namespace graphrun::test {
namespace {

constexpr size_t kRoomToGrow = 64;

const std::filesystem::path& mutant_path() {
  static const TemporaryFolder folder;
  static const std::filesystem::path path = folder / "mutant";
  return path;
}

SharedBytes with_mutated_member(const ZipReader& archive, Dice& dice) {
  std::vector<std::string> contents;
  for (const ZipReader::Entry& entry : archive.entries()) contents.emplace_back(archive.read(entry).view());
  if (contents.empty()) contents.emplace_back();
  std::string& changed = contents[dice.below(std::ssize(contents))];
  const size_t size = changed.size();
  changed.resize(size + kRoomToGrow);
  changed.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(changed.data()), size, changed.size()));
  std::vector<ZipMember> members;
  for (const ZipReader::Entry& entry : archive.entries())
    members.push_back({entry.name, {contents[members.size()]}});
  write_zip(mutant_path(), members, ZipMethod::Deflate);
  return SharedBytes::map_file(mutant_path());
}

SharedBytes with_mutated_node(Graph graph, Dice& dice) {
  mutate_graph(graph, dice);
  AtomicFile file(mutant_path());
  write_native_model(graph, file);
  file.commit(/*durable=*/false);
  return SharedBytes::map_file(mutant_path());
}

std::optional<SharedBytes> with_mutated_piece(const SharedBytes& bytes, Dice& dice) {
  try {
    if (is_zip(bytes) && !dice.one_in(8)) return with_mutated_member(ZipReader(bytes), dice);
    if (is_native_model(bytes) && !dice.one_in(4)) return with_mutated_node(read_native_model(bytes), dice);
    return std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace
}  // namespace graphrun::test

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity, unsigned seed) {
  using namespace graphrun;
  test::Dice dice(seed);
  const std::optional<SharedBytes> mutant =
      test::with_mutated_piece({{reinterpret_cast<const char*>(data), size}, nullptr}, dice);
  if (!mutant || mutant->size() > capacity) return LLVMFuzzerMutate(data, size, capacity);
  std::memcpy(data, mutant->data(), mutant->size());
  return mutant->size();
}
