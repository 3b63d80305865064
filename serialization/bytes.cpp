#include "serialization/bytes.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <string>
#include <system_error>

#include "graph/error.h"
#include "graph/file_mapping.h"
#include "graph/log.h"
#include "graph/run_control.h"
#include "serialization/file_snapshot.h"

namespace graphrun {
namespace {

/// An endless device or pipe must not take all memory. Larger models can be given as regular files.
constexpr size_t kLongestStream = size_t{4} << 30;

[[noreturn]] void fail_to_read() {
  fail(errno == ENOMEM ? ErrorKind::OutOfMemory : ErrorKind::InvalidFile, "cannot be read: {}",
       std::generic_category().message(errno));
}

SharedBytes read_stream(int descriptor) {
  const auto contents = std::make_shared<std::string>();
  char block[1 << 16];
  while (const ssize_t count = ::read(descriptor, block, sizeof block)) {
    if (count < 0 && errno != EINTR) fail_to_read();
    if (count > 0) contents->append(block, count);
    if (contents->size() > kLongestStream) fail_file("a stream is limited to {} bytes", kLongestStream);
  }
  return {*contents, contents};
}

std::shared_ptr<void> closer_of(int descriptor) {
  return {nullptr, [descriptor](void*) { ::close(descriptor); }};
}

struct stat status_of(int descriptor) {
  struct stat status{};
  if (::fstat(descriptor, &status) != 0) fail_to_read();
  return status;
}

SharedBytes map_descriptor(int descriptor, int64_t size) {
  void* address = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (address == MAP_FAILED) fail_to_read();
  const FileMapping mapping{static_cast<std::byte*>(address), size};
  return {{static_cast<const char*>(address), static_cast<size_t>(size)},
          std::shared_ptr<void>(address, mapping)};
}

[[noreturn]] void fail_as_changed() { fail_file("it was written to while it was being read"); }

SharedBytes read_into_memory(int descriptor, int64_t size) {
  const std::shared_ptr<std::byte> memory = allocate_for_run(size);
  for (int64_t done = 0; done < size;) {
    const ssize_t count = ::pread(descriptor, memory.get() + done, size - done, done);
    if (count == 0) fail_as_changed();
    if (count < 0 && errno != EINTR) fail_to_read();
    done += std::max<ssize_t>(count, 0);
  }
  return {{reinterpret_cast<const char*>(memory.get()), static_cast<size_t>(size)}, memory};
}

SharedBytes read_snapshot(int descriptor, const struct stat& before) {
  SharedBytes bytes;
  if (const int copy = snapshot_file(descriptor, before.st_size); copy >= 0) {
    const std::shared_ptr<void> closer = closer_of(copy);
    if (status_of(copy).st_size != before.st_size) fail_as_changed();
    bytes = map_descriptor(copy, before.st_size);
  } else {
    log_info("the temporary folder cannot take a copy of {} bytes of the model, so they stay in memory",
             before.st_size);
    bytes = read_into_memory(descriptor, before.st_size);
  }
  const struct stat after = status_of(descriptor);
  if (after.st_size != before.st_size || after.st_mtim.tv_sec != before.st_mtim.tv_sec ||
      after.st_mtim.tv_nsec != before.st_mtim.tv_nsec) {
    fail_as_changed();
  }
  return bytes;
}

template <class Word>
void swap_words(Tensor& tensor, Word (*swap)(Word)) {
  auto* words = reinterpret_cast<Word*>(tensor.mutable_data());
  std::transform(words, words + tensor.size(), words, swap);
}

}  // namespace

SharedBytes SharedBytes::map_file(const std::filesystem::path& path, FileAccess access) {
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) fail_to_read();
  const std::shared_ptr<void> closer = closer_of(descriptor);

  const struct stat status = status_of(descriptor);
  if (!S_ISREG(status.st_mode) || status.st_size == 0) return read_stream(descriptor);
  SharedBytes bytes = access == FileAccess::Mapped ? map_descriptor(descriptor, status.st_size)
                                                   : read_snapshot(descriptor, status);
  bytes.access_ = access;
  return bytes;
}

SharedBytes SharedBytes::copy_of(std::string_view bytes) {
  const std::shared_ptr<std::byte> memory = allocate_for_run(std::ssize(bytes));
  auto* start = reinterpret_cast<char*>(memory.get());
  std::ranges::copy(bytes, start);
  return {{start, bytes.size()}, memory};
}

SharedBytes SharedBytes::slice(uint64_t offset, uint64_t count) const {
  if (offset > size() || count > size() - offset) {
    fail_file("truncated: {} bytes are needed at offset {}, but it ends at {}", count, offset, size());
  }
  return {bytes_.substr(offset, count), owner_};
}

SharedBytes SharedBytes::from(uint64_t offset) const {
  return slice(offset, size() - std::min(offset, size()));
}

Tensor SharedBytes::unaligned_tensor(TensorType type) const {
  const SharedBytes elements = slice(0, type.byte_size());
  return Tensor::unaligned_view_of(std::move(type), elements.data(), owner_);
}

Tensor SharedBytes::tensor(TensorType type, std::endian order) const {
  const int64_t width = size_of(type.dtype);
  const Tensor stored = unaligned_tensor(std::move(type));
  if (order == std::endian::native || width == 1) return stored.is_aligned() ? stored : stored.copy();
  Tensor result = stored.copy();
  if (width == 2) swap_words<uint16_t>(result, [](uint16_t word) { return __builtin_bswap16(word); });
  if (width == 4) swap_words<uint32_t>(result, [](uint32_t word) { return __builtin_bswap32(word); });
  if (width == 8) swap_words<uint64_t>(result, [](uint64_t word) { return __builtin_bswap64(word); });
  return result;
}

SharedBytes SharedBytes::aligned() const {
  return reinterpret_cast<uintptr_t>(data()) % alignof(uint64_t) == 0 ? *this : copy_of(bytes_);
}

SharedBytes ByteReader::read_bytes(uint64_t size) {
  SharedBytes result = bytes_.slice(position_, size);
  position_ += size;
  return result;
}

void ByteReader::read_scalar(void* value, size_t size) {
  auto* bytes = static_cast<char*>(value);
  std::memcpy(bytes, read_bytes(size).data(), size);
  if (order_ != std::endian::native) std::reverse(bytes, bytes + size);
}

std::string_view bytes_of(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.data()), static_cast<size_t>(tensor.byte_size())};
}

std::string bytes_in_order(const Tensor& tensor, std::endian order) {
  return std::string(bytes_of(SharedBytes(bytes_of(tensor), nullptr).tensor(tensor.type(), order)));
}

Tensor from_column_major(const Tensor& stored) {
  if (stored.rank() < 2) return stored;
  Integers strides = row_major_strides({stored.shape().rbegin(), stored.shape().rend()});
  std::ranges::reverse(strides);
  return stored.strided(stored.shape(), strides);
}

std::string describe_start(const SharedBytes& bytes) {
  constexpr size_t kShown = 24;
  if (bytes.size() == 0) return "it is empty";
  if (bytes.view().starts_with("version https://git-lfs")) return "it is a Git LFS pointer to the real file";
  return "it starts with " + quote(bytes.view().substr(0, kShown));
}

}  // namespace graphrun
