#include <algorithm>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "graph/error.h"
#include "graph/limits.h"
#include "serialization/tensor_io.h"

namespace graphrun {
namespace {

/// Puts quotes around Python's bare NaN, Infinity and -Infinity, which JSON lacks.
std::string quote_non_finite(std::string_view text) {
  std::string result;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"') in_string = !in_string;
    size_t length = 0;
    if (!in_string && (text[i] == 'N' || text[i] == 'I' || text[i] == '-')) {
      for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
        if (text.substr(i).starts_with(word)) length = word.size();
      }
    }
    if (length == 0) {
      result += text[i];
    } else {
      result += format("\"{}\"", text.substr(i, length));
      i += length - 1;
    }
  }
  return result;
}

/// Collects nested arrays as they are parsed, and checks that they are rectangular.
class JsonArray {
 public:
  void open() {
    count_child();
    if (std::ssize(open_counts_) >= limits::kRank) fail_argument("arrays nest deeper than {}", limits::kRank);
    open_counts_.push_back(0);
    if (shape_.size() >= open_counts_.size()) return;
    if (!elements_.empty()) fail_argument("numbers and arrays are mixed at one level");
    shape_.push_back(kUnknownDim);
  }

  void close() {
    int64_t& extent = shape_[open_counts_.size() - 1];
    if (extent != kUnknownDim && extent != open_counts_.back()) {
      fail_argument("rows differ in length: {} and {}", extent, open_counts_.back());
    }
    extent = open_counts_.back();
    open_counts_.pop_back();
  }

  /// `dtype` is the first of bool, i64, u64 and f64 that holds the element as it was written.
  void add(Scalar element, DType dtype) {
    if (open_counts_.size() != shape_.size()) fail_argument("numbers and arrays are mixed at one level");
    count_child();
    elements_.push_back(element);
    dtype_ = std::max(dtype_, dtype);
    has_negative_ |= element.as<double>() < 0;
  }

  bool is_open() const { return !open_counts_.empty(); }

  Tensor tensor() const {
    const bool needs_float = elements_.empty() || (dtype_ == DType::U64 && has_negative_);
    Tensor result = Tensor::uninitialized({needs_float ? DType::F64 : dtype_, shape_});
    for (int64_t i = 0; i < result.size(); ++i) result.set(i, elements_.at(i));
    return result;
  }

 private:
  void count_child() {
    if (is_open()) ++open_counts_.back();
  }

  Shape shape_;
  Integers open_counts_;
  std::vector<Scalar> elements_;
  DType dtype_ = DType::Bool;
  bool has_negative_ = false;
};

class JsonTensorParser final : public nlohmann::json::json_sax_t {
 public:
  Tensor result() const {
    if (!data_) fail_argument("the object has no 'data'");
    Tensor tensor = data_->tensor();
    if (shape_) {
      const Shape shape = convert_tensor(shape_->tensor(), DType::I64).to_integers();
      if (element_count(shape) != tensor.size()) {
        fail_argument("shape {} needs {} elements, but there are {}", shape, element_count(shape),
                      tensor.size());
      }
      tensor = tensor.reshaped(shape);
    }
    return dtype_ ? convert_tensor(tensor, *dtype_) : tensor;
  }

  bool boolean(bool value) override { return add(value, DType::Bool); }
  bool number_integer(int64_t value) override {
    return add(value == 0 ? Scalar(-0.0) : Scalar(value), DType::I64);  // only numbers with a sign come here
  }
  bool number_unsigned(uint64_t value) override {
    return add(value, value > std::numeric_limits<int64_t>::max() ? DType::U64 : DType::I64);
  }
  bool number_float(double value, const std::string&) override { return add(value, DType::F64); }

  bool string(std::string& text) override {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    if (key_ == "dtype") {
      dtype_ = parse_dtype(text);
      if (!dtype_) fail_argument("{} is not a dtype such as 'f32', 'i64' or 'bool'", quote(text));
      return true;
    }
    if (text == "NaN" || text == "nan") return add(std::nan(""), DType::F64);
    if (text == "Infinity" || text == "inf") return add(kInfinity, DType::F64);
    if (text == "-Infinity" || text == "-inf") return add(-kInfinity, DType::F64);
    fail_argument("expected a number, found the string {}", quote(text));
  }

  bool start_array(size_t) override {
    array().open();
    return true;
  }
  bool end_array() override {
    array().close();
    return true;
  }

  bool start_object(size_t) override {
    if (in_object_ || data_) fail_argument("expected a number, found an object");
    in_object_ = true;
    return true;
  }
  bool key(std::string& name) override {
    if (name != "dtype" && name != "shape" && name != "data") {
      fail_argument("expected the key 'dtype', 'shape' or 'data', found {}", quote(name));
    }
    if ((name == "shape" && shape_) || (name == "data" && data_))
      fail_argument("{} is given twice", quote(name));
    key_ = name;
    return true;
  }
  bool end_object() override { return true; }

  bool null() override { fail_argument("expected a number, found null"); }
  bool binary(binary_t&) override { return false; }
  bool parse_error(size_t, const std::string&, const nlohmann::json::exception& error) override {
    const std::string_view message = error.what();  // "[json.exception.parse_error.101] parse error at ..."
    fail_argument("not valid JSON: {}", escape(message.substr(message.find(' ') + 1, 200)));
  }

 private:
  JsonArray& array() {
    if (key_ == "dtype") fail_argument("'dtype' must be a string");
    std::optional<JsonArray>& slot = key_ == "shape" ? shape_ : data_;
    return slot ? *slot : slot.emplace();
  }

  bool add(Scalar element, DType dtype) {
    array().add(element, dtype);
    return true;
  }

  bool in_object_ = false;
  std::string key_;
  std::optional<JsonArray> data_;
  std::optional<JsonArray> shape_;
  std::optional<DType> dtype_;
};

}  // namespace

Tensor parse_json_tensor(std::string_view text) {
  JsonTensorParser parser;
  nlohmann::json::sax_parse(quote_non_finite(text), &parser);
  return parser.result();
}

}  // namespace graphrun
