#include "serialization/dl4j/java_stream.h"

#include <cstdint>

#include "graph/limits.h"
#include "serialization/dl4j/arrays.h"

namespace graphrun::dl4j {
namespace {

// From chapter 6 of the Java Object Serialization Specification.
constexpr std::string_view kStreamHeader("\xAC\xED\0\5", 4);
constexpr uint32_t kFirstHandle = 0x7E0000;
constexpr uint8_t kHasWriteMethod = 1;
enum StreamTag : uint8_t {
  kNullTag = 0x70,
  kReferenceTag = 0x71,
  kClassTag = 0x72,
  kObjectTag = 0x73,
  kStringTag = 0x74,
  kArrayTag = 0x75,
  kShortBlockTag = 0x77,
  kEndOfBlocksTag = 0x78,
  kLongBlockTag = 0x7A,
};

constexpr size_t kMostStreamEntries = 10'000;  // a normalizer has about 30

bool is_reference_type(char type) { return type == 'L' || type == '['; }

void check_stream_depth(int depth) {
  if (depth > limits::kNesting) fail_file("it nests deeper than the limit of {}", limits::kNesting);
}

}  // namespace

double JavaObject::number(std::string_view field) const {
  if (!numbers.contains(field)) fail_file("its {} has no number {}", quote(class_name), quote(field));
  return numbers.at(field);
}

const JavaObject& JavaObject::object(std::string_view field) const {
  if (!objects.contains(field)) fail_file("its {} has no {}", quote(class_name), quote(field));
  return *objects.at(field);
}

bool JavaStream::starts(const SharedBytes& bytes) { return bytes.view().starts_with(kStreamHeader); }

JavaStream::JavaStream(const SharedBytes& bytes)
    : reader_(bytes.from(kStreamHeader.size()), std::endian::big) {
  const Entry* root = read_entry(0);
  if (root == nullptr) fail_file("it holds no object");
  root_ = &root->object;
}

const JavaStream::Entry* JavaStream::read_entry(uint8_t tag, int depth) {
  check_stream_depth(depth);
  if (entries_.size() > kMostStreamEntries)
    fail_file("it is over the limit of {} objects", kMostStreamEntries);
  switch (tag) {
    case kNullTag: return nullptr;
    case kReferenceTag: {
      const uint32_t handle = reader_.read<uint32_t>() - kFirstHandle;
      if (handle >= entries_.size()) fail_file("it refers to an object that it does not hold");
      return &entries_[handle];
    }
    case kClassTag: return read_class(depth);
    case kStringTag: read_java_text(reader_); return &entries_.emplace_back();
    case kArrayTag: return read_array(depth);
    case kObjectTag: {
      const Entry& description = read_class_of_value(depth);
      Entry& entry = entries_.emplace_back();
      entry.object.class_name = description.name.substr(description.name.rfind('.') + 1);
      read_fields(description, entry.object, depth + 1);
      return &entry;
    }
    default: fail_unsupported("tag {} of Java's serialization is not supported", int{tag});
  }
}

const JavaStream::Entry& JavaStream::read_class_of_value(int depth) {
  const Entry* description = read_entry(depth + 1);
  if (description == nullptr || description->name.size() < 2) fail_file("an object has no class");
  return *description;
}

const JavaStream::Entry* JavaStream::read_class(int depth) {
  Entry& description = entries_.emplace_back();
  const std::string_view name = read_java_text(reader_);
  reader_.skip(sizeof(uint64_t));  // serialVersionUID
  description.writes_itself = (reader_.read<uint8_t>() & kHasWriteMethod) != 0;
  for (auto count = reader_.read<uint16_t>(); count > 0; --count) {
    const auto type = reader_.read<char>();
    description.fields.push_back({type, read_java_text(reader_)});
    if (is_reference_type(type)) read_entry(depth + 1);  // the name of the field's class
  }
  std::string ignored;
  read_annotation(ignored, depth);
  description.superclass = read_entry(depth + 1);
  description.name = name;  // last, so that no object can have this class until it is whole
  return &description;
}

const JavaStream::Entry* JavaStream::read_array(int depth) {
  const Field element{read_class_of_value(depth).name[1], {}};  // as in "[I"
  const Entry& entry = entries_.emplace_back();
  JavaObject ignored;
  for (auto count = reader_.read<uint32_t>(); count > 0; --count) read_field(element, ignored, depth + 1);
  return &entry;
}

void JavaStream::read_fields(const Entry& description, JavaObject& object, int depth) {
  check_stream_depth(depth);
  if (description.superclass != nullptr) read_fields(*description.superclass, object, depth + 1);
  for (const Field field : description.fields) read_field(field, object, depth);
  if (description.writes_itself) read_annotation(object.written, depth);
}

void JavaStream::read_field(Field field, JavaObject& object, int depth) {
  if (is_reference_type(field.type)) {
    if (const Entry* value = read_entry(depth + 1)) object.objects[field.name] = &value->object;
    return;
  }
  double& number = object.numbers[field.name];
  switch (field.type) {
    case 'Z':
    case 'B': number = reader_.read<int8_t>(); break;
    case 'C': number = reader_.read<uint16_t>(); break;
    case 'S': number = reader_.read<int16_t>(); break;
    case 'I': number = reader_.read<int32_t>(); break;
    case 'J': number = static_cast<double>(reader_.read<int64_t>()); break;
    case 'F': number = reader_.read<float>(); break;
    case 'D': number = reader_.read<double>(); break;
    default: fail_file("the field {} has no known type", quote(field.name));
  }
}

void JavaStream::read_annotation(std::string& written, int depth) {
  for (auto tag = reader_.read<uint8_t>(); tag != kEndOfBlocksTag; tag = reader_.read<uint8_t>()) {
    if (tag == kShortBlockTag || tag == kLongBlockTag) {
      written +=
          reader_.read_bytes(tag == kShortBlockTag ? reader_.read<uint8_t>() : reader_.read<uint32_t>())
              .view();
    } else {
      read_entry(tag, depth + 1);
    }
  }
}

}  // namespace graphrun::dl4j
