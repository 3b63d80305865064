// Follows the grammar in chapter 6 of the Java Object Serialization Specification, as far as maps of strings,
// pairs and numbers need it. An object is read as the strings and longs that it holds, in order.
#include "serialization/samediff/manifest.h"

#include <string_view>
#include <utility>

#include "graph/error.h"

namespace graphrun::samediff {
namespace {

enum class JavaTag : uint8_t {
  Null = 0x70,
  Reference = 0x71,
  Class = 0x72,
  Object = 0x73,
  String = 0x74,
  Block = 0x77,
  EndOfBlocks = 0x78,
};

/// Java writes U+0000 as two bytes, and a character above U+FFFF as two surrogates of three bytes each.
std::string from_modified_utf8(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const auto byte = [&](size_t i) { return static_cast<uint32_t>(static_cast<uint8_t>(text[i])); };
    size_t used = 1;
    if (text.starts_with("\xC0\x80")) {
      result += '\0';
      used = 2;
    } else if (text.size() >= 6 && byte(0) == 0xED && byte(1) >> 4 == 0xA && byte(3) == 0xED) {
      const auto ten_bits = [&](size_t i) { return (byte(i) & 0xF) << 6 | (byte(i + 1) & 0x3F); };
      const uint32_t point = 0x10000 + (ten_bits(1) << 10 | ten_bits(4));
      result += static_cast<char>(0xF0 | point >> 18);
      for (const int shift : {12, 6, 0}) result += static_cast<char>(0x80 | (point >> shift & 0x3F));
      used = 6;
    } else {
      result += text[0];
    }
    text.remove_prefix(used);
  }
  return result;
}

class ManifestParser {
 public:
  explicit ManifestParser(const SharedBytes& bytes) : reader_(bytes, std::endian::big) {}

  std::vector<ManifestEntry> parse() {
    if (reader_.read<uint32_t>() != 0xACED0005) fail_file("it is not a Java object stream");
    read_item(0);
    if (longs_.size() != 2 * strings_.size()) fail_file("it does not map names to pairs of numbers");
    std::vector<ManifestEntry> entries;
    for (size_t i = 0; i < strings_.size(); ++i) {
      entries.push_back({from_modified_utf8(strings_[i]), longs_[2 * i], longs_[2 * i + 1]});
    }
    return entries;
  }

 private:
  static constexpr size_t kNoHandle = -1;
  static constexpr int kDeepest = 8;
  static constexpr int kMostFields = 16;

  /// What a later back-reference needs of a class, an object or a string.
  struct Handle {
    std::string field_types;  // of a class
    bool has_blocks = false;
    size_t parent = kNoHandle;
    size_t first_long = 0;  // of an object, in longs_
    size_t long_count = 0;
  };

  std::string_view read_text() { return reader_.read_bytes(reader_.read<uint16_t>()).view(); }
  JavaTag read_tag() { return static_cast<JavaTag>(reader_.read<uint8_t>()); }

  size_t new_handle() {
    handles_.emplace_back();
    return handles_.size() - 1;
  }

  size_t read_reference() {
    const size_t handle = reader_.read<uint32_t>() - size_t{0x7E0000};
    if (handle >= handles_.size()) fail_file("it refers to an object that it does not hold");
    return handle;
  }

  size_t read_class(int depth) {
    const JavaTag tag = read_tag();
    if (tag == JavaTag::Null) return kNoHandle;
    if (tag == JavaTag::Reference) return read_reference();
    if (tag != JavaTag::Class || depth > kDeepest) fail_file("a class is malformed");
    read_text();
    reader_.skip(8);  // serialVersionUID
    const size_t handle = new_handle();
    handles_[handle].has_blocks = (reader_.read<uint8_t>() & 1) != 0;
    const int field_count = reader_.read<uint16_t>();
    if (field_count > kMostFields) fail_file("a class has {} fields", field_count);
    for (int field = 0; field < field_count; ++field) {
      handles_[handle].field_types += reader_.read<char>();
      read_text();
      if (handles_[handle].field_types.back() != 'L') continue;
      if (read_tag() == JavaTag::Reference) {  // the name of the field's class
        read_reference();
      } else {
        read_text();
        new_handle();
      }
    }
    if (read_tag() != JavaTag::EndOfBlocks) fail_file("a class is annotated");
    const size_t parent = read_class(depth + 1);
    handles_[handle].parent = parent;
    return handle;
  }

  void read_fields(size_t of_class, int depth) {
    if (of_class == kNoHandle) return;
    if (depth > kDeepest) fail_file("objects nest too deeply");
    const Handle description = handles_[of_class];
    read_fields(description.parent, depth + 1);
    for (const char type : description.field_types) {
      switch (type) {
        case 'J': longs_.push_back(reader_.read<uint64_t>()); break;
        case 'L': read_item(depth + 1); break;
        case 'F':
        case 'I': reader_.skip(4); break;
        case 'Z': reader_.skip(1); break;
        default: fail_file("a field has the type {}", quote({&type, 1}));
      }
    }
    while (description.has_blocks && read_item(depth + 1)) continue;
  }

  /// False at the end of a class's own blocks.
  bool read_item(int depth) {
    switch (read_tag()) {
      case JavaTag::EndOfBlocks: return false;
      case JavaTag::Block: reader_.skip(reader_.read<uint8_t>()); return true;
      case JavaTag::String:
        strings_.push_back(read_text());
        new_handle();
        return true;
      case JavaTag::Reference: {
        const Handle& earlier = handles_[read_reference()];
        if (earlier.long_count > 2) break;
        for (size_t i = 0; i < earlier.long_count; ++i) longs_.push_back(longs_[earlier.first_long + i]);
        return true;
      }
      case JavaTag::Object: {
        const size_t of_class = read_class(0);
        const size_t handle = new_handle();
        const size_t first = longs_.size();
        read_fields(of_class, depth);
        handles_[handle] = {.first_long = first, .long_count = longs_.size() - first};
        return true;
      }
      default: break;
    }
    fail_file("it holds something unexpected before offset {}", reader_.position());
  }

  ByteReader reader_;
  std::vector<Handle> handles_;
  std::vector<std::string_view> strings_;
  std::vector<uint64_t> longs_;
};

}  // namespace

std::vector<ManifestEntry> parse_manifest(const SharedBytes& bytes) {
  if (bytes.size() == 0) return {};
  return with_context("the SDNB manifest", [&] { return ManifestParser(bytes).parse(); });
}

}  // namespace graphrun::samediff
