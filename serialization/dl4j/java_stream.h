// What Java's ObjectOutputStream writes, as data: no class is looked up and nothing is run. Deeplearning4j
// 0.7 saves normalizers this way.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "serialization/bytes.h"

namespace graphrun::dl4j {

/// The fields of an object, its superclasses' included. Strings and arrays are read past, and come out empty.
struct JavaObject {
  std::string_view class_name;  // without its package
  std::map<std::string_view, double> numbers;
  std::map<std::string_view, const JavaObject*> objects;  // those that are not null
  std::string written;                                    // the bytes that its own writeObject added

  /// These fail if there is no such field.
  double number(std::string_view field) const;
  const JavaObject& object(std::string_view field) const;
};

class JavaStream {
 public:
  static bool starts(const SharedBytes& bytes);

  /// Reads one object. Objects and superclasses may nest limits::kNesting deep.
  explicit JavaStream(const SharedBytes& bytes);
  JavaStream(const JavaStream&) = delete;  // its objects point to each other
  JavaStream& operator=(const JavaStream&) = delete;

  const JavaObject& root() const { return *root_; }

 private:
  struct Field {
    char type;
    std::string_view name;
  };

  /// Anything that the stream can refer back to: an object, or the description of a class.
  struct Entry {
    JavaObject object;
    std::string_view name;
    bool writes_itself = false;
    std::vector<Field> fields;
    const Entry* superclass = nullptr;
  };

  const Entry* read_entry(uint8_t tag, int depth);
  const Entry* read_entry(int depth) { return read_entry(reader_.read<uint8_t>(), depth); }
  const Entry& read_class_of_value(int depth);
  const Entry* read_class(int depth);
  const Entry* read_array(int depth);
  void read_fields(const Entry& description, JavaObject& object, int depth);
  void read_field(Field field, JavaObject& object, int depth);
  void read_annotation(std::string& written, int depth);

  ByteReader reader_;
  std::deque<Entry> entries_;
  const JavaObject* root_ = nullptr;
};

}  // namespace graphrun::dl4j
