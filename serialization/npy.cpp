#include "serialization/npy.h"

#include <algorithm>
#include <charconv>
#include <string_view>
#include <vector>

#include "graph/error.h"
#include "graph/limits.h"

namespace graphrun {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";
constexpr int64_t kNpyAlignment = 64;

/// NumPy's name for a dtype, without the byte order: "f4".
std::string npy_code(DType dtype) {
  if (is_float(dtype)) {
    switch (as_float(dtype)) {
      case FloatType::F16: return "f2";
      case FloatType::BF16: return "V2";
      case FloatType::F32: return "f4";
      case FloatType::F64: return "f8";
    }
  }
  const char kind = dtype == DType::Bool ? 'b' : is_signed(dtype) ? 'i' : 'u';
  return format("{}{}", kind, size_of(dtype));
}

/// The Python literal {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
class NpyHeader {
 public:
  explicit NpyHeader(std::string_view text) : rest_(text) {
    int keys_seen = 0;
    expect("{");
    while (!accept("}")) {
      const std::string_view key = string();
      expect(":");
      if (key == "descr") {
        read_dtype();
        keys_seen |= 1;
      } else if (key == "fortran_order") {
        column_major = accept("True");
        if (!column_major) expect("False");
        keys_seen |= 2;
      } else if (key == "shape") {
        read_shape();
        keys_seen |= 4;
      } else {
        fail_file("the npy header has the unknown key {}", quote(key));
      }
      accept(",");
    }
    if (keys_seen != 7) fail_file("the npy header lacks 'descr', 'fortran_order' or 'shape'");
  }

  TensorType type;
  std::endian order = std::endian::little;
  bool column_major = false;

 private:
  [[noreturn]] void fail_expecting(std::string_view what) const {
    fail_file("the npy header is malformed: expected {} at {}", what, quote(rest_.substr(0, 16)));
  }

  bool accept(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) fail_expecting(quote(token));
  }

  std::string_view string() {
    const char mark = accept("'") ? '\'' : accept("\"") ? '"' : '\0';
    const size_t end = rest_.find(mark);
    if (mark == '\0' || end == std::string_view::npos) fail_expecting("a string");
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  void read_dtype() {
    if (accept("[")) fail_file("it holds a structured array; expected numbers or bools");
    std::string_view code = string();
    if (code.starts_with('>')) order = std::endian::big;
    if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
    const auto* found = std::ranges::find(kAllDTypes, code, npy_code);
    if (found == std::end(kAllDTypes)) {
      fail_file("it holds NumPy dtype {}; expected bools, integers or floats of up to 64 bits", quote(code));
    }
    type.dtype = *found;
  }

  void read_shape() {
    type.shape.clear();
    expect("(");
    while (!accept(")")) {
      int64_t extent = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), extent);
      if (error != std::errc() || std::ssize(type.shape) > limits::kRank) fail_expecting("a shape");
      rest_.remove_prefix(end - rest_.data());
      type.shape.push_back(extent);
      accept("L");  // Python 2's long integers
      accept(",");
    }
  }

  std::string_view rest_;
};

}  // namespace

bool is_npy(const SharedBytes& bytes) { return bytes.view().starts_with(kNpyMagic); }

Tensor parse_npy(const SharedBytes& bytes) {
  if (!is_npy(bytes)) fail_file("not an npy file: {}", describe_start(bytes));
  ByteReader reader(bytes, std::endian::little);
  reader.skip(kNpyMagic.size());
  const int major = reader.read<uint8_t>();
  const int minor = reader.read<uint8_t>();
  if (major < 1 || major > 3) fail_unsupported("npy version {}.{} is not supported", major, minor);
  const uint32_t header_size = major == 1 ? reader.read<uint16_t>() : reader.read<uint32_t>();
  const NpyHeader header(reader.read_bytes(header_size).view());
  const Tensor stored = reader.read_bytes(header.type.byte_size()).tensor(header.type, header.order);
  return header.column_major ? from_column_major(stored) : stored;
}

NpyParts to_npy(const Tensor& tensor) {
  const Tensor elements = tensor.dtype() == DType::BF16 ? tensor.cast(DType::F32) : tensor;
  std::vector<std::string> extents;
  for (const int64_t extent : tensor.shape()) extents.push_back(std::to_string(extent));
  std::string text = format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                            size_of(elements.dtype()) == 1 ? '|' : '<', npy_code(elements.dtype()),
                            join(extents, ", "), tensor.rank() == 1 ? "," : "");
  constexpr int64_t kPrefixSize = kNpyMagic.size() + 4;
  text.resize(round_up(kPrefixSize + std::ssize(text) + 1, kNpyAlignment) - kPrefixSize, ' ');
  text.back() = '\n';
  const std::string version_and_size{1, 0, static_cast<char>(text.size()),
                                     static_cast<char>(text.size() >> 8)};
  return {std::string(kNpyMagic) + version_and_size + text, elements};
}

}  // namespace graphrun
