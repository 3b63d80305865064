// The contents of a file, and checked ways to take them apart.
#pragma once

#include <bit>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>

#include "graph/error.h"
#include "graph/tensor.h"

namespace graphrun {

static_assert(std::endian::native == std::endian::little, "tensors are mapped from little-endian files");

enum class FileAccess {
  Mapped,    // the file must not change while its bytes are in use
  Snapshot,  // the bytes stay as they were, whatever becomes of the file
};

/// Read-only bytes that copies, slices and tensors keep alive.
class SharedBytes {
 public:
  SharedBytes() = default;

  /// With a null `owner`, the caller keeps `bytes` alive for as long as anything made from them.
  SharedBytes(std::string_view bytes, std::shared_ptr<const void> owner)
      : bytes_(bytes), owner_(std::move(owner)) {}

  /// Maps a regular file and reads anything else, such as a pipe. Errors do not name the path.
  static SharedBytes map_file(const std::filesystem::path& path, FileAccess access = FileAccess::Mapped);
  static SharedBytes copy_of(std::string_view bytes);

  /// A file that belongs with the one from which these bytes come, such as a shard, opened in the same way.
  SharedBytes map_companion(const std::filesystem::path& path) const { return map_file(path, access_); }

  std::string_view view() const { return bytes_; }
  const uint8_t* data() const { return reinterpret_cast<const uint8_t*>(bytes_.data()); }
  uint64_t size() const { return bytes_.size(); }

  /// These fail with "truncated" if they reach past the end.
  SharedBytes slice(uint64_t offset, uint64_t size) const;
  SharedBytes from(uint64_t offset) const;

  /// The first type.byte_size() bytes as a tensor. Shares them where byte order and alignment allow.
  Tensor tensor(TensorType type, std::endian order = std::endian::little) const;

  /// The same, always shared; see Tensor::unaligned_view_of.
  Tensor unaligned_tensor(TensorType type) const;

  /// These bytes, or a copy of them, at an address that suits any scalar.
  SharedBytes aligned() const;

 private:
  std::string_view bytes_;
  std::shared_ptr<const void> owner_;
  FileAccess access_ = FileAccess::Snapshot;
};

/// Reads fields one after another. Fails with "truncated" at the end of the bytes.
class ByteReader {
 public:
  ByteReader(SharedBytes bytes, std::endian order) : bytes_(std::move(bytes)), order_(order) {}

  template <class T>
    requires std::is_arithmetic_v<T>
  T read() {
    T value;
    read_scalar(&value, sizeof(T));
    return value;
  }

  SharedBytes read_bytes(uint64_t size);
  void skip(uint64_t size) { read_bytes(size); }
  Tensor read_tensor(const TensorType& type) { return read_bytes(type.byte_size()).tensor(type, order_); }

  uint64_t position() const { return position_; }
  uint64_t remaining() const { return bytes_.size() - position_; }

 private:
  void read_scalar(void* value, size_t size);

  SharedBytes bytes_;
  std::endian order_;
  uint64_t position_ = 0;
};

/// The elements of `tensor` as they lie in memory.
std::string_view bytes_of(const Tensor& tensor);

/// The same, copied, in this byte order.
std::string bytes_in_order(const Tensor& tensor, std::endian order);

/// The tensor whose column-major elements are the row-major elements of `stored`, in the same shape.
Tensor from_column_major(const Tensor& stored);

/// Calls `parse` on the bytes of a file. An error gains the path, and a bad argument becomes a bad file.
template <class Parse>
auto parse_file(const std::filesystem::path& path, Parse&& parse, FileAccess access = FileAccess::Mapped) {
  try {
    return parse(SharedBytes::map_file(path, access));
  } catch (const Error& error) {
    const bool malformed = error.kind() == ErrorKind::InvalidArgument;
    fail(malformed ? ErrorKind::InvalidFile : error.kind(), "{}: {}", escape(path.string()), error.what());
  }
}

/// "it starts with 'PK\x03\x04...'", for a message about a foreign file.
std::string describe_start(const SharedBytes& bytes);

}  // namespace graphrun
