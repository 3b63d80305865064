#include "serialization/tensor_io.h"

#include <cctype>
#include <cmath>
#include <string>
#include <unordered_set>

#include "graph/error.h"
#include "serialization/atomic_file.h"
#include "serialization/csv.h"
#include "serialization/npy.h"
#include "serialization/onnx/onnx.h"
#include "serialization/zip.h"

namespace graphrun {
namespace {

constexpr std::string_view kNpySuffix = ".npy";

bool looks_like_json(const SharedBytes& bytes) {
  std::string_view text = bytes.view();
  if (text.starts_with("\xEF\xBB\xBF")) return true;
  const size_t start = text.find_first_not_of(" \t\r\n");
  if (start == std::string_view::npos) return false;
  text.remove_prefix(start);
  // Binary formats can start with these characters too, but soon come to a control character.
  for (const unsigned char byte : text.substr(0, 64)) {
    if (byte < ' ' && byte != '\t' && byte != '\r' && byte != '\n') return false;
  }
  return text.find_first_of("[{\"-0123456789") == 0 || text.starts_with("true") ||
         text.starts_with("false") || text.starts_with("NaN") || text.starts_with("Infinity");
}

bool is_utf16(const SharedBytes& bytes) {
  return bytes.view().starts_with("\xFF\xFE") || bytes.view().starts_with("\xFE\xFF");
}

/// Windows PowerShell and Excel write UTF-16. Numbers need no character beyond ASCII.
std::string ascii_from_utf16(const SharedBytes& bytes) {
  ByteReader reader(bytes.from(2), bytes.data()[0] == 0xff ? std::endian::little : std::endian::big);
  std::string text;
  while (reader.remaining() > 0) {
    const auto unit = reader.read<uint16_t>();
    text += unit > 0 && unit < 0x80 ? static_cast<char>(unit) : '?';
  }
  return text;
}

Tensor parse_table(const SharedBytes& bytes) {
  if (is_zip(bytes)) fail_file("it is a workbook or another archive; save the sheet as CSV");
  return is_utf16(bytes) ? parse_csv(ascii_from_utf16(bytes)) : parse_csv(bytes.view());
}

Tensor only_array(const std::vector<NamedTensor>& arrays) {
  if (arrays.size() != 1) fail_file("expected one tensor, but the archive holds {}", arrays.size());
  return arrays[0].tensor;
}

}  // namespace

Tensor parse_tensor(const SharedBytes& bytes) {
  if (is_npy(bytes)) return parse_npy(bytes);
  if (is_zip(bytes)) return only_array(parse_npz(bytes));
  if (looks_like_json(bytes)) return parse_json_tensor(bytes.view());
  if (is_utf16(bytes)) return parse_json_tensor(ascii_from_utf16(bytes));
  if (is_onnx_tensor(bytes)) return parse_onnx_tensor(bytes);
  fail_file("not a tensor in a known format (npy, JSON, ONNX): {}", describe_start(bytes));
}

bool names_csv_file(const std::filesystem::path& path) {
  std::string ending = path.extension();
  for (char& letter : ending) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return ending == ".csv" || ending == ".tsv";
}

Tensor read_tensor(const std::filesystem::path& path) {
  return parse_file(path, names_csv_file(path) ? parse_table : parse_tensor);
}

std::vector<NamedTensor> parse_npz(const SharedBytes& bytes) {
  if (!is_zip(bytes)) fail_file("not an npz file: {}", describe_start(bytes));
  const ZipReader archive(bytes);
  std::vector<NamedTensor> arrays;
  std::unordered_set<std::string> names;
  for (const ZipReader::Entry& entry : archive.entries()) {
    std::string name = entry.name;
    if (name.ends_with(kNpySuffix)) name.resize(name.size() - kNpySuffix.size());
    if (!names.insert(name).second) fail_file("two arrays are named {}", quote(name));
    const SharedBytes contents = archive.read(entry);
    arrays.push_back({name, with_context("array " + quote(name), [&] { return parse_npy(contents); })});
  }
  return arrays;
}

std::vector<NamedTensor> read_npz(const std::filesystem::path& path) { return parse_file(path, parse_npz); }

void write_npy(const std::filesystem::path& path, const Tensor& tensor) {
  const NpyParts parts = to_npy(tensor);
  AtomicFile file(path);
  file.write(parts.header);
  file.write(bytes_of(parts.elements));
  file.commit();
}

void write_npz(const std::filesystem::path& path, const std::vector<NamedTensor>& tensors) {
  std::vector<NpyParts> parts;
  parts.reserve(tensors.size());  // the members point into them
  std::vector<ZipMember> members;
  std::unordered_set<std::string_view> names;
  for (const auto& [name, tensor] : tensors) {
    if (!names.insert(name).second) fail_argument("two arrays are named {}", quote(name));
    const NpyParts& npy = parts.emplace_back(to_npy(tensor));
    members.push_back({name + std::string(kNpySuffix), {npy.header, bytes_of(npy.elements)}});
  }
  write_zip(path, members);
}

void write_csv(const std::filesystem::path& path, const std::vector<NamedTensor>& tensors) {
  write_file(path, to_csv(tensors, path.extension() == ".tsv" ? "\t" : ","));
}

Tensor convert_tensor(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype) return tensor;
  const Tensor converted = tensor.cast(dtype);
  const Tensor wanted = tensor.cast(DType::F64);
  const Tensor got = converted.cast(DType::F64);
  const Tensor back = converted.cast(tensor.dtype());
  const double* before = wanted.values<double>().data();
  const double* after = got.values<double>().data();
  const bool may_round = is_float(tensor.dtype()) && is_float(dtype);
  for (int64_t i = 0; i < tensor.size(); ++i) {
    bool kept = may_round ? std::isinf(before[i]) == std::isinf(after[i]) : before[i] == after[i];
    // f64 cannot tell large integers apart, but the way back can.
    if (kept && is_integer(tensor.dtype()) && std::abs(before[i]) >= 0x1p53) {
      kept = back.at(i).as<uint64_t>() == tensor.at(i).as<uint64_t>();
    }
    if (!kept) fail_argument("element {} is {}, which {} cannot hold", i, tensor.at(i), dtype);
  }
  return converted;
}

}  // namespace graphrun
